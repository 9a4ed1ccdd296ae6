"""Asking, stopping, editing and regenerating."""

from driving import LAN_HOST, ask, button, ended, exchange, feed, finish, last_request, replies, send, set_up_chat
from playwright.sync_api import expect
from scripted_model import assistant, system, user
from spoken import FRANCE


def test_a_real_model_answers_by_keyboard_on_a_plain_http_host(visit):
    page = visit(host=LAN_HOST)
    assert page.evaluate("isSecureContext") is False
    set_up_chat(page, {"Temperature": 0, "Max tokens": 12})
    page.get_by_label("Message", exact=True).focus()
    page.keyboard.type(FRANCE)
    page.keyboard.press("Shift+Enter")
    expect(replies(page)).to_have_count(0)
    page.keyboard.press("Enter")
    expect(ended(page)).to_contain_text("Paris")


def test_reasoning_is_folded_and_a_reply_that_is_cut_says_so_and_goes_on(visit):
    page = visit()
    page.locator("#chat-model").select_option("thinker")
    set_up_chat(page, {"Temperature": 0, "Max tokens": 5})
    reply = ask(page, "Is it?")
    expect(reply.locator(".markdown")).to_have_text("Yes, it is")
    expect(reply).to_contain_text("Cut short")
    thought = reply.get_by_text("Is it <b>so</b>?")
    expect(thought).to_be_hidden()
    reply.get_by_text("Reasoning").click()
    expect(thought).to_be_visible()
    button(reply, "Continue").click()
    expect(reply.locator(".markdown")).to_have_text("Yes, it is so.")
    expect(ended(page)).not_to_contain_text("Cut short")


def test_only_the_settings_that_were_given_are_sent(visit):
    page = visit(fed=True)
    exchange(page, "One", "1")
    assert set(last_request(page)) == {"model", "messages", "stream", "stream_options", "fallback_temperature"}
    set_up_chat(page, {"System prompt": "Be brief.", "Temperature": 0, "Top-k": 40})
    exchange(page, "Two", "2")
    request = last_request(page)
    assert request["messages"] == [system("Be brief."), user("One"), assistant("1"), user("Two")]
    assert (request["temperature"], request["top_k"]) == (0, 40) and "top_p" not in request

    button(page, "New chat").click()
    exchange(page, "Three", "3")
    assert last_request(page)["messages"] == [user("Three")]
    button(page, "Settings").click()
    page.get_by_label("Seed").fill("7")
    page.get_by_label("Start new chats with these too").check()
    button(page, "Save").click()
    button(page, "New chat").click()
    exchange(page, "Four", "4")
    assert last_request(page)["seed"] == 7


def test_editing_and_regenerating_keep_the_earlier_versions(visit):
    page = visit(fed=True)
    shown = page.locator("#chat-log .bubble, #chat-log .markdown")
    exchange(page, "First", "A")
    exchange(page, "Second", "B")
    button(replies(page).last, "Regenerate").click()
    expect(finish(page, "C")).to_contain_text("2 of 2")
    assert last_request(page)["messages"] == [user("First"), assistant("A"), user("Second")]

    first = page.locator("#chat-log .user").first
    button(first, "Edit").click()
    page.get_by_label("Edited message").fill("Other")
    button(first, "Send").click()
    finish(page, "D")
    assert last_request(page)["messages"] == [user("Other")]
    expect(shown).to_have_text(["Other", "D"])

    page.reload()
    button(first, "Previous version").click()
    expect(shown).to_have_text(["First", "A", "Second", "C"])
    button(replies(page).last, "Previous version").click()
    expect(shown).to_have_text(["First", "A", "Second", "B"])
    button(replies(page).last, "Edit").click()
    page.get_by_label("Edited message").fill("Mine")
    button(page, "Save").click()
    expect(shown).to_have_text(["First", "A", "Second", "Mine"])
    expect(replies(page).last).to_contain_text("3 of 3")


def test_a_reply_that_is_stopped_or_broken_off_keeps_its_text_and_says_why(visit):
    page = visit(fed=True)
    for end, cause in [(button(page, "Stop").click, "Stopped"), (lambda: page.evaluate("hangUp()"), "was lost")]:
        send(page, "Count")
        feed(page, content="1, 2")
        expect(replies(page).last).to_contain_text("1, 2")
        end()
        expect(ended(page)).to_contain_text(cause)
        expect(replies(page).last).to_contain_text("1, 2")


def test_a_refusal_is_shown_and_the_question_can_be_sent_again(visit):
    page = visit()
    page.locator("#chat-model").select_option("thinker")
    set_up_chat(page, {"System prompt": "word " * 5000, "Temperature": 0})
    expect(ask(page, "Is it?").get_by_role("alert")).to_contain_text("context")
    set_up_chat(page, {"System prompt": ""})
    button(page, "Try again").click()
    expect(replies(page).locator(".markdown")).to_have_text(["Yes, it is so."])
