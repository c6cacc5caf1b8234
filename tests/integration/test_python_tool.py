"""The `python` tool's lasting interpreter. test_sandbox.py holds it to the sandbox's limits."""

import signal
from contextlib import suppress
from functools import partial

import psutil
import pytest
from support import documents
from support.chat import Chat
from support.scripted_model import Reply
from support.server import eventually

GONE = "[This ran in a new interpreter: earlier variables and imports are gone, and files are kept.]"
CHARTS = "/mnt/user-data/outputs/charts"
pytestmark = pytest.mark.usefixtures("bubblewrap")


async def run_in(chat, model, code):
    return await chat.call(model, "python", code=code)


@pytest.fixture
def run(chat, model):
    return partial(run_in, chat, model)


def interpreters(server):
    found = []
    for process in psutil.Process(server.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[:2] == ["python", "-u"] else []
    return found


async def test_variables_last_and_errors_do_not_end_them(run, client, model):
    assert await run("total = 40\nprint('好')\ntotal + 2") == "好\n42"
    failure = await run("def divide():\n    return total / 0\ndivide()")
    assert "return total / 0" in failure
    assert failure.endswith("ZeroDivisionError: division by zero")
    assert "\x1b" not in failure
    assert "SyntaxError" in await run("total +")
    assert "EOFError" in await run("input()")
    assert "SystemExit" in await run("exit()")
    assert (
        await run("%matplotlib inline\n!echo shell\nimport asyncio\nawait asyncio.sleep(0, total)")
        == "shell\n40"
    )
    assert "NameError" in await run_in(await Chat.open(client), model, "total")


async def test_habits_of_models(run, chat, model):
    assert await run("text = '''\n>>> a\n... b\n'''\nprint(repr(text))") == repr("\n>>> a\n... b\n")
    font = "import matplotlib.pyplot as plt; plt.rcParams['font.sans-serif'] = ['SimHei']; plt.title('销量');"
    assert await run(font) == f"[Chart saved as {CHARTS}/chart-1.png]"
    plotly = "import plotly.express as px; fig = px.bar(y=[1]); fig.write_html('a.html'); fig.show()"
    assert await run(plotly) == "(no output)"
    assert await run("import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('hi')") == "hi"
    assert (
        await chat.call(model, "bash", command="python -m venv --without-pip v; v/bin/python -c 'print(1)'")
        == "1"
    )


async def test_the_calls_of_one_step_run_in_their_order(chat, model):
    codes = ["import time; time.sleep(0.2); seen = []", *(f"seen.append({n})" for n in range(5)), "seen"]
    await chat.say(
        script := model.script(Reply(calls=[("python", {"code": code}) for code in codes]), "Done.")
    )
    assert script.requests[-1]["messages"][-1]["content"] == "[0, 1, 2, 3, 4]"


async def test_charts_come_back_as_files_with_chinese_labels(run, server, chat):
    draw = "plt.bar(['北京', 'Köln'], [1, -2]); plt.title('销量', weight='bold'); plt.tight_layout()"
    start = "import matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt"
    # A letter that no font has would be warned of.
    assert await run(f"{start}\n{draw}") == f"[Chart saved as {CHARTS}/chart-1.png]"
    themed = f"import seaborn; seaborn.set_theme(); {draw}; plt.show(); {draw}; plt.savefig('own.png')"
    assert await run(themed) == f"[Chart saved as {CHARTS}/chart-2.png]"
    plotly = "import plotly.express as px; px.bar(x=['a'], y=[1])"
    assert await run(plotly) == f"[Chart saved as {CHARTS}/chart-1.html]"
    assert (
        await run("import PIL.Image; PIL.Image.open('own.png')") == f"[Chart saved as {CHARTS}/chart-3.png]"
    )
    charts = server.user_data(chat.id) / "outputs/charts"
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in charts.glob("*.png"))
    assert '<script src="http' not in (charts / "chart-1.html").read_text()


async def test_an_installed_package_lasts_for_the_thread(run, chat, client, model):
    about = "Metadata-Version: 2.1\nName: greet\nVersion: 1\n"
    wheel = {
        "greet.py": "WORD = 'akwaaba'",
        "greet-1.dist-info/METADATA": about,
        "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greet-1.dist-info/RECORD": "",
    }
    await chat.upload(("greet-1-py3-none-any.whl", documents.archive(wheel)))
    assert "ModuleNotFoundError" in await run("import greet")
    assert "Successfully installed" in await chat.call(model, "bash", command="pip install ../uploads/*.whl")
    assert await chat.call(model, "bash", command="python -c 'import greet; print(greet.WORD)'") == "akwaaba"
    assert await run("import greet; print(greet.WORD)") == "akwaaba"
    assert "ModuleNotFoundError" in await run_in(await Chat.open(client), model, "import greet")


