"""An alert's matches as an Atom feed (RFC 4287)."""

import re
from uuid import NAMESPACE_URL, uuid5
from xml.etree.ElementTree import Element, SubElement, tostring

from notifyidx.alerts.definitions import time_of
from notifyidx.alerts.reading import MatchHit
from notifyidx.catalog.alerts import Alert

MEDIA_TYPE = "application/atom+xml"

# XML cannot hold these, even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def feed(alert: Alert, newest_first: list[MatchHit]) -> bytes:
    root = Element("feed", xmlns="http://www.w3.org/2005/Atom")
    updated = newest_first[0].matched if newest_first else time_of(alert.created)
    _add(root, id=_urn(alert.id), title=alert.query, updated=updated)
    _add(SubElement(root, "author"), name="notifyidx")
    for hit in newest_first:
        entry = SubElement(root, "entry")
        id = _urn(f"{alert.id}/{hit.cursor}")
        _add(entry, id=id, title=hit.title, updated=hit.matched, summary=hit.snippet)
        SubElement(entry, "link", href=_FORBIDDEN.sub(" ", hit.link or hit.url))
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _add(parent: Element, **texts: str) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = _FORBIDDEN.sub(" ", text)


def _urn(name: str) -> str:
    return uuid5(NAMESPACE_URL, f"notifyidx:alerts/{name}").urn
