"""AWS Signature Version 4, for requests to S3 that have no body."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

_ALGORITHM = "AWS4-HMAC-SHA256"
_EMPTY_BODY = hashlib.sha256().hexdigest()


class Target(NamedTuple):
    """Spelt as the signature needs it, and sent just so."""

    path: str
    query: str

    def __str__(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path


def target_of(path: str, query: Mapping[str, str]) -> Target:
    pairs = (
        f"{name}={quote(query[name], safe='', errors='surrogateescape')}" for name in sorted(query)
    )
    return Target(quote(path, errors="surrogateescape"), "&".join(pairs))


def signed_headers(
    method: str, host: str, target: Target, region: str, username: str, password: bytes
) -> dict[str, str]:
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": host, "x-amz-content-sha256": _EMPTY_BODY, "x-amz-date": moment}
    names = ";".join(headers)
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    request = "\n".join([method, target.path, target.query, lines, names, _EMPTY_BODY])
    scope = moment[:8], region, "s3", "aws4_request"
    statement = [_ALGORITHM, moment, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()]
    signature = b"AWS4" + password
    for part in (*scope, "\n".join(statement)):
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (
        f"{_ALGORITHM} Credential={username}/{'/'.join(scope)}, "
        f"SignedHeaders={names}, Signature={signature.hex()}"
    )
    return headers
