"""One module per format. `csiloc.io.formats.catalogue` says what each provides."""
