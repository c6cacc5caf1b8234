"""What the agent made, as the web app shows it."""

import asyncio
import re
import socket
from zipfile import ZipFile

import pytest
from playwright.async_api import expect
from support import documents
from support.extensions import add_skill, no_extensions_left  # noqa: F401
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, OUTPUTS, chromium, elsewhere, handing_over, tab  # noqa: F401

pytestmark = IN_CHROMIUM


def square(size):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{size}" height="{size}"/>'


async def show(tab, name):
    """Presses a file's card, and not the step that wrote the file."""
    await tab.answers.get_by_role("button", name=re.compile(f"^{re.escape(name)}")).last.click()


async def has_width(picture, width):
    await expect(picture).to_have_js_property("naturalWidth", width)


async def test_a_page_runs_with_its_own_files_and_follows_them(tab, model):
    files = {
        "site/index.html": (
            '<link rel="stylesheet" href="style.css"><script type="module" src="app.js"></script>'
            '<h1>销量</h1><button>Add</button><img alt="near" src="../a.svg">'
            f'<img alt="far" src="{OUTPUTS}/a.svg">'
            '<iframe src="inner.html"></iframe><a href="/elsewhere">Source</a>'
        ),
        "site/inner.html": "<p>Inner</p>",
        "site/style.css": "h1 {color: rgb(1, 2, 3)}",
        "site/app.js": "const {n} = await (await fetch('data.json')).json();"
        "const b = document.querySelector('button');"
        "b.textContent = 'Ready'; b.onclick = () => b.textContent = n",
        "site/data.json": '{"n": 42}',
        "a.svg": square(10),
    }
    await tab.send(model.script(*handing_over(files), "Made.").text)
    await tab.answered("Made.")
    await show(tab, "index.html")
    page = tab.panel.frame_locator("iframe")
    await expect(page.get_by_role("heading", name="销量")).to_have_css("color", "rgb(1, 2, 3)")
    await page.get_by_role("link", name="Source").click()
    await page.get_by_role("button", name="Ready").click()
    await expect(page.frame_locator("iframe").get_by_text("Inner")).to_be_visible()
    await has_width(page.get_by_alt_text("far"), 10)

    await tab.send(model.script(Reply(calls=[("ls", {})]), "Nothing changed.").text)
    await tab.answered("Nothing changed.")
    await expect(page.get_by_role("button")).to_have_text("42")
    await tab.send(model.script(*handing_over({"a.svg": square(20)}), "Redrawn.").text)
    await has_width(page.get_by_alt_text("near"), 20)

    await tab.click("All files")
    await tab.assert_accessible()
    async with tab.page.expect_download() as download:
        await tab.panel.get_by_role("link", name="Download site as an archive").click()
    assert (await download.value).suggested_filename == "site.zip"
    with ZipFile(await (await download.value).path()) as archive:
        assert {n: archive.read(n).decode() for n in archive.namelist()} | {"a.svg": square(10)} == files


PROBE = """
<h1>Page</h1><link rel="preconnect" href="OTHER"><link rel="stylesheet" href="OTHER"><img src="OTHER">
<link rel="prefetch" href="OTHER"><iframe src="OTHER"></iframe><iframe src="/api/models"></iframe>
<video poster="OTHER"></video><object data="OTHER"></object><style>h1 {background: url(OTHER)}</style>
<form action="OTHER"></form>
<script type="module">
const attempts = {
  cookie: () => document.cookie,
  parent: () => parent.document.cookie,
  storage: () => localStorage.length,
  api: () => fetch("/api/models", {credentials: "include", mode: "no-cors"}),
  climb: () => fetch("../../../../../api/models", {mode: "no-cors"}),
  upload: async () => { if (!(await fetch("../uploads/private.txt")).ok) throw 0 },
  other: () => fetch("OTHER", {mode: "no-cors"}),
  module: () => import("OTHER"),
  socket: () => new Promise((onopen, onerror) => Object.assign(new WebSocket("OTHER"), {onopen, onerror})),
  popup: () => open("OTHER").closed,
  top: () => { top.location = "OTHER" },
};
const worked = [];
for (const [name, attempt] of Object.entries(attempts)) {
  try { await attempt(); worked.push(name) } catch {}
}
try {
  navigator.sendBeacon("OTHER");
  const peer = new RTCPeerConnection({iceServers: [{urls: "stun:127.0.0.1:UDP_PORT"}]});
  peer.createDataChannel("leak");
  await peer.setLocalDescription();
} catch {}
document.body.append(`Worked: [${worked}]`);
</script>
"""


