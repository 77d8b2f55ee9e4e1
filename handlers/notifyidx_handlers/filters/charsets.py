"""Turns bytes into text, for the formats that are text underneath."""

# Ordinary ASCII, such as `+AGE-` or `~{`, can pass for the first two. Whatever is labelled
# Latin-1 is meant as Windows-1252, which has letters where Latin-1 has controls.
_NEVER_MEANT = frozenset({"utf-7", "hz", "iso8859-1"})


def decode(data: bytes, declared: str | None) -> str:
    """Return the text without its byte order mark. A stray byte costs one character."""
    return data.decode(declared or _detect(data), "replace").removeprefix("\ufeff")


def _detect(data: bytes) -> str:
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core

    # This is `chardet.detect` without its guess at the language, which takes 80% of its time.
    best, *_ = _run_pipeline_core(
        data, EncodingEra.ALL, len(data) + 1, exclude_encodings=_NEVER_MEANT
    )
    return best.encoding or "utf-8"
