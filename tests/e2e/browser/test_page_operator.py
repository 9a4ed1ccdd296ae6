"""The Server tab: memory to scale, the queue, the cache's hits and the pool."""

import pytest
from driving import ask, button, open_tab, set_up_chat
from playwright.sync_api import expect

MIB, GIB = 2**20, 2**30
READING = {
    'memory_bytes{kind="weights",model="a"}': 256 * MIB,
    'memory_bytes{kind="scratch",model="a"}': 32 * MIB,
    'memory_bytes{kind="weights",model="b\\"c"}': 128 * MIB,
    'kv_bytes{model="a",state="active"}': 4 * MIB,
    'kv_bytes{model="a",state="cached"}': 10 * MIB,
    "request_memory_bytes": 18 * MIB,
    "resident_bytes": 512 * MIB,
    "host_available_bytes": 7.5 * GIB,
    "requests_running": 2,
    "requests_waiting": 5,
    'prompt_tokens_total{model="a"}': 2000,
    'cached_tokens_total{model="a"}': 500,
}
PARTS_MIB = [256, 32, 4, 10, 128, 18, 64]


def shares_of(page, gauge):
    """Each part's width on the screen, over the bar's."""
    widths = page.locator(f"#{gauge} .bar, #{gauge} .bar i").evaluate_all(
        "nodes => nodes.map(node => node.getBoundingClientRect().width)"
    )
    return [width / widths[0] for width in widths[1:]]


def to_scale(parts_mib, whole):
    return pytest.approx([part * MIB / whole for part in parts_mib], abs=1e-4)


@pytest.mark.parametrize(
    ("limit", "budget", "memory_scale", "pool_scale", "words"),
    [
        (20 * GIB, 18 * GIB, 20 * GIB, 18 * GIB, "14 MiB of 18 GiB in the pool (under 1%)"),
        (GIB, 28 * MIB, GIB, 28 * MIB, "14 MiB of 28 MiB in the pool (50%)"),
        (GIB, 2 * MIB, GIB, 14 * MIB, "14 MiB of 2 MiB in the pool (700%)"),
        ("+Inf", "+Inf", 8 * GIB, 8 * GIB, "14 MiB of 8 GiB available, with no cap (under 1%)"),
    ],
)
def test_memory_is_drawn_to_scale(visit, limit, budget, memory_scale, pool_scale, words):
    page = visit()
    reading = READING | {"memory_limit_bytes": limit, "kv_budget_bytes": budget}
    body = "".join(f"quire_{series} {value}\n" for series, value in reading.items())
    page.route("**/metrics", lambda route: route.fulfill(body=body))
    open_tab(page, "Server")
    expect(page.locator("#pool-gauge")).to_have_text(words)
    assert shares_of(page, "pool-gauge") == to_scale([4, 10], pool_scale)
    assert shares_of(page, "memory-gauge") == to_scale(PARTS_MIB, memory_scale)
    expect(page.locator("#memory-rows th")).to_contain_text(["a", 'b"c', "Requests", "The program"])
    expect(page.locator("#memory-rows .total")).to_have_text(["302 MiB", "128 MiB", "18 MiB", "64 MiB"])
    expect(page.locator("#running, #waiting, #hits")).to_have_text(["2", "5", "25%"])
    assert page.locator("#pool-note").is_visible() == (budget == 2 * MIB)


def test_a_real_server_is_drawn_and_its_pool_resized(visit, start_server, thinker):
    server = start_server("-m", thinker, "--memory-limit", "256MiB")
    page = visit(server)
    set_up_chat(page, {"Temperature": 0})
    for question in ("A question that is long enough to fill a block or two of the cache.", "Another"):
        ask(page, question)
    open_tab(page, "Server")
    cached, prompt = (int(server.metric(f"{name}_tokens_total")) for name in ("cached", "prompt"))
    expect(page.locator("#hits-note")).to_have_text(f"{cached} of {prompt} prompt tokens")
    expect(page.locator("#memory-gauge")).to_contain_text("of 256 MiB allowed")
    assert cached > 0 and server.metric("host_available_bytes") > 0

    for size, where, shown in [("lots", "#pool-error", "lots"), ("1MiB", "#pool-gauge", "of 1 MiB in the pool")]:
        page.get_by_label("Pool size").fill(size)
        button(page, "Resize").click()
        expect(page.locator(where)).to_contain_text(shown)
    assert server.metric("kv_budget_bytes") == MIB
    assert shares_of(page, "pool-gauge") == to_scale([server.metric("kv_bytes") / MIB], MIB)

    server.terminate()
    expect(page.locator("#server-error")).to_contain_text("not current")
