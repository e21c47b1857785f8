"""How each publisher's files become a benchmark survey. Those that `csiloc fetch` offers are in `csiloc.io.public`."""
