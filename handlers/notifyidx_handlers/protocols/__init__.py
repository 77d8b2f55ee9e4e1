"""One protocol handler for each URL scheme."""
