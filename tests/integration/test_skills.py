"""Skills: found, listed, read, invoked, installed and changed."""

import shutil
import stat
import zipfile

import pytest
from support.chat import contents
from support.extensions import add_skill, no_extensions_left, skill_text, zipped  # noqa: F401
from support.scripted_model import text_of
from support.server import run_cli

from sika.extensions.skills.manifest import Manifest, parse

BUNDLED = ["data-analysis", "documents", "frontend-design", "pdfs", "research-report", "slides", "workbooks"]
TIDY = skill_text("tidy", "Tidies up.", "Sweep the floor.")


def with_mode(name, mode):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = mode << 16
    return entry


async def listed(http):
    return {skill["name"]: skill for skill in (await http.get("/skills")).json()["skills"]}


async def upload(http, data):
    return await http.post("/skills/upload", files={"files": ("a.skill", data)})


async def test_the_prompt_lists_skills_and_the_body_is_read_on_demand(server, http, chat, model):
    assert list(await listed(http)) == BUNDLED
    add_skill(server, "public/house/tidy", TIDY)
    await chat.say(script := model.script())
    assert "- tidy (/mnt/skills/public/house/tidy/SKILL.md): Tidies up." in script.system()
    assert "Sweep" not in str(script.requests)
    assert "Sweep" in await chat.call(model, "read_file", path="/mnt/skills/public/house/tidy/SKILL.md")

    await chat.say(script := model.script(), context={"skills": ["tidy"]})
    assert ["- tidy" in script.system(), "data-analysis" in script.system()] == [True, False]
    assert not (await http.put("/skills/tidy", json={"enabled": False})).json()["enabled"]
    await chat.say(script := model.script(text="/tidy"))
    assert ["- tidy" in script.system(), "Sweep" in text_of(script.requests[0]["messages"][-1])] == [
        False
    ] * 2


SCRIPT = """
import os, helper, pandas
try:
    import speedy
except ImportError:
    speedy = None
try:
    import missing_here
except ImportError:
    raise SystemExit("Install it")
connection.execute("INSTALL spatial")
"""


async def test_a_skill_that_cannot_work_says_so_and_displaces_none_that_can(
    bubblewrap, server, http, chat, model
):
    for name in ("data-analysis", "maps"):
        add_skill(server, f"public/{name}", skill_text(name, "Theirs.", "Run the script."))
        (server.folder / "skills/public" / name / "helper.py").write_text("")
        (server.folder / "skills/public" / name / "run.py").write_text(SCRIPT)
    await http.put(
        "/skills/custom/films",
        json={
            "content": "---\nname: films\ndescription: Cuts.\nrequires: {programs: [bash, no-such]}\n---\n"
        },
    )
    found, (problem,) = await listed(http), (await http.get("/skills")).json()["problems"]
    assert found["maps"]["missing"] == [
        {"kind": "module", "name": "missing_here"},
        {"kind": "network", "name": "extensions.duckdb.org"},
    ]
    assert found["films"]["missing"] == [{"kind": "program", "name": "no-such"}]
    assert [name for name in BUNDLED if found[name]["missing"]] == []
    assert problem["error"].endswith(
        "duckdb.org, which the sandbox lacks, so the bundled 'data-analysis' is used"
    )
    path = "/mnt/skills/public/data-analysis/SKILL.md"
    for text in (
        await chat.call(model, "read_file", path=path),
        await chat.call(model, "bash", command=f"cat {path}"),
    ):
        assert "Pin the question" in text
    report = run_cli(server.folder, "doctor").stdout
    assert "warn  skill maps: it needs the Python module missing_here, extensions.duckdb.org" in report

    (server.folder / "skills/public/data-analysis/run.py").write_text("urlopen(a); run('INSTALL spatial')")
    (server.folder / "skills/public/data-analysis/widget.js").write_text("await fetch('data.json')")
    for host, is_enough in (("example.org", False), ("*.duckdb.org", True)):
        server.configure(sandbox={"allowed_hosts": [host]})
        assert ((await listed(http))["data-analysis"]["description"] == "Theirs.") == is_enough


