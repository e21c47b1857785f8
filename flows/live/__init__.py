"""Putting a model to use: the HTTP server with its live map, and the export."""
