"""The command line's grammar and help."""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from notifyidx.cli.publish_arguments import add_publish_arguments

_EXCLUDED_WORD = re.compile(r"-(?!h$)[^-\d].*")
_LOCATIONS = {
    "data": ("FOLDER", "where the index is kept"),
    "config": ("FILE", "the configuration file"),
    "socket": ("PATH", "the service's Unix socket"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("notifyidx", version("notifyidx"))
        parser.exit()


def _seconds(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _add_locations(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("locations, which default to the XDG folders")
    for name, (metavar, purpose) in _LOCATIONS.items():
        help = f"{purpose} (or $NOTIFYIDX_{name.upper()})"
        group.add_argument(f"--{name}", metavar=metavar, default=argparse.SUPPRESS, help=help)


def _add_identity(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--as", dest="as_user", metavar="NAME", help="act as this user, with their groups"
    )
    parser.add_argument(
        "--principal",
        action="append",
        default=[],
        metavar="P",
        help="act as these principals; for local files uid:1000, gid:100 and so on",
    )


def _add_alert_actions(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, purpose: str) -> argparse.ArgumentParser:
        subparser = actions.add_parser(name, help=purpose, allow_abbrev=False)
        subparser.add_argument("--json", action="store_true", help="print JSON")
        _add_identity(subparser)
        _add_locations(subparser)
        return subparser

    add = action("add", "save a query, and print the alert's id")
    add.add_argument("query", nargs="+", metavar="QUERY")
    add.add_argument("--email", choices=("immediate", "digest"), help="send matches by e-mail")
    add.add_argument("--to", metavar="ADDRESS", help="for operators: the recipient")
    add.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="NAME",
        help="a configured webhook or topic",
    )
    action("list", "show the saved alerts")
    action("remove", "delete an alert and its matches").add_argument("id", metavar="ID")
    follow = action("follow", "print an alert's matches, and then each new one")
    follow.add_argument("id", metavar="ID")
    follow.add_argument("--after", metavar="CURSOR", help="begin after this match")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="notifyidx",
        description="Live search for file shares, which shows each user only what they may read.",
        epilog="Start with: notifyidx serve FOLDER",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    _add_locations(parser)
    commands = parser.add_subparsers(
        dest="command", required=True, title="commands", metavar="COMMAND"
    )

    def command(name: str, purpose: str, *, has_json: bool = True) -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        subparser = commands.add_parser(
            name, help=purpose, description=description, allow_abbrev=False
        )
        if has_json:
            subparser.add_argument("--json", action="store_true", help="print JSON")
        _add_locations(subparser)
        return subparser

    folders_help = "remembered as a source until `forget`"
    serve = command("serve", "catch up, follow changes and answer searches", has_json=False)
    serve.add_argument("folders", nargs="*", metavar="FOLDER", help=folders_help)
    serve.add_argument(
        "--listen", metavar="HOST:PORT|none", help="the TCP address (default: loopback)"
    )

    index = command("index", "crawl once, and exit")
    index.add_argument("folders", nargs="*", metavar="FOLDER", help=folders_help)
    index.add_argument("--dry-run", action="store_true", help="show what would be taken and left")

    search = command("search", "find documents")
    search.add_argument(
        "query", nargs="+", metavar="QUERY", help='words, "phrases", AND, OR, NOT and brackets'
    )
    _add_identity(search)
    search.add_argument("--all", action="store_true", help="show documents whoever may read them")
    search.add_argument(
        "--limit", type=int, default=10, metavar="N", help="hits to show (default: 10)"
    )
    search.add_argument("--offset", type=int, default=0, metavar="N", help="hits to skip")
    search.add_argument("--scope", metavar="FOLDER", help="search only beneath this path or URL")
    search.add_argument(
        "--match", choices=("all", "any"), default="all", help="need every word, or any"
    )

    _add_alert_actions(command("alert", "be told of new documents that match", has_json=False))

    sync = command("sync", "wait until every change made so far is searchable")
    sync.add_argument(
        "--full",
        action="store_true",
        help="first read every file, to find changes that raised no event",
    )
    sync.add_argument("--timeout", type=_seconds, metavar="S", help="fail after this many seconds")

    status = command("status", "show sources, backlog and counters")
    status.add_argument(
        "--failures", action="store_true", help="list what failed or was skipped, and why"
    )

    status.add_argument(
        "--check",
        action="store_true",
        help="for monitoring: exit 0 if all is well, 1 to warn, 2 if critical",
    )

    explain = command("explain", "say whether an item is indexed, and why a user finds it or not")
    explain.add_argument("item", metavar="URL_OR_PATH")
    _add_identity(explain)

    command("extract", "show what the filters make of one file").add_argument(
        "file", metavar="FILE"
    )

    forget = command("forget", "drop a source, and delete all that is stored about it")
    forget.add_argument("source", metavar="NAME_OR_FOLDER")

    adopt = command("adopt", "take a source's new disk or folder for the old one")
    adopt.add_argument("source", metavar="NAME_OR_FOLDER")
    adopt.add_argument(
        "folder", nargs="?", metavar="NEW_FOLDER", help="where it has been copied or moved to"
    )

    purge = command("purge", "erase a document or folder from everything that is stored, now")
    purge.add_argument("item", metavar="URL_OR_PATH")

    check = command("check", "compare sources, catalog and index, and exit 1 on a difference")
    check.add_argument("--repair", action="store_true", help="put the differences right")

    reindex = command("reindex", "rebuild the index from the catalog, without filtering again")
    reindex.add_argument(
        "--failures", action="store_true", help="instead, filter again what has failed"
    )

    command("backup", "copy the catalog, even while the service runs").add_argument(
        "file", metavar="FILE"
    )
    command("restore", "replace the catalog by a backup, and rebuild the index").add_argument(
        "file", metavar="FILE"
    )
    add_publish_arguments(
        command("publish", "send an event, or relay a folder's changes", has_json=False)
    )
    command("reload", "have the service read its configuration again")
    command("doctor", "look for problems, and say what to do about them")
    return parser


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    command = next((word for word in words if word in ("search", "alert", "publish")), None)
    if command in ("search", "alert"):
        # In a query, -word excludes a word. With a space before it, it is not taken for an option.
        words = [f" {word}" if _EXCLUDED_WORD.fullmatch(word) else word for word in words]
    arguments = _parser().parse_args(words)
    for name in _LOCATIONS:
        value = getattr(arguments, name, None) or os.environ.get(f"NOTIFYIDX_{name.upper()}")
        setattr(arguments, name, os.path.expanduser(value) if value else None)
    return arguments
