"""From uploaded documents to a report to download, with the real converter and the real sandbox."""

import io
import subprocess
import sys

import openpyxl
from support import documents
from support.scripted_model import Reply
from support.server import TESTS, clean_environment

UPLOADS, OUTPUTS = "/mnt/user-data/uploads", "/mnt/user-data/outputs"
ANALYSIS = f"""
import matplotlib.pyplot as plt, pandas as pd
totals = pd.read_excel("{UPLOADS}/sales.xlsx").groupby("region")["amount"].sum()
totals.to_excel("{OUTPUTS}/totals.xlsx")
totals.plot.bar(); plt.savefig("{OUTPUTS}/chart.png")
print(totals.to_dict())
"""


async def test_a_report_from_a_spreadsheet_and_documents(bubblewrap, server, chat, http, model):
    files = {
        "sales.xlsx": documents.xlsx([["region", "amount"], ["North", 10], ["South", 5], ["North", 7]]),
        "brief.pdf": documents.pdf("The target is 20 per region."),
        "notes.docx": documents.word("South opened in March."),
        "deck.pptx": documents.slides("Last year was flat"),
    }
    uploaded = (await chat.upload(*files.items())).json()["files"]
    assert [file["conversion"] for file in uploaded] == ["pending"] * 4
    plan = [{"content": "Analyse", "status": "in_progress"}]
    results = [f"{OUTPUTS}/{name}" for name in ("report.md", "totals.xlsx", "chart.png")]
    script = model.script(
        Reply(calls=[("write_todos", {"todos": plan})]),
        Reply(calls=[("read_file", {"path": f"{UPLOADS}/{name}"}) for name in files]),
        Reply(
            calls=[
                ("ask_clarification", {"question": "By region or by month?"}),
                ("write_file", {"path": "analyse.py", "content": ANALYSIS}),
            ]
        ),
        text="Write me a sales report.",
    )
    answer = model.script(
        Reply(calls=[("bash", {"command": "python analyse.py", "description": "Add up the sales"})]),
        lambda body: Reply(
            calls=[("write_file", {"path": results[0], "content": body["messages"][-1]["content"]})]
        ),
        Reply(
            calls=[
                ("present_files", {"filepaths": results}),
                ("write_todos", {"todos": [plan[0] | {"status": "completed"}]}),
            ]
        ),
        "Here is the report.",
        text="By region.",
    )

    paused = await chat.say(script, context={"is_plan_mode": True})
    assert (paused["__interrupt__"][0]["value"]["question"], paused["todos"]) == (
        "By region or by month?",
        plan,
    )
    sheet, brief, notes, deck = (message["content"] for message in script.requests[2]["messages"][-4:])
    assert "| South | 5 |" in sheet
    assert ("target is 20" in brief, "opened in March" in notes, "was flat" in deck) == (True, True, True)

    events = await chat.stream(
        answer, context={"is_plan_mode": True}, stream_mode=["values", "messages-tuple", "debug"]
    )
    values = await chat.values()
    assert (values["artifacts"], values["todos"][0]["status"]) == (results, "completed")
    assert values["title"].startswith("Write me a sales report.")
    assert values["sandbox"] == {"sandbox_id": f"bubblewrap:{chat.id}"}
    assert values["thread_data"]["outputs_path"] == OUTPUTS

    report, totals, chart = [await http.get(f"/threads/{chat.id}/artifacts{path}") for path in results]
    assert report.text == "{'North': 17, 'South': 5}"
    assert list(openpyxl.load_workbook(io.BytesIO(totals.content)).active.values)[1:] == [
        ("North", 17),
        ("South", 5),
    ]
    assert (chart.headers["content-type"], chart.content[:4]) == ("image/png", b"\x89PNG")
    assert [(await http.get(file["artifact_url"].removeprefix("/api"))).content for file in uploaded] == [
        *files.values()
    ]
    assert str(server.folder) not in str([uploaded, events, values, script.requests, answer.requests])


async def run_report_example(server, folder, script, answer):
    return subprocess.run(
        [sys.executable, TESTS.parent / "examples" / "report.py", "--ask", script.text, "data.csv"],
        cwd=folder,
        env=clean_environment(SIKA_URL=server.url, SIKA_TOKEN=await server.token()),
        input=answer.text,
        capture_output=True,
        text=True,
    )


async def test_the_example_script(bubblewrap, server, model, tmp_path):
    (tmp_path / "data.csv").write_text("a\n1\n")
    report = f"{OUTPUTS}/report.md"
    script = model.script(Reply(calls=[("ask_clarification", {"question": "How long?"})]))
    answer = model.script(
        Reply(calls=[("bash", {"command": f"cp {UPLOADS}/data.csv {report}"})]),
        Reply(calls=[("present_files", {"filepaths": [report]})]),
        "All done.",
    )
    done = await run_report_example(server, tmp_path, script, answer)
    assert ("How long?" in done.stdout, "All done." in done.stdout) == (True, True), done.stderr
    assert (tmp_path / "report" / "report.md").read_text() == "a\n1\n"


async def test_the_chat_example_shows_a_question_and_does_not_echo_the_answer(server, model):
    script = model.script(Reply(calls=[("ask_clarification", {"question": "Which year?"})]))
    answer = model.script("Thanks.")
    done = subprocess.run(
        [sys.executable, TESTS.parent / "examples" / "chat.py"],
        env=clean_environment(SIKA_URL=server.url, SIKA_TOKEN=await server.token()),
        input=f"{script.text}\n{answer.text}\n",
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("Which year?\n> Thanks.\n> "), done.stderr


async def test_the_example_script_shows_every_question_and_keeps_files_of_one_name(server, model, tmp_path):
    (tmp_path / "data.csv").write_text("a\n1\n")
    made = {f"{OUTPUTS}/{region}/report.md": region for region in ("north", "south")}
    script = model.script(Reply(calls=[("ask_clarification", {"question": q}) for q in ("Who?", "When?")]))
    answer = model.script(
        Reply(calls=[("write_file", {"path": path, "content": text}) for path, text in made.items()]),
        Reply(calls=[("present_files", {"filepaths": [*made]})]),
        "All done.",
    )
    done = await run_report_example(server, tmp_path, script, answer)
    assert "Who?\nWhen?\n" in done.stdout, done.stderr
    assert sorted(file.read_text() for file in tmp_path.glob("report/*/report.md")) == ["north", "south"]
