"""What a command can reach, and where it is stopped."""

import asyncio
import os
import shutil
import signal
import sys
import uuid
import venv
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from support import container_engine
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


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return container_engine.install(tmp_path_factory.mktemp("engine"))


class Shell:
    """Runs bash commands through either tool, since `python` has to keep the same limits as `bash`."""

    def __init__(self, server, chat, model, tool, settings=None):
        self.server, self.chat, self.model, self.tool, self.settings = (
            server,
            chat,
            model,
            tool,
            settings or {},
        )

    def limited(self, **limits):
        self.server.configure(sandbox=self.settings | limits)
        return self

    def call(self, command):
        code = f"import subprocess; subprocess.run(['bash', '-c', {command!r}]);"
        return ("bash", {"command": command}) if self.tool == "bash" else ("python", {"code": code})

    async def run(self, command):
        name, arguments = self.call(command)
        return await self.chat.call(self.model, name, **arguments)

    async def start(self, command):
        return await self.chat.start(self.model.script(Reply(calls=[self.call(command)])))


@pytest.fixture(params=["bash", "python"])
def tool(request):
    return request.param


@pytest.fixture(params=["bubblewrap", "host", pytest.param("container", marks=pytest.mark.slow)])
async def shell(request, backend, model, tool):
    """Any back end, which must keep the same contract."""
    if request.param == "host":
        server, settings = request.getfixturevalue("server_without_bubblewrap"), {"allow_host_bash": True}
    else:
        request.getfixturevalue("bubblewrap")
        server, settings = request.getfixturevalue("server"), {"backend": request.param}
        settings["container_engine"] = str(request.getfixturevalue("engine"))
    return Shell(server, await Chat.open(await server.client()), model, tool, settings).limited()


@pytest.fixture
def isolated(bubblewrap, server, chat, model, tool):
    return Shell(server, chat, model, tool)


async def test_ordinary_commands(shell):
    shell.limited(environment={"GIVEN": "given"})
    status = "\n[exit code 3]" if shell.tool == "bash" else ""
    for command, result in [
        ("echo out; echo err >&2; exit 3", f"out\nerr{status}"),
        ("cat; echo read nothing", "read nothing"),
        ("sleep 0.5; echo awake", "awake"),
        ("echo 好 > /mnt/user-data/outputs/a; cat ../outputs/a; pwd", "好\n/mnt/user-data/workspace"),
        ("printf 'a\\xffb'", "a\ufffdb"),
        ("echo $SERVER_SECRET$GIVEN", "given"),
    ]:
        assert await shell.run(command) == result


async def test_a_background_process_ends_with_its_command_or_its_interpreter(shell):
    sleep, alive = sleepers()
    shell.limited(interpreter_idle_seconds=0.1)
    assert await shell.run(f"{sleep} & (setsid {sleep} &); echo started") == "started"
    await eventually(lambda: not alive(), patience=5)


@pytest.mark.slow
async def test_a_timeout_ends_every_process(shell):
    sleep, alive = sleepers()
    seconds = (
        0.5 if (shell.tool, shell.settings.get("backend")) in (("bash", None), ("bash", "bubblewrap")) else 3
    )
    command = f"trap '' TERM; echo so far; (setsid {sleep} &); {sleep}"
    error, output = (await shell.limited(bash_command_timeout=seconds).run(command)).splitlines()
    assert f"was stopped, because it ran for longer than {seconds} seconds." in error
    assert output == "so far"
    await eventually(lambda: not alive(), patience=3)


async def test_a_cancel_ends_every_process(shell):
    sleep, alive = sleepers()
    run_id = await shell.start(f"(setsid {sleep} &); {sleep}")
    await eventually(lambda: len(alive()) == 2)
    await shell.chat.cancel(run_id)
    await eventually(lambda: not alive(), patience=3)


@pytest.mark.parametrize(
    ("limit", "command", "reason"),
    [
        ({"max_output_bytes": MIB}, "yes", "printed more than"),
        (
            {"max_processes": 10},
            "sleep 0.7; for n in {1..20}; do sleep 30 & done; wait",
            "more than 10 processes",
        ),
        (
            {"max_memory_bytes": 100 * MIB},
            "for n in 1 2 3; do python -c 'import time; a = b\"x\" * 50_000_000; time.sleep(9)' & done; wait",
            "bytes of memory",
        ),
        (
            {"max_disk_bytes": 2 * MIB},
            "for n in 1 2 ~/3; do head -c 1M /dev/zero > $n; done; sleep 30",
            "delete some",
        ),
    ],
)
@pytest.mark.slow
async def test_limits_hold_for_the_whole_tree(shell, engine, limit, command, reason):
    if shell.settings.get("backend") == "container" and limit.keys() & {"max_processes", "max_memory_bytes"}:
        await shell.limited(**limit).run("true")  # These are the engine's to enforce.
        last_run = [line for line in engine.with_name("calls").read_text().splitlines() if '"run"' in line][
            -1
        ]
        assert '"--pids-limit", "80"' in last_run or f'"--memory", "{100 * MIB}"' in last_run
        return
    result = await shell.limited(**limit).run(command)
    assert reason in result
    assert len(result) < 12_000
    assert await shell.run("rm -f 1 2 ~/3; echo usable") == "usable"


