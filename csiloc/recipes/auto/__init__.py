"""The recipe that suits its members to the survey: a module for each kind of survey."""
