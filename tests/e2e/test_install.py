"""Sika as someone else installs it: in a new environment, outside the checkout, with no extras.

These build the web app and download packages, so they take minutes. Run them with `make test-install`.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from langgraph_sdk import get_client
from support import documents
from support.chat import Chat, streamed_text
from support.scripted_model import Reply
from support.server import PASSWORD, TESTS, Server, clean_environment

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]

ROOT = TESTS.parent
UV = shutil.which("uv")
# Python ignores an empty PYTHONPATH. Many servers set NODE_ENV, with which npm leaves out build tools.
OUTSIDE = {"PYTHONPATH": "", "VIRTUAL_ENV": "", "NODE_ENV": "production"}
PRIVATE = (".env", "config.yaml", ".sika/secret.key", "web/node_modules/left-pad/index.js")

IMPORT_ALL = """
import importlib, importlib.util, pkgutil, sika

assert not importlib.util.find_spec("pytest") and not importlib.util.find_spec("support")
print(sika.__file__)
for module in pkgutil.walk_packages(sika.__path__, "sika."):
    if module.name not in ("sika.__main__", "sika.storage.migrations.env"):  # importing runs them
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            print(error.name)
"""
OF_EXTRAS = {
    *("lark_oapi", "slack_sdk", "telegram", "opentelemetry.exporter"),
    *("langgraph.checkpoint.postgres", "procrastinate", "psycopg", "redis", "safetensors"),
}


def run(*command, cwd, stdin=""):
    result = subprocess.run(
        command, cwd=cwd, env=clean_environment(**OUTSIDE), input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def new_environment(folder, *requirements):
    """With uv if it is there, otherwise with venv and pip. Returns the folder of its programs."""
    python = folder / "bin" / "python"
    if UV:
        run(UV, "venv", "--python", sys.executable, folder, cwd=folder.parent)
        install = [UV, "pip", "install", "--python", python]
    else:
        run(sys.executable, "-m", "venv", folder, cwd=folder.parent)
        install = [python, "-m", "pip", "install", "--no-compile"]
    run(*install, "--constraint", ROOT / "constraints.txt", *requirements, cwd=folder.parent)
    return python.parent


def as_wheel(source):
    """Either tool makes the sdist first, and then the wheel from that."""
    for name in PRIVATE:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("private")
    dist = source.with_name("dist")
    if UV:
        run(UV, "build", "--out-dir", dist, cwd=source)
    else:
        builder = new_environment(source.with_name("builder"), "build")
        run(builder / "python", "-m", "build", "--outdir", dist, cwd=source)
    (sdist,), (wheel,) = dist.glob("*.tar.gz"), dist.glob("*.whl")
    with tarfile.open(sdist) as tar:
        assert not {name.partition("/")[2] for name in tar.getnames()} & {*PRIVATE}
    return wheel


def as_git_url(source):
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=[as_wheel, as_git_url])
def installed(request, tmp_path_factory):
    """The environment's programs. It is made from the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("install")
    (source := folder / "source").mkdir()
    author = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    run("git", "init", cwd=source)
    run("git", "--git-dir", source / ".git", "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run("git", *author, "commit", "--no-verify", "--message", "Copy the checkout", cwd=source)
    run("git", "reset", "--hard", cwd=source)
    programs = new_environment(folder / "environment", request.param(source))
    shutil.rmtree(source)
    yield programs
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def served(installed, model, tmp_path_factory):
    environment = OUTSIDE | {"PATH": os.defpath}
    server = Server(tmp_path_factory.mktemp("served"), {"models": [model.entry()]}, environment=environment)
    server.command = [installed / "sika", *server.arguments]
    yield server.start(patience=180)
    server.close()


@pytest.fixture
async def chat(installed, served, request):
    """Through the official client as it comes, for a user whom the installed command added."""
    sika, email = installed / "sika", f"{request.function.__name__[:60]}@example.com"
    run(sika, "user", "add", email, "--password-stdin", cwd=served.folder, stdin=PASSWORD)
    token = run(sika, "token", "create", email, cwd=served.folder).strip()
    async with get_client(url=f"{served.url}/api/langgraph", api_key=token) as client:
        yield await Chat.open(client)


def test_every_module_finds_its_imports_unless_they_are_an_extra(installed, tmp_path):
    location, *missing = run(installed / "python", "-c", IMPORT_ALL, cwd=tmp_path).splitlines()
    assert Path(location).is_relative_to(installed.parent)
    assert {*missing} <= OF_EXTRAS


async def test_the_web_app_is_served(served):
    async with served.browser() as browser:
        page = (await browser.get(served.url)).raise_for_status().text
        assets = re.findall(r'(?:src|href)="(/assets/[^"]+)"', page)
        assert {".js", ".css"} <= {Path(asset).suffix for asset in assets}
        for asset in assets:
            response = (await browser.get(served.url + asset)).raise_for_status()
            if asset.endswith(".js"):
                assert ("javascript" in response.headers["content-type"], bool(response.text)) == (True, True)
        assert (await browser.get(f"{served.url}/docs")).is_success


async def test_a_run_reads_an_uploaded_document_and_a_bundled_skill(chat, model):
    (file,) = (await chat.upload(("note.docx", documents.word("The tide is at six.")), wait=True)).json()[
        "files"
    ]
    assert (file["conversion"], file["conversion_error"]) == ("done", None)
    paths = (file["path"], "/mnt/skills/public/data-analysis/SKILL.md")
    script = model.script(Reply(calls=[("read_file", {"path": path}) for path in paths]), "At six.")

    assert streamed_text(await chat.stream(script)) == "At six."
    _, _, document, skill, _ = await chat.contents()
    assert (document, "name: data-analysis" in skill) == ("The tide is at six.", True)
    assert [run["status"] for run in await chat.client.runs.list(chat.id)] == ["success"]


async def test_the_sandbox_has_its_libraries(bubblewrap, chat, model):
    command = "python -c 'import matplotlib, openpyxl, pandas; print(pandas.Series([1, 2]).sum())'"
    assert await chat.call(model, "bash", command=command) == "3"


def test_without_the_web_app_the_server_says_so(installed, tmp_path):
    """An install without Node.js leaves this folder out."""
    (built,) = installed.parent.glob("lib/*/site-packages/sika/static")
    built.rename(aside := built.with_name("aside"))
    server = Server(tmp_path, {}, environment=OUTSIDE)
    server.command = [installed / "sika", *server.arguments]
    try:
        assert "The web app is missing, because Node.js" in server.start(patience=180).log
    finally:
        server.close()
        aside.rename(built)
