"""Runs a filter over bytes, and picks out what it yields."""

import io

from notifyidx.model import Property, Text


def chunks_of(filter_class, data, charset=None):
    return filter_class().extract(io.BytesIO(data), charset)


def text_of(filter_class, data, charset=None):
    chunks = chunks_of(filter_class, data, charset)
    return "\n".join(chunk.text for chunk in chunks if isinstance(chunk, Text))


def words_of(filter_class, data, charset=None):
    return text_of(filter_class, data, charset).split()


def properties_of(filter_class, data):
    return [chunk for chunk in chunks_of(filter_class, data) if isinstance(chunk, Property)]
