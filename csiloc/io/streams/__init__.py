"""Live sources: packets as they arrive from a pipe, a growing file, a serial port or UDP. Needs NumPy alone."""
