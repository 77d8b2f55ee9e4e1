"""Who may do what with an alert, and the ways of reading its matches."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from alerting import event_stream, matched, matches, save
from harness import ALICE, BOB, COMMAND, as_user, needs_root
from notifyidx.config.loading import load_config
from notifyidx.model import ConfigError
from test_documentation import blocks, page

ATOM = "{http://www.w3.org/2005/Atom}"
AS_ALICE = {"principal": ALICE.principals}


def post(site, **fields):
    return site.request("POST", "/v1/alerts", body=json.dumps(fields))[0]


def test_hidden_matches_leave_no_trace(site):
    site.start()
    alert = save(site, "budget \x0b<b>&", AS_ALICE)

    def all_that_alice_sees():
        feed = site.call("GET", f"/v1/alerts/{alert}/feed", **AS_ALICE)
        return matches(site, alert, **AS_ALICE), feed, site.call("GET", "/v1/alerts", **AS_ALICE)

    site.write("<i>&\x01\n.txt", "budget b ]]> <script>")
    site.sync()
    before = all_that_alice_sees()
    for number in range(120):
        site.write(f"hidden-{number}.txt", f"budget b {number}", mode=0o600)
    assert len(matched(site, alert)) == 121
    assert all_that_alice_sees() == before
    (entry,) = ElementTree.fromstring(before[1]).findall(f"{ATOM}entry")
    assert entry.findtext(f"{ATOM}title").startswith("<i>&")
    assert "]]> <script" in entry.findtext(f"{ATOM}summary")

    last = site.write("last.txt", "budget b")
    assert matched(site, alert, after=before[0]["cursor"], limit=1, **AS_ALICE) == ["last.txt"]
    last.chmod(0o600)
    assert all_that_alice_sees() == before


@needs_root
def test_an_alert_is_its_owners_alone(site):
    site.configure(
        "[alerts]\nmax_per_user = 2\n"
        'mail = {host = "127.0.0.1", port = 1, sender = "a@example.org"}\n'
        'target = [{name = "hr", users = ["gid:62100"], webhook = "http://127.0.0.1:1/"}]'
    )
    site.start()
    alert = as_user(ALICE, lambda: save(site, "budget", targets=["hr"]))
    path = f"/v1/alerts/{alert}"
    calls = [("GET", path + end) for end in ("", "/matches", "/feed", "/events")]
    calls.append(("DELETE", path))
    assert as_user(BOB, lambda: [site.request(*call)[0] for call in calls]) == [404] * 5
    assert as_user(BOB, lambda: site.call("GET", "/v1/alerts")) == {"alerts": []}
    assert as_user(BOB, lambda: post(site, query="a", targets=["hr"])) == 400
    assert as_user(BOB, lambda: post(site, query="a", email="digest", to="b@example.org")) == 403
    assert as_user(BOB, lambda: [post(site, query="a") for _ in range(3)]) == [201, 201, 400]
    assert len(site.call("GET", "/v1/alerts")["alerts"]) == 3
    assert as_user(ALICE, lambda: [site.request(*calls[-1])[0] for _ in range(2)]) == [200, 404]

    for wrong in (
        {},
        {"query": " ?! "},
        {"query": "a " * 501},
        {"query": "a", "webhook": "http://127.0.0.1:1/"},
        {"query": "a", "email": "digest", "to": "a@example.org\r\nBcc: b@example.org"},
    ):
        assert post(site, **wrong) == 400, wrong
    assert site.request("GET", f"/v1/alerts/{save(site, 'a')}/matches", after="-1")[0] == 400


def test_events_are_trimmed_and_go_on_from_the_last_one(site):
    site.start()
    alert = save(site, "budget", AS_ALICE)
    target = f"/v1/alerts/{alert}/events?principal=uid:{ALICE.uid}"
    with event_stream(site, target) as events:
        site.write("hidden.txt", "hidden budget", mode=0o600)
        site.sync()
        site.write("first\n\ndata: x.txt", "budget\n\nid: 1")
        last_id, hit = next(events)
        assert "first%0A%0A" in hit["url"]
    site.write("second.txt", "second budget")
    with event_stream(site, target, {"last-event-id": last_id}) as events:
        assert next(events)[1]["title"] == "second.txt"
        site.call("DELETE", f"/v1/alerts/{alert}")
        assert list(events) == []


def test_the_commands(site):
    assert "no service" in site.run("alert", "list", status=1).stderr
    site.start()
    alert = site.run("alert", "add", "budget", "-draft").stdout.strip()
    assert "budget -draft" in site.run("alert", "list").stdout
    command = [COMMAND, "alert", "follow", alert, "--json"]
    follower = subprocess.Popen(command, env=site.environment, stdout=subprocess.PIPE)
    try:
        for name in ("before.txt", "after.txt"):
            site.write(f"draft of {name}", f"budget {name}")
            site.write(name, f"the budget {name}")
            assert json.loads(follower.stdout.readline())["title"] == name
            if name == "before.txt":
                site.restart()
        site.run("alert", "remove", alert)
        assert follower.communicate(timeout=60)[0] == b""
    finally:
        follower.kill()
    assert site.run_json("alert", "list") == {"alerts": []}


def test_the_manual_has_a_working_example_and_every_key(tmp_path):
    (path := tmp_path / "config.toml").write_text(blocks("alerts", "toml")[0])
    settings = load_config(str(path)).alerts
    tables = settings, settings.mail, settings.target[0]
    keys = {key for table in tables for key in table.__struct_fields__} - {"mail", "target"}
    assert [key for key in keys if f"`{key}`" not in page("alerts")] == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("keep_day = 3", "keep_days"),
        ('mail = {host = "h", sender = "nobody"}', "plain address"),
        ('mail = {host = "h", sender = "a@b", digest = "daily"}', "cron"),
        ('target = [{name = "a", webhook = "http://h/"}]', "users"),
        ('target = [{name = "a", users = []}]', "either webhook or mqtt"),
        ('target = [{name = "a", users = [], webhook = "file:///a"}]', "http://"),
        ('target = [{name = "a", users = [], mqtt = {url = "mqtt://h", topic = "#"}}]', "topic"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, complaint):
    (path := tmp_path / "config.toml").write_text(f"[alerts]\n{text}")
    with pytest.raises(ConfigError, match=f"alerts: .*{complaint}"):
        load_config(str(path))
