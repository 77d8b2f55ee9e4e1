"""The `s3` scheme: a bucket, or a prefix in one, on any store that speaks S3."""

from notifyidx_handlers.protocols.s3.handler import S3Handler

__all__ = ["S3Handler"]
