"""Every tab at a desk's size and a phone's, light and dark. The screenshots go to build/screenshots."""

import pytest
from driving import DESK, PHONE, button, call, exchange, feed, finish, give_file, open_tab, send
from harness import ROOT
from playwright.sync_api import expect

SCREENSHOTS = ROOT / "build" / "screenshots"
REPLY = """Use `sorted` with a **key**. It is stable, so equal words keep their order.

```python
def by_length(words):
    return sorted(words, key=len)  # the shortest come first
```

| Call | Changes the list | Returns |
|---|---|---|
| `sorted(words)` | No | A new list |
| `words.sort()` | Yes | `None` |
"""
# What sticks out of the screen, or has no name for a screen reader.
FAULTS = """() => {
    const shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
    const hasName = (node) => node.ariaLabel || node.labels.length || (node.localName === "button" && node.textContent);
    const unnamed = shown("button, input, select, textarea").filter((node) => !hasName(node));
    const wide = shown("html, .scroller, .column, dialog").filter((node) => node.scrollWidth > node.clientWidth);
    return [...unnamed, ...wide].map((node) => node.cloneNode().outerHTML);
}"""


@pytest.mark.parametrize("size", ["desk", "phone"])
def test_every_tab_fits_the_screen_and_names_its_controls(visit, size, tmp_path):
    page = visit(fed=True, **{"desk": DESK, "phone": PHONE}[size])

    def look(name):
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=SCREENSHOTS / f"{size}-{name}-{scheme}.png")
        assert page.evaluate(FAULTS) == []

    look("start")
    give_file(page, "#chat-file", "words.txt", b"pear\nfig\n")
    expect(page.locator("#chat-attachments")).to_contain_text("9 characters")
    send(page, "How do I sort these words by length in Python?")
    feed(page, reasoning_content="A key function does that.")
    finish(page, REPLY)
    look("chat")
    button(page, "Settings").click()
    look("settings")
    page.keyboard.press("Escape")
    if size == "phone":
        button(page, "Conversations").click()
        look("conversations")
        page.keyboard.press("Escape")

    open_tab(page, "Transcribe")
    page.get_by_label("Speakers").check()
    give_file(page, "#transcribe-file", "call.wav", call(tmp_path)[:-20_000])
    expect(page.locator("#transcript-warnings")).to_be_visible()
    look("transcribe")
    open_tab(page, "Talk")
    look("talk")
    open_tab(page, "Server")
    expect(page.locator("#memory-rows tr").first).to_be_visible()
    look("server")
    page.locator("#models-title").evaluate("title => title.scrollIntoView({ block: 'center' })")
    look("models")


def test_the_tab_key_reaches_every_control_of_a_chat(visit):
    page = visit(fed=True)
    exchange(page, "Hello", "```\ncode\n```")
    page.get_by_role("tab", name="Chat").focus()
    reached = set()
    for _ in range(22):
        page.keyboard.press("Tab")
        reached.add(page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent"))
    assert reached >= {"New chat", "Delete Hello", "Model", "Settings", "Edit", "Copy code", "Regenerate", "Send"}


def test_the_tabs_follow_the_arrow_keys_and_survive_a_reload(visit):
    page = visit()
    page.get_by_role("tab", name="Chat").focus()
    for key, name in [("ArrowRight", "Transcribe"), ("Home", "Chat"), ("ArrowLeft", "Server")]:
        page.keyboard.press(key)
        expect(page.get_by_role("tab", name=name)).to_be_focused()
        expect(page.get_by_role("tabpanel")).to_have_accessible_name(name)
    page.reload()
    expect(page.get_by_role("tabpanel")).to_have_accessible_name("Server")
