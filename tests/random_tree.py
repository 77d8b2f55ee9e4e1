"""A tree that keeps changing at random, and what the kernel says each user can find in it."""

import os
import random
import shutil
import struct
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from harness import User

UIDS = (61001, 61002, 61003, 61004)
GIDS = (62001, 62002, 62003)
USERS = (
    User(61001, (62001,)),
    User(61002, (62002, 62001)),
    User(61003, (62003, 62001, 62002)),
    User(61004, (62009,)),
    User(61009, (62002, 62003)),
)
NAMES = ("a", "b", "c", "d", "e f", "g%41#?", "é", "\udcff", "line\nbreak")


def random_acl(chance, favoured):
    def bits():
        return favoured if chance.random() < 0.6 else chance.randrange(8)

    def some(ids):
        return sorted(chance.sample(ids, chance.randrange(3)))

    nobody = 0xFFFFFFFF
    entries = [
        (0x01, nobody),
        *((0x02, uid) for uid in some(UIDS)),
        (0x04, nobody),
        *((0x08, gid) for gid in some(GIDS)),
        (0x10, nobody),
        (0x20, nobody),
    ]
    return struct.pack("<I", 2) + b"".join(
        struct.pack("<HHI", tag, bits(), id) for tag, id in entries
    )


def readable_files(root):
    """Return {path: text} for what the calling process can come upon by listing, and then open."""
    found = {}
    waiting = [str(root)]
    while waiting:
        folder = waiting.pop()
        with suppress(PermissionError):
            for name in os.listdir(folder):
                path = os.path.join(folder, name)
                with suppress(PermissionError):
                    if os.path.islink(path):
                        continue
                    if os.path.isdir(path):
                        waiting.append(path)
                    elif os.path.isfile(path):
                        found[path] = Path(path).read_text()
    return found


def found_files(site):
    """Return the total that the index gives unchecked, and {path: text} from the hits."""
    total = site.search("NOT nosuchword", limit=0)["total"]
    hits = site.search("NOT nosuchword", limit=1000)["hits"]
    paths = [unquote(hit["url"].removeprefix("file://"), errors="surrogateescape") for hit in hits]
    assert len(set(paths)) == len(paths), paths
    return total, {path: hit["snippet"] for path, hit in zip(paths, hits, strict=True)}


class RandomTree:
    def __init__(self, root, outside, seed, *, with_permissions=False, with_links=False):
        self.root = root
        self.outside = outside
        self.chance = random.Random(seed)
        self.history = []
        self._serial = 0
        self._operations = [
            *[self.create] * 5,
            *[self.make_folder] * 3,
            *[self.move] * 4,
            self.edit,
            self.edit_in_disguise,
            self.append,
            self.replace,
            self.truncate,
            self.remove,
            self.swap,
            self.move_out,
            self.move_in,
            self.copy,
            self.symlink,
            self.touch,
            self.remake_folder,
        ]
        if with_links:
            self._operations += [self.link] * 2
        if with_permissions:
            self._operations += [self.chmod, self.chown, self.set_acl] * 4 + [self.chmod_above]

    def change(self, count):
        for _ in range(count):
            operation = self.chance.choice(self._operations)
            # Many a random operation is impossible, such as moving a folder into itself.
            with suppress(OSError, IndexError):
                self.history.append((operation.__name__, operation()))

    def _text(self):
        self._serial += 1
        return f"word{self._serial:05}"

    def _items(self, kind=None):
        items = sorted(path for path in self.root.rglob("*") if not path.is_symlink())
        return [path for path in items if kind is None or kind(path)]

    def _item(self, kind=None):
        return self.chance.choice(self._items(kind))

    def _place(self):
        folders = [
            path for path in self._items(Path.is_dir) if len(path.parts) < len(self.root.parts) + 5
        ]
        place = self.chance.choice([self.root, *folders]) / self.chance.choice(NAMES)
        if place.is_symlink():
            place.unlink()
        return place

    def create(self):
        (path := self._place()).write_text(self._text())
        return path

    def make_folder(self):
        (path := self._place() / self.chance.choice(NAMES)).mkdir(parents=True)
        (path / "a").write_text(self._text())
        return path

    def edit(self):
        (path := self._item(Path.is_file)).write_text(self._text())
        return path

    def edit_in_disguise(self):
        status = (path := self._item(Path.is_file)).stat()
        path.write_text(self._text())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        return path

    def append(self):
        with (path := self._item(Path.is_file)).open("a") as file:
            file.write("x")
        return path

    def truncate(self):
        os.truncate(
            path := self._item(Path.is_file), min(path.stat().st_size, self.chance.choice((0, 6)))
        )
        return path

    def replace(self):
        draft = (path := self._item(Path.is_file)).with_name("draft")
        draft.write_text(self._text())
        draft.replace(path)
        return path

    def touch(self):
        os.utime(path := self._item(), (1, self.chance.randrange(1 << 30)))
        return path

    def remove(self):
        path = self._item()
        shutil.rmtree(path) if path.is_dir() else path.unlink()
        return path

    def remake_folder(self):
        shutil.rmtree(path := self._item(Path.is_dir))
        path.mkdir()
        (path / "b").write_text(self._text())
        return path

    def move(self):
        return (path := self._item()), path.replace(self._place())

    def swap(self):
        one, other, aside = self._item(), self._item(), self.root / self._text()
        one.rename(aside)
        other.rename(one)
        aside.rename(other)
        return one, other

    def move_out(self):
        return (path := self._item()), path.rename(self.outside / self._text())

    def move_in(self):
        path = self.chance.choice(sorted(self.outside.iterdir()))
        if path.is_dir():
            (path / self._text()).write_text(self._text())
        return path, path.replace(self._place())

    def copy(self):
        return (path := self._item(Path.is_file)), shutil.copy2(
            path, self._place(), follow_symlinks=False
        )

    def link(self):
        os.link(path := self._item(Path.is_file), place := self._place())
        return path, place

    def symlink(self):
        (place := self._place()).symlink_to(self.chance.choice([self._item(), place.parent]))
        return place

    def _bits(self, favoured):
        return favoured if self.chance.random() < 0.65 else self.chance.randrange(8)

    def chmod(self):
        path = self.chance.choice([self.root, *self._items()])
        path.chmod(mode := sum(self._bits(5) << shift for shift in (0, 3, 6)))
        return path, oct(mode)

    def chmod_above(self):
        self.root.parent.chmod(mode := self.chance.choice((0o755, 0o711, 0o755, 0o744)))
        return oct(mode)

    def chown(self):
        os.chown(path := self._item(), self.chance.choice(UIDS), self.chance.choice(GIDS))
        return path

    def set_acl(self):
        os.setxattr(path := self._item(), "system.posix_acl_access", random_acl(self.chance, 5))
        return path
