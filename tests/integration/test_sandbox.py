"""What a command can reach, and where it is stopped."""

import os
import shutil
import signal
import sys
import uuid
import venv
from pathlib import Path

import psutil
import pytest
from support.chat import Chat
from support.scripted_model import Reply
from support.server import Server, eventually

from sika.config.middleware import SandboxSettings

MIB = 1 << 20


def sleepers():
    """A sleep that can be told from all others, and a function that finds those still alive."""
    seconds = f"300.{uuid.uuid4().int % 10**9}"
    return f"sleep {seconds}", lambda: [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]
    ]


@pytest.fixture(scope="module")
def server_without_bubblewrap(tmp_path_factory, base_config):
    folder = tmp_path_factory.mktemp("host shell")
    (programs := folder / "programs").mkdir()
    for name in ("bash", "nice", "du", "sleep", "cat", "yes", "setsid", "head", "rm", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    server = Server(
        folder, base_config, environment={"PATH": str(programs), "SERVER_SECRET": "hunter2"}
    ).start()
    yield server
    server.close()


@pytest.fixture(params=["bubblewrap", "host"])
async def shell(request, backend, model):
    """Either back end, which must keep the same contract. Gives a chat, after setting limits."""
    if request.param == "bubblewrap":
        request.getfixturevalue("bubblewrap")
    server = request.getfixturevalue(
        "server" if request.param == "bubblewrap" else "server_without_bubblewrap"
    )
    chat = await Chat.open(await server.client())

    def limited(**limits):
        server.configure(sandbox={"allow_host_bash": True, **limits})
        return chat

    return limited


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("echo out; echo err >&2; exit 3", "out\nerr\n[exit code 3]"),
        ("cat; echo read nothing", "read nothing"),
        ("sleep 0.5; echo awake", "awake"),
        ("echo 好 > /mnt/user-data/outputs/a; cat ../outputs/a; pwd", "好\n/mnt/user-data/workspace"),
        ("printf 'a\\xffb'", "a\ufffdb"),
        ("echo $SERVER_SECRET$GIVEN", "given"),
    ],
)
async def test_ordinary_commands(shell, model, command, result):
    assert await shell(environment={"GIVEN": "given"}).call(model, "bash", command=command) == result


async def test_a_background_process_ends_with_its_command(shell, model):
    sleep, alive = sleepers()
    assert (
        await shell().call(model, "bash", command=f"{sleep} & (setsid {sleep} &); echo started") == "started"
    )
    await eventually(lambda: not alive(), patience=3)


async def test_a_timeout_ends_every_process(shell, model):
    sleep, alive = sleepers()
    command = f"trap '' TERM; echo so far; (setsid {sleep} &); {sleep}"
    result = await shell(bash_command_timeout=0.5).call(model, "bash", command=command)
    assert result == "Error: the command was stopped, because it ran for longer than 0.5 seconds.\nso far"
    await eventually(lambda: not alive(), patience=3)


async def test_a_cancel_ends_every_process(shell, model):
    chat, (sleep, alive) = shell(), sleepers()
    run_id = await chat.start(
        model.script(Reply(calls=[("bash", {"command": f"(setsid {sleep} &); {sleep}"})]))
    )
    await eventually(lambda: len(alive()) == 2)
    await chat.cancel(run_id)
    await eventually(lambda: not alive(), patience=3)


@pytest.mark.parametrize(
    ("limit", "command", "reason"),
    [
        ({"max_output_bytes": MIB}, "yes", "printed more than"),
        ({"max_processes": 10}, "for n in {1..20}; do sleep 30 & done; wait", "more than 10 processes"),
        (
            {"max_memory_bytes": 100 * MIB},
            "for n in 1 2 3; do python -c 'import time; a = b\"x\" * 50_000_000; time.sleep(9)' & done; wait",
            "bytes of memory",
        ),
        (
            {"max_disk_bytes": 2 * MIB},
            "for n in 1 2 3; do head -c 1M /dev/zero > $n; done; sleep 30",
            "delete some",
        ),
    ],
)
async def test_limits_hold_for_the_whole_tree(shell, model, limit, command, reason):
    chat = shell(**limit)
    result = await chat.call(model, "bash", command=command)
    assert reason in result
    assert len(result) < 12_000
    assert await chat.call(model, "bash", command="rm -f 1 2 3; echo usable") == "usable"


