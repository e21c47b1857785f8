"""Networks. They train with torch and predict with NumPy."""
