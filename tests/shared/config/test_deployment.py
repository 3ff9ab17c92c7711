import pytest

from hubbub.config.deployment import Config, load_config
from hubbub.errors import InputError


@pytest.fixture
def load_test_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_load(text=None, **variables):
        if text is not None:
            (tmp_path / "hubbub.toml").write_text(text)
        for name, value in variables.items():
            monkeypatch.setenv(f"HUBBUB_{name}", value)
        return load_config()

    return write_and_load


def test_default_config_has_one_area_and_loopback_listeners(load_test_config):
    config = load_test_config()
    assert list(config.areas) == ["default"]
    assert config.store_url == "sqlite:///hubbub-data/hubbub.db"
    assert {address.host for _, address in config.listen} == {"127.0.0.1"}


def test_variables_override_the_file_key_by_key(load_test_config):
    config = load_test_config(
        '\ufeff[areas.nyc]\ntimezone = "America/New_York"\ntick = 3',
        AREAS__NYC__TICK="1",
        AREAS__NYC__BBOX="[40, -75, 41, -73]",
        KAFKA__SERVERS="a:1, b:2",
        LISTEN__METRICS="[::1]:9",
        PSEUDONYM_KEY="12345678901234567890",
        TOKEN="for the client",
    )
    area = config.areas["nyc"]
    assert (area.name, area.timezone, area.tick) == ("nyc", "America/New_York", 1)
    assert area.bbox == (40, -75, 41, -73)
    assert config.kafka.servers == (("a", 1), ("b", 2))
    assert str(config.listen.metrics) == "[::1]:9"
    assert "1234567890" not in repr(config)


def test_json_variables_keep_key_case_and_merge_with_nested_variables(load_test_config):
    config = load_test_config(
        SOURCES='{"feed": {"kind": "python", "options": {"Name": "a"}}}',
        SOURCES__FEED__FACTORY="feeds:Feed",
        SOURCES__FEED__OPTIONS__IDS="[1, 2]",
        AREAS__NYC='{"tick": 3}',
        AREAS__NYC__SHARDS="2",
        STORE="",
    )
    assert (config.areas["nyc"].tick, config.areas["nyc"].shards) == (3, 2)
    assert config.sources["feed"].options == {"Name": "a", "ids": [1, 2]}
    assert config.store is None


def test_config_constructor_ignores_environment(monkeypatch):
    monkeypatch.setenv("HUBBUB_LOG_LEVEL", "debug")
    assert Config().log_level == "info"


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("[areas.nyc]\ntimzone = 'UTC'", {}, "hubbub.toml: areas.nyc.timzone: unknown setting"),
        (None, {"KAFKA__SERVER": "a:1"}, "HUBBUB_KAFKA__SERVER: unknown setting"),
        (None, {"KAFKA_SERVERS": "a:1"}, "HUBBUB_KAFKA_SERVERS: unknown setting"),
        (None, {"DATA": "a", "DATA__PATH": "b"}, "HUBBUB_DATA__PATH: unknown setting"),
        (None, {"LISTEN__METRICS": "9464"}, "HUBBUB_LISTEN__METRICS: expected HOST:PORT"),
        (None, {"ACCESS__READ_TOKENS": "short"}, "HUBBUB_ACCESS__READ_TOKENS: .* at least 16"),
        (None, {"STORE": "mysql://me:secret@host"}, "HUBBUB_STORE: expected sqlite"),
        ("[[areas]]\nname = 'nyc'", {}, r"as in \[areas.nyc\]"),
        ("[areas.nyc]\nname = 'la'", {}, "remove `name` from nyc"),
        ("[areas.NYC]", {}, r"areas\.NYC: expected a name such as new-york"),
        ("[areas.nyc]\nkeywords = 'nyc'", {}, r"keywords: expected a list"),
        ("[sources.a]", {}, r"sources\.a: kind is required"),
        ("[sources.a]\nkind = 'rss'", {}, "unknown kind 'rss'; expected one of 'arcgis'"),
        ("[sources.a]\nkind = 'push'\nskw = 1", {}, r"sources\.a\.skw: unknown setting"),
        ("[sources.a]\nkind = 'push'", {"SOURCES__A__SKEW": "x"}, "^HUBBUB_SOURCES__A__SKEW: "),
        ("store = ", {}, "hubbub.toml: invalid TOML"),
    ],
)
def test_error_names_the_file_key_or_variable(load_test_config, text, variables, message):
    with pytest.raises(InputError, match=message) as error:
        load_test_config(text, **variables)
    assert "secret" not in str(error.value)


def test_variables_of_command_options_are_not_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("SERVER", "TOKEN", "CA_FILE", "USER"):
        monkeypatch.setenv(f"HUBBUB_{name}", "value")
    assert list(load_config().areas) == ["default"]
