"""Captures of Wi-Fi cards, one module for each tool. Their parsers serve files and live streams, with NumPy alone."""
