"""One module per format. `csiloc.io.formats.protocols` says what each provides."""
