"""What the numba code stands on: its cache, vector types and calls through pointers."""
