"""Conversations in the browser's storage."""

import json

from driving import button, downloaded, exchange, feed, finish, replies, send
from playwright.sync_api import expect

FILL_STORAGE = """() => {
    for (let size = 1 << 22, key = 0; size >= 1; ) {
        try {
            localStorage.setItem(`filler ${key++}`, "x".repeat(size));
        } catch {
            size >>= 1;
        }
    }
}"""
REFUSE_STORAGE = """for (const name of ["localStorage", "sessionStorage"]) {
    Object.defineProperty(window, name, { get() { throw new DOMException("denied", "SecurityError"); } });
}"""


def titles(page):
    return page.locator("#conversations .title")


def delete(page, title, answer="Delete"):
    titles(page).filter(has_text=title).hover()
    button(page, f"Delete {title}").click()
    button(page.get_by_role("alertdialog"), answer).click()


def test_a_reload_keeps_the_list_a_half_written_reply_and_the_draft(visit):
    page = visit(fed=True)
    exchange(page, "Older", "Done")
    button(page, "New chat").click()
    send(page, "Newer")
    feed(page, content="Half a")
    expect(replies(page)).to_contain_text("Half a")
    page.get_by_label("Message", exact=True).fill("A draft")
    page.reload()
    expect(titles(page)).to_have_text(["Newer", "Older"])
    expect(replies(page).locator(".markdown")).to_have_text("Half a")
    expect(replies(page)).to_contain_text("unfinished")
    expect(page.get_by_label("Message", exact=True)).to_have_value("A draft")


def test_a_reply_goes_on_behind_another_conversation(visit):
    page = visit(fed=True)
    send(page, "Slow")
    button(page, "New chat").click()
    feed(page, content="Written meanwhile")
    expect(replies(page)).to_have_count(0)
    button(page, "Slow").click()
    expect(finish(page, ".").locator(".markdown")).to_have_text("Written meanwhile.")


def test_search_export_and_delete(visit):
    page = visit(fed=True)
    exchange(page, "Apples", "They are **red**.")
    button(page, "New chat").click()
    exchange(page, "Pears", "Green.")
    page.get_by_role("searchbox").press_sequentially("RED")
    expect(titles(page)).to_have_text(["Apples"])
    titles(page).hover()
    model = page.locator("#chat-model").input_value()
    expected = f"# Apples\n\n## You\n\nApples\n\n## {model}\n\nThey are **red**.\n"
    assert downloaded(page, button(page, "Export Apples")) == expected
    everything = json.loads(downloaded(page, button(page, "Export all as JSON")))
    assert everything["format"] == 1
    assert [one["messages"][1]["content"] for one in everything["conversations"]] == ["Green.", "They are **red**."]

    page.get_by_role("searchbox").fill("")
    delete(page, "Apples", "Cancel")
    delete(page, "Pears")
    expect(replies(page)).to_have_count(0)
    page.reload()
    expect(titles(page)).to_have_text(["Apples"])


def test_two_tabs_see_each_other_and_neither_overwrites_the_other(visit):
    one = visit(fed=True)
    exchange(one, "Shared", "A")
    other = visit(beside=one)
    exchange(other, "More", "B")
    expect(replies(one).locator(".markdown")).to_have_text(["A", "B"])

    # As if it had been frozen in the background, this tab now misses what the other does.
    one.context.add_init_script("addEventListener('storage', (event) => event.stopImmediatePropagation());")
    one.reload()
    expect(one.locator("#status")).to_have_text("Ready")
    exchange(other, "From the other", "C")
    exchange(one, "From the one", "D")
    expect(one.locator("#toasts")).to_contain_text("kept as a copy")
    expect(titles(other)).to_have_text(["Shared (copy)", "Shared"])
    expect(replies(other).locator(".markdown")).to_have_text(["A", "B", "C"])
    button(other, "Shared (copy)").click()
    expect(replies(other).locator(".markdown")).to_have_text(["A", "B", "D"])


def test_a_full_storage_says_so_and_saves_once_there_is_room(visit):
    page = visit(fed=True)
    exchange(page, "Large", "word " * 500)
    page.evaluate(FILL_STORAGE)
    button(page, "New chat").click()
    exchange(page, "Small", "Kept")
    expect(page.locator("#storage-failure")).to_contain_text("storage is full")
    assert "Kept" in downloaded(page, button(page, "Export"))
    delete(page, "Large")
    expect(page.locator("#storage-failure")).to_be_hidden()
    page.reload()
    expect(replies(page)).to_contain_text("Kept")


def test_without_storage_the_chat_works_and_warns_before_it_is_lost(visit):
    page = visit(fed=True, script=REFUSE_STORAGE)
    expect(exchange(page, "Hello", "Hi")).to_contain_text("Hi")
    expect(page.locator("#storage-failure")).to_contain_text("refuses storage")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.accept()


def test_what_a_later_version_stored_is_left_alone(visit):
    page = visit(fed=True)
    foreign = {"quire.conversation.later": '{"format": 2}', "quire.conversation.damaged": "{"}
    page.evaluate("entries => Object.assign(localStorage, entries)", foreign)
    page.reload()
    expect(page.locator("#status")).to_have_text("Ready")
    exchange(page, "Hello", "Hi")
    expect(page.locator("#conversations-note")).to_contain_text("2 stored conversations cannot be read")
    assert page.evaluate("({ ...localStorage })").items() >= foreign.items()


def test_a_reply_that_is_awaited_is_not_lost_to_another_tab(visit):
    one = visit(fed=True)
    send(one, "Shared")
    other = visit(beside=one)
    button(other, "Try again").click()
    finish(one, "A")
    finish(other, "B")
    expect(titles(one)).to_have_count(2)
    expect(replies(one).locator(".markdown")).to_have_text(["A"])
    expect(replies(other).locator(".markdown")).to_have_text(["B"])


def test_an_edit_waits_while_another_conversation_is_shown(visit):
    page = visit(fed=True)
    exchange(page, "First", "A")
    button(replies(page), "Edit").click()
    page.get_by_label("Edited message").fill("Half an edit")
    button(page, "New chat").click()
    button(page, "First").click()
    button(replies(page), "Edit").click()
    expect(page.get_by_label("Edited message")).to_have_value("Half an edit")