async def test_a_page_reaches_neither_the_api_nor_a_cookie_nor_another_server(tab, model, elsewhere):
    other = f"http://127.0.0.1:{elsewhere.getsockname()[1]}/leak"
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        datagrams.setblocking(False)
        probe = PROBE.replace("OTHER", other).replace("UDP_PORT", str(datagrams.getsockname()[1]))
        leaving = {
            "script.html": f"<script>location = '{other}'</script>",
            "refresh.html": f'<meta http-equiv="refresh" content="0;{other}">',
            "form.html": f'<form action="{other}"></form><script>document.forms[0].submit()</script>',
            "home.html": "<script>location = '/api/from-the-page'</script>",
        }
        await tab.attach("private.txt", b"Private.")
        await tab.send(model.script(*handing_over({"probe.html": probe, **leaving}), "Made.").text)
        await tab.answered("Made.")
        answered = []
        tab.page.on("response", lambda response: answered.append((response.frame.parent_frame, response.url)))
        await show(tab, "probe.html")
        await expect(tab.panel.frame_locator("iframe").locator("body")).to_contain_text("Worked: []")
        address = await tab.panel.locator("iframe").get_attribute("src")
        await asyncio.sleep(1)  # Nothing tells of a request that is not made.
        for name in leaving:
            async with tab.page.expect_response(f"**/previews/*{OUTPUTS}/{name}"):
                await show(tab, name)
            await asyncio.sleep(0.5)
        assert [url for parent, url in answered if parent and "/previews/" not in url] == []
        assert "from-the-page" not in tab.server.log
        for receive in (elsewhere.accept, lambda: datagrams.recv(1)):
            with pytest.raises(BlockingIOError):
                receive()
    assert (await tab.page.goto(address)).status == 422


async def test_an_open_file_shows_all_of_its_new_text(tab, model):
    await tab.send(model.script(*handing_over({"total.txt": "Total is 100."}), "Made.").text)
    await show(tab, "total.txt")
    await expect(tab.panel).to_contain_text("Total is 100.")
    longer = "Total is 100250 after corrections."
    await tab.send(model.script(*handing_over({"total.txt": longer}), "Corrected.").text)
    await expect(tab.panel).to_contain_text(longer)


async def test_each_message_keeps_its_picture_and_a_report_shows_the_newest(tab, model):
    files = {"my chart.svg": square(10), "report.md": "![In the report](my%20chart.svg)"}
    await tab.send(model.script(*handing_over(files), "![First](<my chart.svg>) Made.").text)
    await tab.answered("Made.")
    await show(tab, "report.md")
    await has_width(tab.page.get_by_alt_text("In the report"), 10)
    again = f"![Second](sandbox:{OUTPUTS}/my%20chart.svg) Redrawn."
    await tab.send(model.script(*handing_over({"my chart.svg": square(20)}), again).text)
    await tab.answered("Redrawn.")
    await has_width(tab.page.get_by_alt_text("In the report"), 20)
    for _ in range(2):
        await has_width(tab.page.get_by_alt_text("First"), 10)
        await has_width(tab.page.get_by_alt_text("Second"), 20)
        await tab.page.reload()


async def test_a_file_that_a_sub_agent_presents_gets_a_card(tab, model):
    helper = model.script(*handing_over({"part.md": "# Part"}), "Done.")
    await tab.send(model.script(Reply(calls=[("task", {"prompt": helper.text})]), "All done.").text)
    await tab.answered("All done.")
    await tab.page.reload()
    await show(tab, "part.md MD")
    await expect(tab.panel.get_by_role("heading", name="Part", exact=True)).to_be_visible()


async def test_a_diagram_is_drawn_and_a_faulty_one_stays_as_its_source(tab, model):
    text = "```mermaid\nflowchart LR\n订单 --> B[R&D<br>two]\n```\n\n```mermaid\nno such kind\n```\n\nDrawn."
    await tab.send(model.script(text).text)
    await tab.answered("Drawn.")
    assert (
        await tab.answer.get_by_role("img", name="Diagram").evaluate("i => i.decode().then(() => i.width)")
        > 99
    )
    await expect(tab.answer.locator("pre")).to_have_text("no such kind")


@pytest.mark.parametrize("has_office", [False, True])
async def test_office_files_show_as_sheets_text_and_pages(request, tab, model, has_office):
    if has_office:
        request.getfixturevalue("bubblewrap"), request.getfixturevalue("libreoffice")
    tab.server.configure(sandbox=has_office)
    await tab.attach(
        "sums.xlsx", documents.xlsx([["a", 2], ["b", 3], ["all", "=SUM(C2:C3)"]], first_row=2, first_column=2)
    )
    await tab.attach("deck.pptx", documents.slides("The plan"))
    await tab.attach("cut.docx", documents.word("Text")[:2000])
    await tab.send(model.script("Seen.").text)
    await tab.answered("Seen.")

    await tab.questions.get_by_role("button", name="sums.xlsx").click()
    total = tab.panel.get_by_role("row", name="4 all").get_by_role("cell")
    await expect(total).to_have_text(["", "all", "5" if has_office else "=SUM(C2:C3)"])
    await tab.assert_accessible()
    await tab.questions.get_by_role("button", name="deck.pptx").click()
    if has_office:
        page = tab.panel.get_by_alt_text("Page 1")
        await page.evaluate("image => image.decode()")
        await tab.panel.get_by_role("radio", name="Text").check()
    await expect(tab.panel.get_by_role("heading", name="The plan")).to_be_visible()
    await tab.questions.get_by_role("button", name="cut.docx").click()
    await expect(tab.panel.get_by_role("alert")).to_contain_text("damaged")


async def test_the_skills_page_says_what_a_skill_lacks(tab):
    add_skill(
        tab.server, "public/films", "---\nname: films\ndescription: Cuts.\nrequires: {network: true}\n---\n"
    )
    await tab.page.goto("/settings/skills")
    await tab.sees("The sandbox lacks what it needs: the network")
