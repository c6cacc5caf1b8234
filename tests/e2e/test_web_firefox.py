"""The web app's main paths again, in a stock Firefox, which Playwright drives by WebDriver BiDi."""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright
from support.web import IN_CHROMIUM, Tab, require_built_app
from test_web_branches import (  # noqa: F401
    test_editing_and_regenerating_make_branches,
    test_two_windows_follow_each_other,
)
from test_web_chat import (  # noqa: F401
    test_a_clarification_is_answered_by_a_click_or_by_typing,
    test_a_reload_mid_answer_loses_and_doubles_nothing,
    test_calls_are_allowed_changed_and_rejected,
    test_from_an_upload_to_an_artifact,
    test_stop_keeps_what_was_said,
)
from test_web_sending import (  # noqa: F401
    test_an_edit_outlasts_escape_a_reload_and_a_refusal,
    test_messages_typed_during_a_run_queue_and_can_be_taken_back,
)
from test_web_steps import test_a_command_that_is_allowed_and_then_stopped_is_not_asked_about_again  # noqa: F401

pytestmark = IN_CHROMIUM

# Playwright's own way to fill a field here assigns to its value, which React does not take for typing.
TYPING = """Object.defineProperty(window, "__pw_bidiInsertText", {
  get: () => (text) => void document.execCommand("insertText", false, text),
  set() {},
})"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def firefox():
    require_built_app()
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("firefox is not installed")
    async with async_playwright() as playwright:
        yield await playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=program,
            firefox_user_prefs={"network.dns.disabled": True, "ui.prefersReducedMotion": 1},
        )


@pytest_asyncio.fixture(loop_scope="module")
async def tab(firefox, server):
    async with Tab.open(firefox, server) as tab:
        await tab.page.context.add_init_script(TYPING)
        await tab.log_in()
        await tab.page.goto("/")
        yield tab