async def test_without_bubblewrap_bash_is_withheld_with_a_notice(server_without_bubblewrap, model):
    server_without_bubblewrap.configure()
    chat = await Chat.open(await server_without_bubblewrap.client())
    await chat.say(script := model.script())
    assert "bash" not in script.tools()
    assert "cannot run commands" in script.system()
    assert "`bash` tool is withheld: bubblewrap is not installed" in server_without_bubblewrap.log
    assert "not a valid tool" in await chat.call(model, "bash", command="true")


async def test_a_command_sees_its_own_thread_and_nothing_of_the_server(
    bubblewrap, server, chat, client, model
):
    await (await Chat.open(client)).upload(("theirs.txt", b"x"))
    await chat.upload(("mine.txt", b"x"))

    async def run(command):
        return await chat.call(model, "bash", command=command)

    assert (await run("ls /")).split() == [
        name
        for name in ["bin", "dev", "etc", "lib", "lib32", "lib64", "mnt", "opt", "proc", "sbin", "tmp", "usr"]
        if name == "mnt" or Path("/", name).exists()
    ]
    assert (await run("find /mnt /tmp -type f ! -name SKILL.md")).split() == [
        "/mnt/user-data/uploads/mine.txt",
    ]
    places = "/ /usr /etc /dev /opt/python/lib /opt/packages/0 /mnt/skills .. ../uploads /tmp . ../outputs"
    assert (await run(f"for p in {places}; do touch $p/probe 2>/dev/null && echo $p; done")).split() == [
        "/tmp",
        ".",
        "../outputs",
    ]
    assert "0000000000000000" in await run("grep CapEff /proc/self/status")
    about_itself = await run(
        "cat /proc/1/{mountinfo,cmdline,environ}; env; python -c 'import pandas; print(pandas)'"
    )
    assert "/opt/packages/0/pandas" in about_itself
    assert not any(str(path) in about_itself for path in (server.folder, sys.prefix, "sk-test-secret"))


@pytest.mark.parametrize("allowed", [False, True])
async def test_the_network_is_closed_unless_allowed(bubblewrap, server, chat, model, allowed):
    server.configure(middleware={"sandbox": {"allow_network": allowed}})
    result = await chat.call(
        model, "bash", command=f"echo > /dev/tcp/127.0.0.1/{server.port} && echo reached"
    )
    assert (result == "reached") == allowed


async def test_tmp_has_a_size(bubblewrap, server, chat, model):
    server.configure(sandbox={"max_tmp_bytes": MIB})
    assert "No space left" in await chat.call(model, "bash", command="head -c 2M /dev/zero > /tmp/big")


async def test_a_home_inside_a_mounted_folder_is_hidden_and_no_command_outlives_the_server(
    bubblewrap, tmp_path, base_config, model
):
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = (tmp_path / "env").glob("lib/python*/site-packages")
    (packages / "chosen.py").write_text("print('chosen environment')")
    (folder := packages / "deployment").mkdir()
    server = Server(folder, base_config | {"sandbox": {"python": str(tmp_path / "env/bin/python")}}).start()
    try:
        chat, (sleep, alive) = await Chat.open(await server.client()), sleepers()
        result = await chat.call(model, "bash", command="python -m chosen; find /opt/packages -type f")
        assert result.splitlines() == ["chosen environment", "/opt/packages/0/chosen.py"]
        await chat.start(model.script(Reply(calls=[("bash", {"command": sleep})])))
        await eventually(alive)
        server.stop(signal.SIGKILL)
        await eventually(lambda: not alive(), patience=3)
    finally:
        server.close()


@pytest.mark.parametrize("bwrap", ["exit 1", 'case "$1" in --args) {sleep};; esac'], ids=["host", "starting"])
async def test_a_kill_ends_a_command_that_bubblewrap_does_not_watch(own_server, model, tmp_path, bwrap):
    sleep, alive = sleepers()
    (program := tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bwrap.format(sleep=sleep)}\n")
    program.chmod(0o755)
    server = own_server(
        environment={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, sandbox={"allow_host_bash": True}
    )
    chat = await Chat.open(await server.start().client())
    await chat.start(model.script(Reply(calls=[("bash", {"command": f"{sleep} & {sleep}"})])))
    await eventually(alive)
    server.stop(signal.SIGKILL)
    await eventually(lambda: not alive(), patience=3)


def test_the_host_shell_and_the_network_are_off_by_default():
    assert (SandboxSettings().allow_host_bash, SandboxSettings().allow_network) == (False, False)
