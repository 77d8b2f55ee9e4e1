"""`notifyidx publish`: one event, ready-made ones, or a folder's changes."""

import json
import mimetypes
import os
import signal
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path, PurePath

from notifyidx.cli.publish_arguments import BROKER_KEYS, OPTIONS_OF
from notifyidx.client.composing import Composer
from notifyidx.client.links import Link
from notifyidx.client.publisher import Publisher, link_to_service
from notifyidx.config.brokers import Broker
from notifyidx.model.errors import UsageError
from notifyidx.model.urls import to_url
from notifyidx.notify.cloudevents import MAX_EVENT_SIZE, MalformedEvent, check_event

_BROKER_SECONDS = 10


def run(options: Namespace) -> None:
    if options.schema:
        from notifyidx.notify.schema import SCHEMA_FILE

        sys.stdout.write(SCHEMA_FILE.read_text())
        return
    _check(options)
    if options.watch is not None:
        _watch(options.watch, _broker(options))
    elif options.kind is not None:
        _send_one(options)
    else:
        payloads = _ready_made_events()
        with closing(_link(options)) as link:
            for payload in payloads:
                link.send(payload)
            link.flush()


def _check(options: Namespace) -> None:
    if options.watch is not None and (options.kind or not options.broker):
        raise UsageError("--watch takes --broker and --topic, and no event")
    if not options.source and not options.broker:
        raise UsageError("say where to: --source NAME, or --broker URL --topic TOPIC")
    if options.broker and options.topic is None:
        raise UsageError("--broker needs a --topic")
    for key in BROKER_KEYS:
        if getattr(options, key) is not None and not options.broker:
            raise UsageError(f"{_option(key)} needs --broker")
    for key in sorted(set().union(*OPTIONS_OF.values()) - set(OPTIONS_OF.get(options.kind, ()))):
        if getattr(options, key) is not None:
            kinds = " or ".join(kind for kind, keys in OPTIONS_OF.items() if key in keys)
            raise UsageError(f"{_option(key)} is for `publish {kinds}`")
    if options.kind and options.subject is None:
        raise UsageError(f"name the item: publish {options.kind} PATH")
    if options.kind == "moved" and options.to is None:
        raise UsageError("say where it has moved, with --to PATH")


def _option(key: str) -> str:
    return "--allow or --deny" if key == "acl" else f"--{key.replace('_', '-')}"


def _broker(options: Namespace) -> Broker:
    given = {key: value for key in BROKER_KEYS if (value := getattr(options, key)) is not None}
    broker = Broker(url=options.broker, **given)
    broker.check(is_for_publishing=True)
    return broker


def _link(options: Namespace) -> Link:
    if options.source:
        return link_to_service(options.source, options.socket, options.data)
    from notifyidx.client.broker_link import BrokerLink

    return BrokerLink(_broker(options), _BROKER_SECONDS)


def _send_one(options: Namespace) -> None:
    content, content_type = options.text, options.content_type
    if options.file is not None:
        content = _read(options.file)
        # The service goes by the content's signature, and then by the subject's extension.
        if (
            content_type is None
            and PurePath(options.file).suffix != PurePath(options.subject).suffix
        ):
            content_type = mimetypes.guess_type(options.file)[0]
    properties: dict[str, list[str]] = {}
    for name, value in options.property or ():
        properties.setdefault(name, []).append(value)
    # A lone event has no neighbours whose loss its number could show.
    with Publisher(_link(options), Composer(is_numbered=False)) as publisher:
        match options.kind:
            case "changed":
                publisher.changed(
                    options.subject,
                    content,
                    content_type=content_type,
                    properties=properties or None,
                    acl=options.acl,
                    link=options.link,
                    version=options.version,
                )
            case "secured":
                publisher.secured(options.subject, options.acl, version=options.version)
            case "moved":
                publisher.moved(options.subject, options.to)
            case "deleted":
                publisher.deleted(options.subject, version=options.version)


def _read(file: str) -> bytes:
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        content = stream.read(MAX_EVENT_SIZE + 1)
    if len(content) > MAX_EVENT_SIZE:
        raise UsageError(f"the input is too large: the limit is {MAX_EVENT_SIZE:,} bytes")
    return content


def _ready_made_events() -> list[bytes]:
    """All are checked before any is sent."""
    if sys.stdin.isatty():
        raise UsageError(f"pipe an event in, or name one: publish {'|'.join(OPTIONS_OF)} PATH")
    try:
        given = json.loads(_read("-"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"standard input is not JSON in UTF-8: {error}") from error
    payloads = []
    for number, event in enumerate(given if isinstance(given, list) else [given], start=1):
        try:
            payloads.append(json.dumps(event, ensure_ascii=False).encode())
            check_event(payloads[-1])
        except (MalformedEvent, UnicodeError) as error:
            raise UsageError(f"nothing is sent, since event {number} is wrong: {error}") from error
    return payloads


def _watch(folder: str, broker: Broker) -> None:
    import anyio

    from notifyidx.client.relay import relay
    from notifyidx.service.logs import start_logging

    if not os.path.isdir(folder):
        raise UsageError(f"{folder} is not a folder, or cannot be reached")
    # It holds nothing that the next start does not make up for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    start_logging()
    anyio.run(relay, to_url(os.path.abspath(folder)), broker)
