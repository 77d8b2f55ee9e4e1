"""One filter for each document format."""
