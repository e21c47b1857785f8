"""One module per format. `csiloc.io.registry` says what each provides."""
