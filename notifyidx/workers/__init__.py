"""Single-threaded worker processes, which can be killed at a deadline."""
