"""The Talk tab."""

import json
import re

from driving import LAN_HOST, open_tab
from piper_voices import GERMAN
from playwright.sync_api import expect


def say_the_question(page, turn):
    """Lets go only when words are on the page, so they were shown live. Which come first depends on load."""
    page.keyboard.down("Space")
    expect(page.locator("#talk-log .user").nth(turn)).to_contain_text(re.compile("what|capital|france", re.I))
    expect(page.locator("#talk-status")).to_have_text("Listening…")
    page.keyboard.up("Space")


def test_words_show_while_they_are_spoken_and_the_chosen_voice_replies(visit):
    page = visit(script="window.played = 0; AudioBufferSourceNode.prototype.start = () => ++window.played;")
    events = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: events.append(json.loads(frame))))
    open_tab(page, "Talk")
    page.locator("#talk-voice").select_option(GERMAN)
    page.locator("#talk-model").select_option("thinker")
    page.locator("#talk-instructions").fill("Be brief.")
    page.locator("#push").focus()
    say_the_question(page, 0)
    reply = page.locator("#talk-log .assistant")
    expect(reply).to_contain_text("it is so")
    expect(reply).to_have_attribute("aria-busy", "false")
    expect(page.locator("#talk-error")).to_be_hidden()
    assert page.evaluate("played") > 0
    (response,) = [event["response"] for event in events if event["type"] == "response.done"]
    assert (response["status"], response["audio"]["output"]["voice"]) == ("completed", GERMAN)
    assert [event["session"]["instructions"] for event in events if event["type"] == "session.updated"] == ["Be brief."]


def test_pressing_during_a_reply_interrupts_it(visit):
    # With the audio's clock stopped, the reply is still playing whenever the button is pressed.
    page = visit(script="Object.defineProperty(BaseAudioContext.prototype, 'currentTime', { get: () => 0 });")
    open_tab(page, "Talk")
    page.locator("#talk-model").select_option("thinker")
    page.locator("#push").focus()
    say_the_question(page, 0)
    expect(page.locator("#talk-log .assistant")).to_have_attribute("aria-busy", "false")
    say_the_question(page, 1)
    expect(page.locator("#talk-log .assistant")).to_contain_text(["Interrupted", "it is so"])
    expect(page.locator("#talk-error")).to_be_hidden()


def test_a_plain_http_host_says_why_it_has_no_microphone(visit):
    page = visit(host=LAN_HOST)
    open_tab(page, "Talk")
    page.locator("#push").click()
    expect(page.locator("#talk-error")).to_contain_text("only on https or localhost")
    expect(page.locator("#push")).to_have_attribute("aria-pressed", "false")
