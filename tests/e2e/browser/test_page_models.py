"""Choosing and loading models, with and without keys."""

import pytest
from driving import ask, button, open_tab, set_up_chat
from harness import TINY_MODELS
from mock_hub import put_in_cache
from playwright.sync_api import expect


@pytest.fixture
def serve(start_server, thinker, tmp_path):
    """A server that has loaded one model, and has a/thinker on disk."""
    put_in_cache(tmp_path, "a/thinker", thinker)
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    return lambda *arguments: start_server("-m", TINY_MODELS / "qwen2", *arguments, env=env)


def state_of_thinker(page):
    return page.locator("#models li", has_text="a/thinker").locator(".tag")


def chat_with_thinker(page):
    page.locator("#chat-model").select_option("a/thinker")
    set_up_chat(page, {"Temperature": 0})
    expect(ask(page, "Is it?")).to_contain_text("Yes, it is so.")


@pytest.mark.parametrize("arguments", [[], ["--on-demand"]])
def test_a_model_on_disk_is_loaded_by_a_message_or_by_its_button(visit, serve, arguments):
    server = serve(*arguments)
    page = visit(server)
    expect(page.locator("#chat-model optgroup option")).to_have_text(["thinker"])
    chat_with_thinker(page)
    open_tab(page, "Server")
    expect(state_of_thinker(page)).to_have_text("Loaded")
    if arguments:
        button(page, "Pin a/thinker").click()
        expect(state_of_thinker(page)).to_have_text("Pinned")
    button(page, "Unload a/thinker").click()
    button(page.get_by_role("alertdialog"), "Unload").click()
    expect(state_of_thinker(page)).to_have_text("On disk")

    open_tab(page, "Chat")
    button(page, "Load").click()
    expect(page.locator("#chat-model optgroup")).to_have_count(0)
    expect(page.locator("#chat-model")).to_have_value("a/thinker")
    assert server.metric("model_loads_total", model="a/thinker") == 2


def test_keys_are_asked_for_and_each_opens_its_own_routes(visit, serve):
    page = visit(serve("--on-demand", "--api-key", "s3cret/=", "--admin-key", "root"))
    for key, reason in [("wrong", "needs an API key"), ("s3cret/=", "refused this API key")]:
        expect(page.locator("#keys-error")).to_contain_text(reason)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    chat_with_thinker(page)
    open_tab(page, "Server")
    expect(page.locator("#models-note")).to_contain_text("enter the admin key")
    expect(page.locator("#models button")).to_have_count(0)
    button(page, "Keys").click()
    page.get_by_label("Admin key").fill("root")
    page.keyboard.press("Enter")
    button(page, "Pin a/thinker").click()
    expect(state_of_thinker(page)).to_have_text("Pinned")


def test_a_server_with_no_model_says_how_to_get_one(visit, start_server, tmp_path):
    page = visit(start_server("--on-demand", env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}))
    expect(page.locator("#chat-no-model")).to_be_visible()
    expect(ask(page, "Hello").get_by_role("alert")).to_contain_text("model")
