"""A run's folder: chunked samples, checkpoints and the lock."""
