"""Headless Chromium, and the server that most of its tests share."""

import shutil

import pytest
from driving import DESK, FED_REPLIES, LAN_HOST
from harness import SMOLLM2, WHISPER_TINY, naming
from piper_voices import GERMAN_FILE
from playwright.sync_api import expect, sync_playwright
from scripted_model import TURNS, reciting
from spoken import FRANCE, synthesised

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Its microphone asks one question each time it is opened. It can resolve no name but those of loopback."""
    question = tmp_path_factory.mktemp("microphone") / "question.wav"
    question.write_bytes(synthesised(FRANCE, 48000, "wav"))
    arguments = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={question}%noloop",
        f"--host-resolver-rules=MAP {LAN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture(scope="session")
def thinker(tmp_path_factory):
    """A model that reasons, and then says "Yes, it is so." in three tokens."""
    template = TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}{# <think> #}"
    script = ["<think>", "Is it <b>so</b>?", "</think>", "**Yes**,", " it is", " so."]
    return reciting(tmp_path_factory.mktemp("models") / "thinker", template, script)


@pytest.fixture
def server(shared_server, thinker):
    return shared_server(*naming([SMOLLM2, WHISPER_TINY, thinker, GERMAN_FILE]), "--allow-host", LAN_HOST)


@pytest.fixture
def visit(browser, server):
    """visit(**options): the page, in a browser profile of its own. A script error fails the test.

    `fed` puts fed_replies.js in place of the chat route, `script` runs before the page's own, `beside` is a page whose
    profile to share, and other options go to the profile.
    """
    faults, profiles = [], []

    def open_page(at=server, host="127.0.0.1", fed=False, script="", beside=None, ready=True, **options):
        if not beside:
            profiles.append(browser.new_context(**DESK | {"permissions": ["microphone"]} | options))
            profiles[-1].add_init_script(script + (FED_REPLIES.read_text() if fed else ""))
        page = (beside.context if beside else profiles[-1]).new_page()
        page.on("pageerror", lambda error: faults.append(error.stack or error))
        page.goto(beside.url if beside else f"http://{host}:{at.port}/")
        if ready:
            expect(page.locator("#status")).to_have_text("Ready")
        return page

    yield open_page
    for profile in profiles:
        profile.close()
    assert faults == []
