"""Turns changes into the least work that brings the catalog and the index up to date."""
