"""`sika doctor`."""

import pytest
from support import container_engine
from support.extensions import add_skill, no_extensions_left, set_servers, stub  # noqa: F401
from support.scripted_model import Reply, in_turn
from support.server import PROJECT, run_cli

pytestmark = pytest.mark.sqlite_only


def test_a_healthy_setup_passes_while_its_server_runs(bubblewrap, server, model, tmp_path):
    model.by_model["able"] = in_turn(Reply(calls=[("get_status", {"service": "mail"})]), "OK")
    server.configure(models=[model.entry("able")])
    set_servers(server, s=stub())
    done = run_cli(tmp_path, "doctor", "--home", str(server.home), "--config", str(server.config_file))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert [line.partition(":")[0] for line in done.stdout.splitlines()[:9]] == [
        f"ok    {subject}"
        for subject in (
            "config",
            "model able",
            "database",
            "sandbox",
            "sandbox tools",
            "MCP server s",
            "documents",
            "search",
            "skills",
        )
    ]


def test_every_fault_is_named_with_its_remedy(own_server, model, tmp_path):
    model.by_model["locked"] = Reply("Bad key sk-test-secret", status=401)
    files = own_server(models=[model.entry(), model.entry("locked")], guardrails={"enabled": True})
    files.home.mkdir()
    (files.home / "checkpoints.db").write_text("Not a database.")
    set_servers(files, s=stub(env={"KEY": "$NOT_SET"}))
    add_skill(files, "public/bad", "Just text.")
    done = run_cli(
        tmp_path,
        "doctor",
        "--graphs",
        str(PROJECT / "langgraph.json"),
        PATH=str(tmp_path),
        MODEL_URL=model.url,
    )
    assert (done.returncode, "sk-test-secret" in done.stdout) == (1, False)
    for expected in (
        "warn  config: Sika does not use guardrails",
        "warn  config: `guardrails` is switched on but NOT ENFORCED",
        "ok    model scripted",
        "FAIL  model locked: Model 'locked' refused the API key. Check its `api_key`",
        "checkpoints.db: file is not a database. Check its permissions, or restore it",
        "FAIL  sandbox: bubblewrap is not installed",
        "mcpServers.s.env.KEY: the variable NOT_SET is not set",
        "skills/public/bad/SKILL.md: line 1: expected",
        "ok    graphs: echo, steps",
        "FAIL  graph broken: the graph 'broken' (./broken.py:graph) could not be loaded: ImportError",
        "warn  graphs: Sika does not use encryption",
        "6 to mend.",
    ):
        assert expected in done.stdout, done.stdout


def test_ubuntus_restriction_is_recognized(tmp_path):
    (program := tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    )
    program.chmod(0o755)
    report = run_cli(tmp_path, "doctor", PATH=f"{tmp_path}:/usr/bin:/bin").stdout
    assert f"profile bwrap {program} flags=(unconfined) {{ userns, }}" in report
    assert "sudo apparmor_parser --replace /etc/apparmor.d/bwrap" in report


def test_a_missing_image_is_named(tmp_path):
    engine = container_engine.install(tmp_path)
    settings = (
        f"backend: container, container_engine: {engine}, container_image: other, allow_host_bash: true"
    )
    (tmp_path / "config.yaml").write_text(f"sandbox: {{{settings}}}")
    report = run_cli(tmp_path, "doctor").stdout
    assert "No such image: other:latest), so the agent cannot run code" in report
    assert "build --tag other ." in report


def test_a_config_that_cannot_be_read_is_located(tmp_path):
    (tmp_path / "config.yaml").write_text("runs:\n  max_attempts: many\n")
    done = run_cli(tmp_path, "doctor")
    assert (done.returncode, "config.yaml, line 2: runs.max_attempts" in done.stdout) == (1, True)
