"""Trimming, checking and snippets: the one way to a document."""
