"""Saved searches: matching them against news, and delivering what their owners may read."""