async def test_a_custom_skill_can_take_the_name_of_a_newer_bundled_one(http):
    assert (await upload(http, zipped({"SKILL.md": skill_text("slides", "Ours.")}))).status_code == 200
    assert (await listed(http))["slides"]["description"] == "Ours."
    await http.delete("/skills/custom/slides")
    assert (await listed(http))["slides"]["category"] == "public"


async def test_a_slash_invokes_a_skill_and_the_transcript_stays_as_typed(server, chat, model):
    add_skill(server, "custom/tidy", TIDY)
    await chat.say(script := model.script(text="See /tidy/x, a/tidy, /tidy.txt and /tidy-up."))
    assert "Sweep" not in str(script.requests)
    for text in ("/tidy the attic", "And the cellar?", "Again, with /tidy."):
        values = await chat.say(script := model.script(text=text))
        assert str(script.requests).count("Sweep the floor.") == 1
        assert contents(values)[-2] == script.text


async def test_the_tools_and_the_sandbox_see_one_tree(bubblewrap, server, chat, model, tmp_path):
    add_skill(server, "public/my-design", skill_text("frontend-design"))
    (server.folder / "skills/shared.txt").write_text("x")
    (tmp_path / "SKILL.md").write_text(TIDY)
    (server.folder / "skills/public/tidy").symlink_to(tmp_path)
    (server.folder / "skills/public/leak").symlink_to(server.config_file)
    folders = sorted({*BUNDLED, "my-design", "tidy"} - {"frontend-design"})
    files = [*(f"/mnt/skills/public/{name}/SKILL.md" for name in folders), "/mnt/skills/shared.txt"]
    assert (await chat.call(model, "bash", command="find /mnt/skills -type f | sort")).split() == files
    assert (await chat.call(model, "glob", pattern="*.*", path="/mnt/skills")).split() == files
    assert "# Data analysis" in await chat.call(model, "read_file", path=files[0])
    assert "not followed" in await chat.call(model, "read_file", path="/mnt/skills/public/leak")
    writes = await chat.call(model, "bash", command=f"touch /mnt/skills/public/new {' '.join(files)}")
    assert writes.count("Read-only file system") == len(folders) + 2


