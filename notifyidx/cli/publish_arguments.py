"""The grammar of `notifyidx publish`."""

import argparse

BROKER_KEYS = ("topic", "protocol", "username", "password_file", "ca_file", "cert_file", "key_file")

OPTIONS_OF = {
    "changed": ("file", "text", "content_type", "property", "acl", "link", "version"),
    "secured": ("acl", "version"),
    "moved": ("to",),
    "deleted": ("version",),
}


def _property(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def add_publish_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kind",
        nargs="?",
        choices=list(OPTIONS_OF),
        help="without it, a CloudEvent or an array of them is read from standard input",
    )
    parser.add_argument("subject", nargs="?", metavar="PATH", help="below the source's URL")
    parser.add_argument("--watch", metavar="FOLDER", help="relay its changes, until stopped")
    parser.add_argument("--schema", action="store_true", help="print the events' JSON Schema")

    where = parser.add_argument_group("where to")
    either = where.add_mutually_exclusive_group()
    either.add_argument("--source", metavar="NAME", help="a source of the running service")
    either.add_argument("--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT")
    where.add_argument("--topic")
    where.add_argument("--protocol", choices=("5", "3.1.1"), help="of MQTT (default: 5)")
    where.add_argument("--username", metavar="NAME")
    for name in ("password", "ca", "cert", "key"):
        where.add_argument(f"--{name}-file", metavar="FILE")

    event = parser.add_argument_group("the event")
    content = event.add_mutually_exclusive_group()
    content.add_argument("--file", metavar="FILE", help="the document; - is standard input")
    content.add_argument("--text", help="the document")
    event.add_argument("--content-type", metavar="TYPE")
    event.add_argument("--property", action="append", type=_property, metavar="NAME=VALUE")
    for verb in ("allow", "deny"):
        event.add_argument(
            f"--{verb}",
            dest="acl",
            action="append",
            type=lambda principal, verb=verb: {verb: principal},  # type: ignore[misc]
            metavar="PRINCIPAL",
            help="an entry of the ACL, in which the first match decides",
        )
    event.add_argument("--link", metavar="URL", help="for people to click")
    event.add_argument("--version", type=int, metavar="N", help="grows with each change")
    event.add_argument("--to", metavar="PATH", help="where it has moved")
