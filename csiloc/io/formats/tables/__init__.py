"""Tables that hold the measurements themselves."""
