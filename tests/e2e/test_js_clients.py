"""Runs the tests in js/, which use the JS SDK and both React hooks as they are published."""

import subprocess

import pytest
from support.node import FOLDER, install_clients, run_script
from support.scripted_model import Reply, in_turn, words
from support.server import TESTS, clean_environment


@pytest.fixture(scope="module")
def node():
    install_clients()


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.test.js")))
async def test_js(node, host, model, name):
    scripts = {
        "one": ["One."],
        "two": ["Two."],
        "stuck": [Reply(words(9), pause_after=3)],
        "resumed": [Reply(words(9), pause_after=3)],
        "retried": [in_turn(Reply(words(4), cut_after=2), "Again.")],
        "asking": [Reply(calls=[("ask", {"question": "Which?"})]), "Done."],
        "adding": [Reply(calls=[("add", {"a": 2, "b": 3})]), "Done."],
    }
    given = {
        "apiUrl": f"{host.url}/api/langgraph",
        "apiKey": await host.new_token(),
        "modelUrl": model.url,
        "cues": {key: model.script(*replies).text for key, replies in scripts.items()},
        "long": "".join(words(9)),
    }
    run_script(name, **given)


async def test_the_example(node, host, model):
    source = (TESTS.parent / "examples" / "ask.mjs").read_text()
    # Evaluated here, where its imports are installed.
    command = ["node", "--input-type=module", "--eval", source, "ask.mjs", model.script("An answer.").text]
    environment = clean_environment(SIKA_URL=host.url, SIKA_TOKEN=await host.token())
    assert subprocess.check_output(command, cwd=FOLDER, env=environment, text=True) == "An answer.\n"
