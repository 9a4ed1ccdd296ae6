"""What a user does on the page."""

import json
from pathlib import Path

from mixes import sentence
from playwright.sync_api import expect
from recordings import ffmpeg

DESK = {"viewport": {"width": 1180, "height": 760}}
PHONE = {"viewport": {"width": 360, "height": 720}, "is_mobile": True, "has_touch": True}
# The browser finds this name on loopback, but treats it as any machine on a LAN: it is no secure context.
LAN_HOST = "board.test"
FED_REPLIES = Path(__file__).with_name("fed_replies.js")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def replies(page):
    return page.locator("#chat-log .assistant")


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    button(page, "Send").click()


def ended(page):
    """The last reply, once it has ended."""
    expect(replies(page).last).to_have_attribute("aria-busy", "false")
    return replies(page).last


def ask(page, text):
    count = replies(page).count()
    send(page, text)
    expect(replies(page)).to_have_count(count + 1)
    return ended(page)


def feed(page, finish_reason=None, **delta):
    """Gives the next piece of a reply to a page that was opened with `fed=True`."""
    page.evaluate("data => feed(data)", json.dumps({"choices": [{"delta": delta, "finish_reason": finish_reason}]}))


def finish(page, content="", reason="stop"):
    feed(page, reason, content=content)
    page.evaluate("feed('[DONE]')")
    return ended(page)


def exchange(page, question, answer):
    send(page, question)
    return finish(page, answer)


def last_request(page):
    return page.evaluate("asked.at(-1)")


def set_up_chat(page, fields):
    button(page, "Settings").click()
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(str(value))
    button(page, "Save").click()


def give_file(page, chooser, name, content, media_type="text/plain"):
    page.locator(chooser).set_input_files({"name": name, "mimeType": media_type, "buffer": content})


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_text()


def pasted(page):
    """What is on the clipboard, by pasting it as a message."""
    box = page.get_by_label("Message", exact=True)
    box.fill("")
    box.press("Control+V")
    return box.input_value()


def call(folder):
    """Two speakers who take turns, each on a channel."""
    first, second = sentence(1), sentence(4)
    (folder / "left.wav").write_bytes(first.lasting(8).wav())
    (folder / "right.wav").write_bytes((first.lasting(4) * 0 + second).lasting(8).wav())
    ffmpeg("-i", folder / "left.wav", "-i", folder / "right.wav", "-filter_complex", "amerge", folder / "call.wav")
    return (folder / "call.wav").read_bytes()
