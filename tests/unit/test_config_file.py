"""config.yaml as people save it, and as they get it wrong."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from support.server import clean_environment

from sika.config.imports import import_object
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.config.middleware import Amount
from sika.config.section import Plugin, Section
from sika.config.settings import ProviderSettings, Settings, WebFetchSettings, WebSearchSettings
from sika.errors import SettingError, SetupError

ROOT = Path(__file__).parents[2]
CLEAN = (
    "log_level: info\nmodels:\n  - name: café\n    model: 4\n    api_key: $KEY\nruns:\n  max_attempts: 2\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", clean_environment(KEY="secret-value"))
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return LiveConfig(Locations.find())

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n").rstrip(),
        f"---\n{CLEAN}server:\n  # cors_origins: []\ntools:\n",
        CLEAN.replace("$KEY", "${KEY}").replace("info", "INFO").replace(": 2", ": '2'"),
    ],
)
def test_the_same_settings_however_the_file_was_saved(load, saved):
    settings = load(saved).settings
    assert settings.model_dump() == load(CLEAN).settings.model_dump()
    assert settings.models[0].arguments == {"api_key": "secret-value"}


@pytest.mark.parametrize(
    ("content", "report"),
    [
        (CLEAN.replace("$KEY", "$UNSET"), "line 5: models[0].api_key: the variable UNSET is not set"),
        (CLEAN.replace(": 2", ": many"), "line 7: runs.max_attempts"),
        (CLEAN.replace("    model: 4\n", ""), "line 3: models[0].model: Field required"),
        (CLEAN.replace("models", "modles"), "line 2: modles: unknown key; did you mean 'models'"),
        (CLEAN.replace("  max", "\tmax"), "line 7: YAML is indented with spaces"),
        (CLEAN.replace("  max", "\u00a0\u00a0max"), "line 7: no-break space"),
        (CLEAN.replace("    model", " \u00a0 \u00a0model").encode("utf-16"), "line 4: no-break"),
        (CLEAN.replace("key: ", "key:\u00a0"), "line 5: no-break space"),
        (CLEAN.replace("- ", "-\u3000"), "ideographic space (U+3000)"),
        ("title:\n  prompt_template: |\n    Hi\n\u00a0 max_words: 2\n", "line 4: no-break space"),
        (CLEAN + "runs: {}\n", 'line 8: found duplicate key "runs"'),
        (
            "models:\n- {name: a, model: a}\n- {name: a, model: b}\n",
            "line 3: models[1].name: 'a' is used twice",
        ),
        ("server:\n  cors_origins:\n    - '*'\n", "line 3: server.cors_origins[0]: list each origin"),
        ("runs: 5\n", "line 1: runs: expected `key: value`"),
        ("just some words", "expected settings"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        ("a: " + "[" * 5000, "line 1: nested more than 32 levels deep"),
        ("a:\n" + "- " * 5000, "line 2: nested more than 32 levels deep"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28)), "at most"),
        ("#" * (2 << 20), "larger than the limit"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_place(load, content, report):
    with pytest.raises(SetupError) as raised:
        load(content)
    assert report in str(raised.value)
    assert "secret-value" not in str(raised.value)


def test_a_prompt_may_hold_any_space(load):
    loaded = load("title:\n  prompt_template: |\n    \u3000One\n    Two:\u00a0three\n")
    assert loaded.settings.middleware.title.prompt_template == "\u3000One\nTwo:\u00a0three\n"


def test_keys_that_mean_nothing_here_are_listed(load):
    assert load(CLEAN + "  colour: red\nflavour: 34\n").unknown_keys == [
        "flavour",
        "runs.colour",
    ]


def test_the_environment_wins_over_dotenv(load, tmp_path):
    (tmp_path / ".env").write_text('export NAME="from dotenv"\r\nKEY=loses\r\n', encoding="utf-8-sig")
    (model,) = load(CLEAN.replace("café", "$NAME")).settings.models
    assert (model.name, model.arguments["api_key"]) == ("from dotenv", "secret-value")


def test_the_example_config_loads_with_no_unknown_key(load):
    os.environ["OPENAI_API_KEY"] = "unused"
    assert load((ROOT / "config.example.yaml").read_bytes()).unknown_keys == []


def test_every_setting_is_documented():
    def keys(section, prefix=""):
        for name, field in section.model_fields.items():
            if isinstance(field.default, Section) and not isinstance(field.default, Amount):
                yield from keys(type(field.default), f"{prefix}{name}.")
            else:
                yield prefix + name

    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = [
        *keys(Settings),
        *(
            name
            for entry in (*Plugin.__subclasses__(), WebFetchSettings, WebSearchSettings, ProviderSettings)
            for name in keys(entry)
        ),
    ]
    assert [name for name in names if f"`{name.removeprefix('middleware.')}`" not in manual] == []


def test_imports_from_many_threads_do_not_disturb_each_other(monkeypatch, request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    monkeypatch.setattr(sys, "path", [*sys.path, *(f"/missing/{number}" for number in range(200))])

    def complaint(_):
        with pytest.raises(SettingError) as raised:
            import_object("no_such_module:thing", ("use",))
        return type(raised.value.__cause__)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(complaint, range(200))) == {ModuleNotFoundError}
