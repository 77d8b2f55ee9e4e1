"""The main job on real documents, which are kept outside the repository."""

import json
import os
from pathlib import Path

import pytest

from harness import ALICE, BOB, SAMPLES, as_user, needs_root

DOCUMENTS = SAMPLES / "documents"
SUFFIXES = {".txt", ".md", ".html", ".pdf", ".docx"}
# These need OCR, or the documents embedded in them.
OUT_OF_REACH = {"pdf-31.pdf", "docx-13.docx"}


@needs_root
@pytest.mark.skipif(not DOCUMENTS.exists(), reason="the public documents are not at hand")
def test_two_users_each_find_their_own_half(site):
    lines = (DOCUMENTS / "expected.jsonl").read_text("utf-8").splitlines()
    cases = sorted(map(json.loads, lines), key=lambda case: case["file"])
    halves = {ALICE: cases[::2], BOB: cases[1::2]}
    for user, half in halves.items():
        for case in half:
            content = (DOCUMENTS / "files" / case["file"]).read_bytes()
            os.chown(site.write(case["file"], content, 0o600), user.uid, -1)
    site.start()
    for user, half in halves.items():
        names = [case["file"] for case in half]
        wanted = [(name, name) for name in names] + [
            (case["file"], word)
            for case in half
            if Path(case["file"]).suffix in SUFFIXES and case["file"] not in OUT_OF_REACH
            for word in case["words"]
        ]

        def missed(wanted=wanted):
            return [(name, word) for name, word in wanted if name not in site.find(f'"{word}"')]

        assert as_user(user, lambda: site.find("NOT zzzzzzzz")) == names
        assert as_user(user, missed) == []
    causes = {
        Path(each["path"]).name: each["cause"] for each in site.status(failures=1)["failures"]
    }
    locked = [case["file"] for case in cases if case["outcome"] == "encrypted"]
    assert {causes[name].split(":")[0] for name in locked if Path(name).suffix in SUFFIXES} == {
        "encrypted"
    }
