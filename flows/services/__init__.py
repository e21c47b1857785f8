"""The processes that a flow needs beside its own: servers and workers."""
