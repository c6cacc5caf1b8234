"""The web app in Chromium. A test file imports the fixtures, and takes `IN_CHROMIUM` as its mark."""

import re
import shutil
import socket
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from sika.api.web_app import BUILT
from support.scripted_model import Reply
from support.server import PASSWORD, TESTS

AXE = TESTS.parent / "web/node_modules/axe-core/axe.min.js"
OUTPUTS = "/mnt/user-data/outputs"
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 780}

# One browser serves all of a file's tests, so they share its event loop.
IN_CHROMIUM = pytest.mark.asyncio(loop_scope="module")

expect.set_options(timeout=20_000)


def handing_over(files):
    """The two replies that write the files and present them."""
    writes = [("write_file", {"path": f"{OUTPUTS}/{name}", "content": text}) for name, text in files.items()]
    paths = [f"{OUTPUTS}/{name}" for name in files]
    return Reply(calls=writes), Reply(calls=[("present_files", {"filepaths": paths})])


@pytest.fixture
def elsewhere():
    """Another origin on this machine. A connection to it waits to be accepted, so none goes unseen."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


def require_built_app():
    if not (BUILT / "index.html").exists():
        pytest.skip("the web app is not built; `make web` does that, with Node.js 20.19 or newer")


@asynccontextmanager
async def launched_chromium():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
        )


class Tab:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.account = None
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.questions = page.get_by_role("article", name="Your message")
        self.answers = page.get_by_role("article", name="Answer")
        self.answer = self.answers.last
        self.unanswered = page.get_by_role("article", name="Unsent message")
        self.dialog = page.get_by_role("dialog")
        self.panel = page.get_by_role("complementary", name="Files")

    @classmethod
    @asynccontextmanager
    async def open(cls, chromium, server, **options):
        """An error that the page does not catch fails the test."""
        options = {"viewport": WIDE, "locale": "en-US", "reduced_motion": "reduce"} | options
        async with await chromium.new_context(base_url=server.url, **options) as context:
            context.set_default_timeout(20_000)
            errors = []
            context.on("weberror", lambda thrown: errors.append(thrown.error))
            yield cls(await context.new_page(), server)
        assert not errors

    async def log_in(self, account=None):
        self.account = account or await self.server.new_user(admin=True)
        form = {"username": self.account.email, "password": PASSWORD}
        assert (await self.page.request.post("/api/v1/auth/login/local", form=form)).ok

    async def second_window(self):
        tab = Tab(await self.page.context.new_page(), self.server)
        await tab.page.goto(self.page.url)
        return tab

    @property
    def thread_id(self):
        return re.search(r"/chat/([\w-]+)", self.page.url)[1]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    async def click(self, name):
        await self.button(name).last.click()

    async def fill(self, fields):
        for label, text in fields.items():
            await self.page.get_by_label(label, exact=True).fill(text)

    async def save(self, fields, button="Save"):
        """Fill in the open dialog, and see it accepted."""
        await self.fill(fields)
        await self.dialog.get_by_role("button", name=button, exact=True).click()
        await expect(self.dialog).to_have_count(0)

    async def choose(self, about, item):
        await self.click(f"Actions for {about}")
        await self.page.get_by_role("menuitem", name=item).click()

    async def send(self, text):
        await self.box.fill(text)
        await expect(self.button("Send")).to_be_enabled()
        await self.box.press("Enter")

    async def answered(self, text):
        await expect(self.answer).to_contain_text(text)
        await expect(self.answer).to_have_attribute("aria-busy", "false")

    async def shows(self, *answers):
        """Waits until the chat is at rest, with these paragraphs as its answers."""
        await expect(self.answers.locator("p")).to_have_text(list(answers))
        await self.answered(answers[-1])

    async def edit(self, text, which=-1):
        await self.questions.nth(which).get_by_role("button", name="Edit").click()
        await self.fill({"Edit the message": text})
        await self.page.keyboard.press("Enter")

    async def attach(self, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        await self.page.locator("input[type=file]").last.set_input_files(file)

    async def sees(self, text):
        await expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    async def assert_accessible(self):
        if not await self.page.evaluate("'axe' in window"):
            if not AXE.exists():
                pytest.skip("axe-core is not installed; `make web` does that")
            await self.page.evaluate(AXE.read_text())
        found = await self.page.evaluate(
            "axe.run({iframes: false, preload: false, resultTypes: ['violations']})"
        )
        serious = [
            (rule["id"], node["html"], node["failureSummary"])
            for rule in found["violations"]
            for node in rule["nodes"]
            if rule["impact"] in ("serious", "critical")
        ]
        assert not serious, self.page.url


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def chromium():
    require_built_app()
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    async with launched_chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def tab(chromium, server):
    """A new admin, at a new chat."""
    async with Tab.open(chromium, server) as tab:
        await tab.log_in()
        await tab.page.goto("/")
        yield tab
