"""Near-real-time, permission-aware search for file shares and document stores."""
