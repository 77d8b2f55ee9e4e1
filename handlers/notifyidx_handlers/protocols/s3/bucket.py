"""The four S3 calls that indexing needs: list, head, get tags and get."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.utils import parsedate_to_datetime
from urllib.parse import unquote_plus
from xml.etree.ElementTree import Element

from notifyidx.model import ItemGone, ItemUnreadable
from notifyidx_handlers.protocols.s3.connection import Connection, Unexplained, parse_xml
from notifyidx_handlers.protocols.s3.objects import Entry, ObjectState
from notifyidx_handlers.protocols.s3.options import METADATA_PREFIX, S3Options
from notifyidx_handlers.protocols.s3.signing import Target, target_of

PAGE_LENGTH = 1000
_PIECE_SIZE = 1 << 20
_NOT_S3 = "the endpoint's answer is not that of an S3 store"


class Bucket:
    def __init__(self, name: str, options: S3Options) -> None:
        self._name = name
        self.connection = Connection(options)

    def _object(self, key: str, **query: str) -> Target:
        return target_of(f"/{self._name}/{key}", query)

    def _xml(self, target: Target, root_name: str) -> Element:
        with self.connection.request("GET", target) as response:
            if (root := parse_xml(response, root_name)) is None:
                raise ItemUnreadable(_NOT_S3)
            return root

    def entries(self, prefix: str, page_length: int = PAGE_LENGTH) -> Iterator[Entry]:
        """List one level. A folder's marker object has the empty name."""
        query = {
            "list-type": "2",
            "prefix": prefix,
            "delimiter": "/",
            "max-keys": str(page_length),
            # XML cannot carry every character that a key can.
            "encoding-type": "url",
        }
        while True:
            try:
                page = self._xml(target_of(f"/{self._name}", query), "ListBucketResult")
            except ItemGone:
                # Some stores say so of a prefix with nothing under it.
                if prefix and "continuation-token" not in query:
                    return
                raise ItemUnreadable(_NOT_S3) from None
            yield from _entries_in(page, prefix)
            if page.findtext("{*}IsTruncated") != "true":
                return
            token = page.findtext("{*}NextContinuationToken")
            if not token or token == query.get("continuation-token"):
                raise ItemUnreadable("the store cut a listing short, and gave no way to go on")
            query["continuation-token"] = token

    def has_anything_under(self, prefix: str) -> bool:
        return any(True for _ in self.entries(prefix, page_length=1))

    def has_object(self, key: str) -> bool:
        # A key comes before all that begin with it.
        return next((name == "" for name, _ in self.entries(key, page_length=1)), False)

    def head(self, key: str) -> ObjectState:
        with suppress(Unexplained):
            return self._head(key)
        # A HEAD's 404 may as well mean a missing bucket, or come from a proxy. A GET says which.
        with self.connection.request("GET", self._object(key), {"range": "bytes=0-0"}):
            pass
        return self._head(key)

    def _head(self, key: str) -> ObjectState:
        with self.connection.request("HEAD", self._object(key)) as response:
            # A connection is used again only if its response was read to the end.
            response.read()
        headers = response.headers
        try:
            return ObjectState(
                headers["etag"].strip('"'),
                int(headers["content-length"]),
                int(parsedate_to_datetime(headers["last-modified"]).timestamp()),
                {
                    name.removeprefix(METADATA_PREFIX): _decoded(value)
                    for name, value in headers.items()
                    if name.startswith(METADATA_PREFIX)
                },
            )
        except (KeyError, ValueError) as error:
            raise ItemUnreadable(_NOT_S3) from error

    def tags(self, key: str) -> dict[str, str]:
        tagging = self._xml(self._object(key, tagging=""), "Tagging")
        return {
            tag.findtext("{*}Key", ""): tag.findtext("{*}Value", "")
            for tag in tagging.iterfind("{*}TagSet/{*}Tag")
        }

    @contextmanager
    def content(
        self, key: str, etag: str, start: int, stop: int
    ) -> Iterator[tuple[str | None, Iterator[bytes]]]:
        """Give the declared media type and a range of bytes, if the object still has this ETag."""
        headers = {"if-match": f'"{etag}"', "range": f"bytes={start}-{stop - 1}"}
        with self.connection.request("GET", self._object(key), headers) as response:
            if response.headers.get("etag", "").strip('"') != etag:
                raise ItemUnreadable("the store sent another version than was asked for")
            if response.headers.get("content-length") != str(stop - start):
                raise ItemUnreadable("the store sent another range than was asked for")
            # Raw, since size and range count the stored bytes whatever their Content-Encoding.
            yield response.headers.get("content-type"), response.iter_raw(_PIECE_SIZE)


def _entries_in(page: Element, prefix: str) -> Iterator[Entry]:
    is_encoded = page.findtext("{*}EncodingType") == "url"

    def name_in(element: Element, field: str) -> str:
        text = element.findtext(field, "")
        key = unquote_plus(text, errors="surrogateescape") if is_encoded else text
        return key.removeprefix(prefix)

    for folder in page.iterfind("{*}CommonPrefixes"):
        yield name_in(folder, "{*}Prefix"), None
    for item in page.iterfind("{*}Contents"):
        try:
            state = ObjectState(
                item.findtext("{*}ETag", "").strip('"'),
                int(item.findtext("{*}Size", "")),
                int(datetime.fromisoformat(item.findtext("{*}LastModified", "")).timestamp()),
            )
        except ValueError as error:
            raise ItemUnreadable(_NOT_S3) from error
        name = name_in(item, "{*}Key")
        yield name, None if name.endswith("/") else state


def _decoded(value: str) -> str:
    """Metadata beyond ASCII travels as RFC 2047's encoded words."""
    if value.startswith("=?"):
        with suppress(HeaderParseError, LookupError, ValueError):
            return str(make_header(decode_header(value)))
    return value
