"""Captures of Wi-Fi cards, one module for each tool."""
