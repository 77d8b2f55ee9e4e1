"""Pushed events against a trivial model: in order, and shuffled with repeats."""

import os
import random
import uuid

import pytest

from brokers import event, post, serve_wiki

PRINCIPALS = ("user:alice", "user:bob", "group:hr", "everyone")
IDENTITIES = (["user:alice", "group:hr"], ["user:bob"], ["user:carol"])


def random_acl(chance):
    verbs = ("allow", "allow", "deny")
    return [{chance.choice(verbs): chance.choice(PRINCIPALS)} for _ in range(chance.randrange(4))]


def passes(acl, identity):
    for entry in acl or ():
        ((verb, principal),) = entry.items()
        if principal in (*identity, "everyone"):
            return verb == "allow"
    return False


class Model:
    """Documents and gates by path."""

    def __init__(self):
        self.documents = {}
        self.gates = {}

    def apply(self, each):
        kind, path, data = each["type"].rsplit(".", 1)[1], each["subject"], each["data"]
        if kind == "changed":
            self.documents[path] = data["text"], data.get("acl")
        elif kind == "secured":
            self.gates[path] = data["acl"]
            if path in self.documents:
                self.documents[path] = self.documents[path][0], data["acl"]
        else:
            for table in (self.documents, self.gates):
                for old in [old for old in table if f"{old}/".startswith(f"{path}/")]:
                    value = table.pop(old)
                    if kind == "moved":
                        table[data["to"] + old.removeprefix(path)] = value

    def visible(self, identity):
        return {
            f"push://wiki/{path}": text
            for path, (text, acl) in self.documents.items()
            if passes(acl, identity)
            and all(
                passes(gate, identity)
                for top, gate in self.gates.items()
                if path.startswith(f"{top}/")
            )
        }


def assert_agreement(site, model, context):
    site.sync()
    for identity in IDENTITIES:
        results = site.search("NOT nosuchword", principal=identity, limit=1000)
        found = {hit["url"]: hit["snippet"] for hit in results["hits"]}
        assert (results["total"], found) == (len(found), model.visible(identity)), context


@pytest.fixture
def wiki(site):
    return serve_wiki(site)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NOTIFYIDX_TEST_SEEDS", "2"))))
def test_events_in_order_give_what_the_model_does(wiki, seed):
    chance, model, shown = random.Random(seed), Model(), 0
    for round in range(60):
        batch = []
        for number in range(chance.choice((1, 3, 12))):
            known = sorted(model.documents) or ["a"]
            names = chance.choice(known).split("/")
            path = "/".join(names[: chance.randint(1, len(names))])
            near = "/".join([*names[: chance.randint(0, min(3, len(names)))], chance.choice("abc")])
            free = f"{chance.choice(['', 'a/', 'b/a/'])}new-{round}-{number}"
            kind = chance.choices(("changed", "secured", "moved", "deleted"), (12, 3, 3, 1))[0]
            if kind == "changed":
                acl = [*random_acl(chance), {"allow": "everyone"}]
                batch.append(event(kind, near, text=f"text {round} {number}", acl=acl))
            elif kind == "secured":
                batch.append(event(kind, path, acl=[*random_acl(chance), {"allow": "group:hr"}]))
            elif kind == "moved" and model.documents and not free.startswith(f"{path}/"):
                batch.append(event(kind, path, to=free))
            else:
                batch.append(event("deleted", path))
            model.apply(batch[-1])
        # One at a time, each event meets the work that the last one began.
        for events in [batch] if round % 2 else [[each] for each in batch]:
            post(wiki, events)
        assert_agreement(wiki, model, (round, batch))
        shown += len(model.visible(IDENTITIES[0]))
    assert shown > 100
    assert wiki.call("POST", "/v1/check")["differences"] == []


def test_versioned_events_give_the_same_in_any_order_and_across_a_restart(wiki):
    chance, model, events = random.Random(1), Model(), []
    for document in range(300):
        path = f"folder-{document % 7}/page-{document}"
        for version in range(1, chance.randint(2, 7)):
            kind = (
                chance.choice(("changed", "secured", "deleted"))
                if path in model.documents
                else "changed"
            )
            data = {} if kind == "deleted" else {"acl": random_acl(chance)}
            if kind == "changed":
                data["text"] = f"page {document} version {version}"
            events.append(event(kind, path, version=version, **data))
            model.apply(events[-1])
    # With new ids, only their versions can show them to be repeats.
    events += [{**each, "id": uuid.uuid4().hex} for each in chance.sample(events, 500)]
    chance.shuffle(events)
    post(wiki, events[:700])
    wiki.restart()
    post(wiki, events[700:])
    assert_agreement(wiki, model, "shuffled")
    assert 20 < len(model.visible(IDENTITIES[0])) < len(model.documents) < 300
