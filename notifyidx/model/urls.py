"""URLs, which identify items, and the names and paths that they encode."""

import os
import re
from urllib.parse import quote, unquote

from notifyidx.model.errors import UsageError
from notifyidx.model.protocols import ItemPath

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LOCAL_PREFIX = re.compile(r"file://(localhost)?(?=/)", re.IGNORECASE)


def name_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def bytes_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def readable(name: str) -> str:
    """Replace the bytes of a name that are not UTF-8, which JSON cannot carry."""
    return name_bytes(name).decode("utf-8", "replace")


def printable(text: str) -> str:
    """Escape the characters that would steer a terminal, or start another line."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def scheme_of(url: str) -> str | None:
    match = _SCHEME.match(url)
    return match[1].lower() if match else None


def local_path(url: str) -> str | None:
    """Return the path that a `file` URL names, or None for any other URL."""
    prefix = _LOCAL_PREFIX.match(url)
    return unquote(url[prefix.end() :], errors="surrogateescape") if prefix else None


def to_url(url_or_path: str) -> str:
    """Return the one spelling of a URL or an absolute path."""
    scheme = scheme_of(url_or_path)
    if scheme not in (None, "file"):
        return url_or_path.rstrip("/")
    path = local_path(url_or_path) if scheme else url_or_path
    if path is None or not path.startswith("/") or "\0" in path:
        raise UsageError(
            f"{url_or_path!r} is neither an absolute path nor a URL such as file:///srv/share"
        )
    return "file:///" + quote(name_bytes(os.path.normpath(path).lstrip("/")))


def resolved_url(url: str) -> str:
    """Return where a local URL leads, without symbolic links."""
    path = local_path(url)
    return url if path is None else to_url(os.path.realpath(path))


def join_path(path: ItemPath) -> str:
    """Some handlers end each folder's name in a slash."""
    return "/".join([name.removesuffix("/") for name in path])


def item_url(root_url: str, path: ItemPath) -> str:
    if not path:
        return root_url
    return root_url.removesuffix("/") + "/" + quote(name_bytes(join_path(path)))


def path_below(root_url: str, url: str) -> ItemPath | None:
    """Return the names that lead from one URL to another, or None if it lies outside."""
    if url == root_url:
        return ()
    prefix = root_url.removesuffix("/") + "/"
    if not url.startswith(prefix):
        return None
    return tuple(unquote(url[len(prefix) :], errors="surrogateescape").split("/"))


def display_path(url: str) -> str | None:
    path = local_path(url)
    return None if path is None else readable(path)
