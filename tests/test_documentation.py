"""The manual's examples work, and its tables leave nothing out."""

import json
import re
from pathlib import Path

import pytest

from harness import eventually
from notifyidx.config.brokers import Broker
from notifyidx.config.loading import load_config
from notifyidx.config.settings import Config, Source
from notifyidx.gather.rules import DEFAULT_EXCLUDES

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def page(name):
    return (CHECKOUT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_example_configuration_loads(tmp_path):
    (path := tmp_path / "config.toml").write_text(blocks("configuration", "toml")[0])
    (source,) = load_config(str(path)).source
    assert (source.max_size, [each.full for each in source.schedule]) == (
        500_000_000,
        [False, True],
    )


def test_every_key_and_default_rule_is_listed():
    keys = {*Config.__struct_fields__, *Source.__struct_fields__} - {
        "source",
        "options",
        "resolved",
    }
    patterns = {pattern for group in DEFAULT_EXCLUDES.values() for pattern in group}
    text = page("configuration").replace("`[filters]`", "`filters`")
    assert [name for name in keys | patterns if f"`{name}`" not in text] == []


def test_the_page_on_events_has_every_key_and_working_examples(site, broker):
    assert [key for key in Broker.__struct_fields__ if f"`{key}`" not in page("events")] == []
    settings, code = (
        blocks("events", language)[0].replace("mqtt://127.0.0.1:1883", broker.url)
        for language in ("toml", "python")
    )
    assert broker.url in settings
    assert broker.url in code
    site.config.write_text(settings)
    site.start().run("publish", "--source", "wiki", input=blocks("events", "json")[0])
    exec(code)
    assert site.find("parental", principal=["group:hr", "group:staff"]) == ["hr/absence"]


def test_every_command_is_listed(site):
    commands = re.findall(r"^    (\w+)", site.run("--help").stdout, re.MULTILINE)
    assert "serve" in commands
    assert [name for name in commands if f"`{name}" not in page("commands")] == []


def test_the_example_answers_have_the_real_fields(site):
    site.write("leave.txt", "parental leave")
    site.start()
    results, status = map(json.loads, blocks("http", "json"))
    for example, real, items in (
        (results, site.search("leave"), "hits"),
        (status, site.status(), "sources"),
    ):
        assert (example.keys(), example[items][0].keys()) == (real.keys(), real[items][0].keys())


def test_the_example_plugins_run(site):
    entry_points = (
        blocks("extending", "toml")[0].replace("project.entry-points.", "").replace('"', "")
    )
    site.install_plugin("example", "\n".join(blocks("extending", "python")), entry_points)
    (glossary := site.home / "glossary.json").write_text('{"birds": {"kiwi": "A flightless bird"}}')
    site.write("talk", "WEBVTT Birds\n\n00:01.000 --> 00:02.000\nIt is flightless\n")
    site.configure(name="glossary", url=f"glossary://{glossary}", readers=["everyone"])
    site.start(site.share)
    hits = site.search("flightless")["hits"]
    assert sorted((hit["title"], hit["snippet"]) for hit in hits) == [
        ("Birds", "It is flightless"),
        ("kiwi", "A flightless bird"),
    ]
    counts = site.data / "word-counts.tsv"
    eventually(lambda: counts.exists() and "/talk\t3\tFalse" in counts.read_text())


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text()):
        text = (path.parent / target if target else path).read_text()
        headings = [each.lower().replace(" ", "-") for each in re.findall(r"^#+ (.*)", text, re.M)]
        assert anchor in ["", *headings], (target, anchor)
