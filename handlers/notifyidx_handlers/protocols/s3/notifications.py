"""Reads bucket notifications, as MinIO and S3 write them."""

import json
from typing import Any
from urllib.parse import unquote_plus

# The indexer's own reads raise ObjectAccessed, which would feed it for ever.
_IGNORED = ("ObjectAccessed:", "Replication:", "Scanner:", "Bucket")


def changed_keys(payload: bytes, bucket: str) -> list[str] | None:
    """Return None if it is no bucket notification. Raise `ValueError` if it is a broken one."""
    try:
        message = json.loads(payload)
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict) or "specversion" in message:
        return None
    if message.get("Event") == "s3:TestEvent":
        return []
    if "Records" not in message:
        return None
    try:
        return [_key(record) for record in message["Records"] if _is_change(record, bucket)]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            "each record needs eventName, s3.bucket.name and s3.object.key as text"
        ) from error


def _is_change(record: Any, bucket: str) -> bool:
    """An unknown kind of event counts, since a needless look costs one request."""
    is_ignored = record["eventName"].removeprefix("s3:").startswith(_IGNORED)
    return not is_ignored and record["s3"]["bucket"]["name"] == bucket


def _key(record: Any) -> str:
    return unquote_plus(record["s3"]["object"]["key"], errors="surrogateescape")