async def test_the_model_is_told_when_its_interpreter_has_ended(run, server):
    assert (await run("import os; os._exit(3)")).startswith("[Python ended with exit code 3: variables")
    await run("x = 1")
    server.configure(sandbox={"interpreter_idle_seconds": 0.1})
    assert await run("'x' in globals()") == f"{GONE}\nFalse"


async def test_an_interpreter_that_another_branch_has_used_is_not_trusted(run, chat, client, model):
    await run("x = 1")
    earlier = (await chat.state())["checkpoint"]
    await run("x = 2")
    script = model.script(Reply(calls=[("python", {"code": "'x' in globals()"})]), "Done.")
    await chat.say(script, checkpoint=earlier)
    assert script.requests[-1]["messages"][-1]["content"] == f"{GONE}\nFalse"


@pytest.mark.both_backends
@pytest.mark.slow
async def test_interpreters_end_when_idle_deleted_or_orphaned(own_server, model):
    server = own_server(sandbox={"interpreter_idle_seconds": 0.1}).start()
    chat = await Chat.open(client := await server.client())
    await run_in(chat, model, "x = 1")
    await eventually(lambda: not interpreters(server))
    server.configure(sandbox={})
    await run_in(doomed := await Chat.open(client), model, "x = 1")
    await client.threads.delete(doomed.id)
    await eventually(lambda: not interpreters(server))
    await run_in(chat, model, "x = 1")
    (orphan,) = interpreters(server)
    server.restart(signal.SIGKILL)
    await eventually(lambda: not orphan.is_running() or orphan.status() == "zombie")
    assert await run_in(chat, model, "'x' in globals()") == f"{GONE}\nFalse"


@pytest.mark.parametrize("limit", [{"max_idle_interpreters": 2}, {"max_idle_memory_bytes": 500 << 20}])
@pytest.mark.slow
async def test_the_user_who_takes_the_most_loses_an_interpreter_first(own_server, model, limit):
    server = own_server(sandbox=limit).start()
    light = await Chat.open(await server.client(await server.new_token()))
    first, second = [await Chat.open(await server.client()) for _ in range(2)]
    await run_in(light, model, "x = 1")
    for chat in (first, second):
        await run_in(chat, model, "x = b'x' * (250 << 20)")
    assert len(interpreters(server)) == 2
    for chat, expected in ((light, "True"), (second, "True"), (first, f"{GONE}\nFalse")):
        assert await run_in(chat, model, "'x' in globals()") == expected


async def test_work_left_in_the_background_is_still_limited(run, server):
    server.configure(sandbox={"max_memory_bytes": 200 << 20})
    before = set(interpreters(server))
    await run("import threading; x = []; threading.Timer(1, lambda: x.append(b'x' * (300 << 20))).start()")
    await eventually(lambda: set(interpreters(server)) <= before)
    assert (await run("1")).startswith(GONE)


@pytest.mark.parametrize("rule", ["bash", "b*"])
async def test_a_rule_for_bash_holds_python_back_too(server, chat, model, rule):
    server.configure(middleware={"approval": {"tools": [rule]}})
    paused = await chat.say(model.script(Reply(calls=[("python", {"code": "1"})])))
    assert paused["__interrupt__"][0]["value"]["action_requests"][0]["name"] == "python"


GUARD = {"custom": [{"use": "langchain.agents.middleware:AgentMiddleware"}]}


@pytest.mark.parametrize(
    ("config", "groups", "is_offered"),
    [
        ({"tools": [{"name": "bash"}]}, None, True),
        ({"tools": [{"name": "read_file"}]}, None, False),
        ({"tools": [{"name": "bash", "group": "ops"}]}, ["ops"], True),
        ({"tools": [{"name": "bash", "group": "ops"}]}, ["bash"], False),
        ({"tools": None}, ["file:read"], False),
        ({"tools": None, "sandbox": {"python_tool": False}}, None, False),
        ({"tools": None, "middleware": GUARD}, None, False),
        ({"tools": None, "middleware": GUARD, "sandbox": {"python_tool": True}}, None, True),
    ],
)
async def test_python_is_offered_only_where_bash_is(server, chat, model, config, groups, is_offered):
    server.configure(**config)
    script = model.script(Reply(calls=[("python", {"code": "6 * 7"})]), "Done.")
    await chat.say(script, context={"tool_groups": groups})
    assert ("python" in script.tools()) == is_offered
    assert (script.requests[-1]["messages"][-1]["content"] == "42") == is_offered
