"""A configuration is followed as it is written, or refused with the cause."""

import pytest

from notifyidx.config.loading import load_config
from notifyidx.model import ConfigError

SOURCE = '[[source]]\nname = "hr"\nurl = "file:///srv/hr"\n'


def load(tmp_path, content):
    path = tmp_path / "config.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(str(path))


@pytest.mark.parametrize(
    ("content", "causes"),
    [
        ("worker = 2", ["'worker'", "'workers'"]),
        (SOURCE + "exlude = []", ["'hr'", "'exlude'", "'exclude'"]),
        (SOURCE + 'permisions = "auto"', ["'permissions'"]),
        (SOURCE + 'permissions = "nt"', ["permissions", "mode-bits"]),
        (SOURCE + 'permissions = "readers"', ["add readers"]),
        (SOURCE + 'readers = ["staff"]', ["group:NAME"]),
        (SOURCE + 'exclude = "*.tmp"', ["exclude", "array"]),
        (SOURCE + 'max_size = "big"', ["max_size", "500 MB"]),
        (SOURCE + SOURCE, ["earlier source"]),
        ('[source]\nname = "hr"', ["[[source]]"]),
        ('[[source]]\nname = "hr"', ["needs a url"]),
        ('[[source]]\nurl = "/srv/hr"', ["name"]),
        ('[[source]]\nname = "hr"\nurl = "srv/hr"', ["absolute"]),
        ('[[source]]\nname = "hr"\nurl = "file://srv/hr"', ["file:///"]),
        ('[[source]]\nname = "hr"\nurl = "gopher://hr"', ["gopher", "file"]),
        ("workers = 0", ["workers"]),
        ("nice = -5", ["nice"]),
        ('disk_priority = "lo"', ["'low'"]),
        ('[filters]\nlog = "txt"', ["'text'"]),
        ("\nworkers = ", ["line 2"]),
        (b"\n# caf\xe9", ["line 2", "UTF-8"]),
    ],
)
def test_a_mistake_is_named(tmp_path, content, causes):
    if isinstance(content, str):
        content += "\n"
    with pytest.raises(ConfigError) as refusal:
        load(tmp_path, content)
    message = str(refusal.value).removeprefix(f"{tmp_path}/config.toml: ")
    assert message != str(refusal.value)
    assert [cause for cause in causes if cause not in message] == [], message


def test_a_top_level_key_below_a_source_is_told_to_move_up(tmp_path):
    with pytest.raises(ConfigError, match=r"'workers'.*(above|before|top)"):
        load(tmp_path, SOURCE + "workers = 2")


@pytest.mark.parametrize("name", ["Bu\u0308ro", "हिन्दी", "Lab 👨\u200d💻"], ids=ascii)
def test_a_name_may_hold_letters_with_combining_marks(tmp_path, name):
    assert len(load(tmp_path, SOURCE.replace('"hr"', f'"{name}"')).source) == 1


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    assert load(tmp_path, "\ufeff" + SOURCE.replace("\n", "\r\n")) == load(tmp_path, SOURCE)


@pytest.mark.parametrize("url", ["/srv/a b/", "file:///srv/a%20b", "FILE://localhost/srv//a b"])
def test_a_folder_has_one_url_however_it_is_written(tmp_path, url):
    (source,) = load(tmp_path, f'[[source]]\nname = "a"\nurl = "{url}"').source
    assert source.url == "file:///srv/a%20b"


@pytest.mark.parametrize(
    ("written", "size"), [("12", 12), ('"500 MB"', 500_000_000), ('"1.5GiB"', 3 << 29)]
)
def test_a_size_may_have_a_unit(tmp_path, written, size):
    assert load(tmp_path, f"{SOURCE}max_size = {written}").source[0].max_size == size


def test_a_wrong_or_missing_configuration_is_wrong_usage(site):
    site.configure(exlude=[])
    assert "'exclude'" in site.run("serve", "--listen", "none", status=2).stderr
    assert not site.data.exists()
    missing = site.home / "missing.toml"
    assert str(missing) in site.run("index", "--config", missing, status=2).stderr


def test_locations_come_from_options_then_the_environment_then_xdg(site):
    site.write("a.txt", "walrus")
    site.configure()
    site.run("index", "--data", site.home / "named")
    assert (site.home / "named/catalog.sqlite").exists()
    assert not site.data.exists()
    (site.home / "xdg/notifyidx").mkdir(parents=True)
    site.config.rename(site.home / "xdg/notifyidx/config.toml")
    for name in ("CONFIG", "DATA"):
        del site.environment[f"NOTIFYIDX_{name}"]
        site.environment[f"XDG_{name}_HOME"] = str(site.home / "xdg")
    site.environment["XDG_DATA_HOME"] += "-data"
    assert site.run_json("index")["documents"] == 1
    assert (site.home / "xdg-data/notifyidx/catalog.sqlite").exists()


def test_adding_a_folder_keeps_the_sources_of_the_last_configuration(site):
    site.write("a.txt", "walrus")
    site.configure()
    site.run("index")
    del site.environment["NOTIFYIDX_CONFIG"]
    site.environment["XDG_CONFIG_HOME"] = str(site.home / "none")
    assert site.run_json("search", "walrus")["total"] == 1
    (site.home / "other").mkdir()
    site.run("index", site.home / "other")
    assert site.run_json("search", "walrus")["total"] == 1


def test_a_renamed_source_keeps_its_documents(site):
    site.write("a.txt", "walrus")
    site.configure()
    site.run("index")
    site.configure(name="Projects 2027")
    assert site.run_json("index")["counters"]["filter_runs"] == 0
    assert site.run_json("search", "walrus")["hits"][0]["source"] == "Projects 2027"
