"""The property store, in SQLite. It is the truth, and the index is derived from it."""
