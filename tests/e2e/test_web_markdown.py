"""Markdown from a model and from a file, in Chromium against the real server."""

from playwright.async_api import expect
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, chromium, handing_over, tab  # noqa: F401

pytestmark = IN_CHROMIUM

ANSWER = r"""Roses are red,
violets are blue.<br>

| Fruit | Notes |
|---|---|
| fig | sweet<br>**soft<BR/>dark** `<br>` <i>ripe</i> |

So \[ E = mc^2 \] holds, as \[1\] and [citation:The paper](https://example.com/paper) say.

    echo $a$ \(b\)

1. A list

    has $c$ in it.

The end."""


async def test_an_answer_shows_what_the_model_meant_while_it_streams_and_after(tab, model):
    async def check():
        await expect(tab.answer).to_contain_text("The end.")
        assert await tab.answer.get_by_text("Roses").inner_text() == "Roses are red,\nviolets are blue.<br>"
        assert await tab.answer.get_by_role("cell").last.inner_text() == "sweet\nsoft\ndark <br> <i>ripe</i>"
        await expect(tab.answer.locator(".katex annotation")).to_have_text([r"\displaystyle E = mc^2", "c"])
        await expect(tab.answer).to_contain_text("holds, as [1] and The paper say.")
        await expect(tab.answer.get_by_role("link")).to_have_attribute("href", "https://example.com/paper")
        await expect(tab.answer.locator("pre")).to_have_text(r"echo $a$ \(b\)")

    reply = Reply([ANSWER, " Really."], pause_after=1)
    await tab.send(model.script(reply).text)
    await check()
    reply.resume.set()
    await tab.answered("Really.")
    await check()


async def test_a_markdown_file_joins_the_lines_of_a_paragraph(tab, model):
    files = {"notes.md": "Wrapped\nby hand.  \nBroken.\n\n| a |\n|---|\n| b<br>c |"}
    await tab.send(model.script(*handing_over(files), "Done.").text)
    await tab.answered("Done.")
    await tab.answer.get_by_role("button", name="notes.md MD").click()
    assert await tab.panel.get_by_text("Wrapped").inner_text() == "Wrapped by hand.\nBroken."
    assert await tab.panel.get_by_role("cell").inner_text() == "b\nc"