async def test_without_bubblewrap_bash_is_withheld_with_a_notice(server_without_bubblewrap, model):
    server_without_bubblewrap.configure()
    chat = await Chat.open(await server_without_bubblewrap.client())
    await chat.say(script := model.script())
    assert {"bash", "python"}.isdisjoint(script.tools())
    assert "cannot run commands" in script.system()
    assert "`bash` tool is withheld: bubblewrap is not installed" in server_without_bubblewrap.log
    assert "not a valid tool" in await chat.call(model, "bash", command="true")


async def test_a_command_sees_its_own_thread_and_nothing_of_the_server(isolated, server, chat, client):
    await (await Chat.open(client)).upload(("theirs.txt", b"x"))
    await chat.upload(("mine.txt", b"x"))
    run = isolated.run
    assert (await run("ls /")).split() == [
        name
        for name in ["bin", "dev", "etc", "lib", "lib32", "lib64", "mnt", "opt", "proc", "sbin", "tmp", "usr"]
        if name == "mnt" or Path("/", name).exists()
    ]
    assert (await run("find /mnt /tmp -type f ! -name SKILL.md ! -path '*/.ipython/*'")).split() == [
        "/mnt/user-data/uploads/mine.txt",
    ]
    places = "/ /usr /etc /dev /opt/* /opt/*/* /mnt/skills .. ../uploads /tmp . ../outputs"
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
async def test_the_network_is_closed_unless_allowed(isolated, server, allowed):
    isolated.limited(allow_network=allowed)
    result = await isolated.run(f"echo > /dev/tcp/127.0.0.1/{server.port} && echo reached")
    assert (result == "reached") == allowed


@pytest.mark.slow
async def test_a_container_has_no_network_and_ends_with_a_killed_server(
    bubblewrap, own_server, model, engine, tool
):
    server = own_server(sandbox={"backend": "container", "container_engine": str(engine)}).start()
    shell, (sleep, alive) = Shell(server, await Chat.open(await server.client()), model, tool), sleepers()
    result = await shell.run(f"echo > /dev/tcp/127.0.0.1/{server.port}; touch ../uploads/a /a")
    assert (result.count("Read-only"), "refused" in result) == (2, True)
    await shell.start(sleep)
    await eventually(alive)
    server.stop(signal.SIGKILL)
    await eventually(lambda: not alive(), patience=3)


@pytest.mark.slow
async def test_only_named_hosts_are_reached(isolated, server, model):
    ours, other = f"localhost:{server.port}", f"localhost:{urlsplit(model.url).port}"

    async def get(host, *, tunnel=False):
        code = (
            f"c.set_tunnel('{host}'); c.request('GET', '/ok')"
            if tunnel
            else f"c.request('GET', 'http://{host}/ok')"
        )
        start = "import http.client, os; c = http.client.HTTPConnection(os.getenv('https_proxy')[7:])"
        return await isolated.run(
            f'python -c "{start}; {code}; r = c.getresponse(); print(r.status, r.reason)"'
        )

    isolated.limited(allowed_hosts=[ours])
    assert await get(ours) == "403 localhost has a private address, which is not in sandbox.allowed_networks"
    isolated.limited(allowed_hosts=[ours], allowed_networks=["127.0.0.1/32"])
    for tunnel in (False, True):
        assert (await get(ours, tunnel=tunnel)).splitlines()[-1] == "200 OK"
        for host in (other, f"127.0.0.1:{server.port}"):
            assert f"403 {host} is not in sandbox.allowed_hosts" in await get(host, tunnel=tunnel)
    assert "refused" in await isolated.run(f"echo > /dev/tcp/127.0.0.1/{server.port}")


async def test_tmp_has_a_size(isolated):
    assert "No space left" in await isolated.limited(max_tmp_bytes=MIB).run("head -c 2M /dev/zero > /tmp/big")


async def test_one_users_commands_leave_room_for_another(bubblewrap, server, chat, model):
    sleep, alive = sleepers()
    calls = [("bash", {"command": f"{sleep}; echo {n}"}) for n in range(24)]
    run_id = await chat.start(model.script(Reply(calls=calls)))
    await eventually(lambda: len(alive()) == 6)
    other = await Chat.open(await server.client(await server.new_token()))
    assert await asyncio.wait_for(other.call(model, "bash", command="echo hello"), 30) == "hello"
    assert len(alive()) == 6
    await chat.cancel(run_id)
    assert await chat.call(model, "bash", command="echo again") == "again"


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
        has_duckdb = await chat.call(model, "bash", command="python -c 'import duckdb'") == "(no output)"
        await chat.start(script := model.script(Reply(calls=[("bash", {"command": sleep})])))
        await eventually(alive)
        assert ("duckdb" in script.system()) == has_duckdb
        server.stop(signal.SIGKILL)
        await eventually(lambda: not alive(), patience=3)
    finally:
        server.close()


@pytest.mark.parametrize(
    "bwrap", ["exit 1", 'case "$*" in *sleep*) {sleep};; esac'], ids=["host", "starting"]
)
@pytest.mark.slow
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
