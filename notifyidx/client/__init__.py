"""Talks to a running service."""