async def test_a_bad_skill_is_reported_and_the_others_load(server, http):
    problems = {
        "public/bare": ("Just text.", "line 1: expected `name:`"),
        "public/broken": (
            "---\nname: broken\n\tdescription: x\n---\n",
            "line 3: YAML is indented with spaces",
        ),
        "public/deep": ("---\nname: " + "[" * 15_000 + "\n---\n", "line 2: nested more than 32 levels"),
        "public/huge": (TIDY + "x" * 300_000, "larger than the limit"),
        "public/terse": ("---\nname: terse\n---\n", "description: give it as text"),
        "public/twin": (TIDY, "'tidy' is taken by /mnt/skills/custom/tidy/SKILL.md"),
        "stray": (skill_text("stray"), "inside public/ or custom/"),
    }
    for place, (content, _) in problems.items():
        add_skill(server, place, content)
    add_skill(server, "custom/tidy", TIDY)
    (server.folder / "skills/public/loop").symlink_to(server.folder / "skills")
    found = (await http.get("/skills")).json()
    assert [skill["name"] for skill in found["skills"]] == sorted([*BUNDLED, "tidy"])
    for (place, (_, error)), problem in zip(problems.items(), found["problems"], strict=True):
        assert (problem["path"], error in problem["error"]) == (f"/mnt/skills/{place}/SKILL.md", True), (
            problem
        )
    add_skill(server, "public/terse", skill_text("terse"))
    shutil.rmtree(server.folder / "skills/public/twin")
    assert list(await listed(http)) == sorted([*BUNDLED, "terse", "tidy"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "description",
    [
        "Use when: it's #1, 报告",
        "Use when:\n  it's #1, 报告",
        ">\n  Use when: it's\n  #1, 报告",
        '"Use when: it\'s #1, 报告"',
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(encoding, description):
    content = (
        f"\n--- \nname:\xa02048\ndescription: {description}\nlicense:\nmetadata:\n---\n\nOne.\n---\nTwo."
    )
    expected = Manifest("2048", "Use when: it's #1, 报告", None, "One.\n---\nTwo.")
    assert parse(content.replace("\n", "\r\n").encode(encoding)) == expected


async def test_a_skill_is_installed_edited_and_deleted(server, http, chat):
    script = with_mode("repo/tidy/bin/run.sh", stat.S_IFREG | 0o4777)
    data = zipped({"repo\\tidy\\SKILL.md": TIDY, script: "true", "__MACOSX/SKILL.md": "", "repo/README": ""})
    await chat.upload(("tidy.skill", data))
    body = {"thread_id": chat.id, "path": "/mnt/user-data/uploads/tidy.skill"}
    assert (await http.post("/skills/install", json=body)).json()["skill_name"] == "tidy"
    folder = server.folder / "skills/custom/tidy"
    assert sorted(path.name for path in folder.rglob("*")) == ["SKILL.md", "bin", "run.sh"]
    assert stat.S_IMODE((folder / "bin/run.sh").stat().st_mode) == 0o755
    assert (await upload(http, data)).status_code == 409

    async def write(name, content):
        return await http.put(f"/skills/custom/{name}", json={"content": content})

    assert (await write("tidy", "No front matter.")).status_code == 422
    assert (await write("tidy", skill_text("other"))).status_code == 422
    assert (await write("data-analysis", skill_text("data-analysis"))).status_code == 409
    assert (await http.get("/skills/custom/tidy")).json()["content"] == TIDY
    assert (await write("tidy", skill_text("tidy", "Better."))).json()["description"] == "Better."
    assert (await write("new", skill_text("new"))).json()["editable"]
    assert [skill["name"] for skill in (await http.get("/skills/custom")).json()["skills"]] == ["new", "tidy"]
    assert (await http.delete("/skills/custom/data-analysis")).status_code == 404
    assert (await http.delete("/skills/custom/tidy")).is_success
    assert [path.name for path in folder.parent.iterdir()] == ["new"]
    assert (await upload(http, data)).json()["success"]
    assert (await http.post("/skills/reload")).json()["message"] == f"Loaded {len(BUNDLED) + 2} skill(s)."


async def test_a_bad_archive_is_refused_and_leaves_nothing(server, http):
    server.configure(skills={"max_archive_bytes": 50_000, "max_unpacked_bytes": 100_000, "max_files": 5})
    good = {"SKILL.md": TIDY}
    for data, status, problem in (
        (b"not a zip", 422, "not a zip archive"),
        (b"x" * 51_000, 413, "skills.max_archive_bytes"),
        (zipped(good | {"zeros": bytes(200_000)}), 413, "skills.max_unpacked_bytes"),
        (zipped(good | dict.fromkeys("abcde", "")), 413, "skills.max_files"),
        (zipped(good | {"../out": ""}), 422, "leads out"),
        (zipped(good | {"..\\out": ""}), 422, "leads out"),
        (zipped(good | {f"{server.folder}/out": ""}), 422, "leads out"),
        (zipped(good | {with_mode("link", stat.S_IFLNK): ".."}), 422, "is a link"),
        (zipped(good | {"x" * 300: ""}), 422, "too long a path"),
        (zipped(good | {"a": "", "a/b": ""}), 422, "both a file and a folder"),
        (zipped(good | {"a/SKILL.md": TIDY}), 422, "found 2"),
        (zipped(good, zipfile.ZIP_BZIP2), 422, "Deflate"),
        (zipped({"SKILL.md": skill_text("..")}), 422, "name: use lowercase"),
        (zipped(good | {"a": "whole"}, zipfile.ZIP_STORED).replace(b"whole", b"holes"), 422, "damaged"),
    ):
        response = await upload(http, data)
        assert (response.status_code, problem in response.text) == (status, True), response.text
    assert not [*server.folder.glob("skills/custom/*"), *server.folder.rglob("out")]
