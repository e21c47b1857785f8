"""The files behind a survey: finding, unpacking and limiting them."""
