"""Wiring and supervision, and the reports that operators ask for."""
