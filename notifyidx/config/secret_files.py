"""Passwords and tokens, which the configuration names by their files."""

from pathlib import Path


def read_secret(path: str) -> str:
    return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
