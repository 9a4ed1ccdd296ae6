"""A model's text can neither run script nor load an address."""

import re
import socket

import pytest
from driving import exchange, replies
from playwright.sync_api import expect

RUN = "window.ran=1"
HTML = [
    f"<script>{RUN}</script>",
    f'<img src="URL" onerror="{RUN}">',
    '<img src="/health?same-origin">',
    f'<svg onload="{RUN}"><image href="URL"/></svg>',
    '<style>@import "URL"; body { display: none }</style>',
    '<p style="background: url(URL)">styled</p>',
    '<link rel="prefetch" href="URL"><link rel="preconnect" href="URL">',
    '<meta http-equiv="refresh" content="0; url=URL">',
    '<base href="URL"><iframe src="URL"></iframe><object data="URL"></object><video poster="URL"></video>',
    f'<form action="URL" id="chat-form" name="getElementById"><input autofocus onfocus="{RUN}"></form>',
    f'<math><mtext><table><mglyph><style><img src=x onerror="{RUN}">',
    f'text <code><img src=x onerror="{RUN}"//></code>',
]
MARKDOWN = [
    "![picture](URL)",
    "![same origin](/health?same-origin)",
    "![inline](data:image/svg+xml,%3Csvg%3E)",
    "![by reference][r]\n\n[r]: /health?same-origin",
    f"[script](javascript:{RUN})",
    f"[hidden script](JaVa&#115;cript:{RUN})",
    f"<javascript:{RUN}>",
    "[data](data:text/html,hello)",
    "[relative](/admin/pool)",
    "[no scheme](//127.0.0.1:1/)",
    "[disguised](http://trusted@127.0.0.1:1/)",
    f'[quote](<x" onmouseover="{RUN}>)',
    f'```"><img src=x onerror={RUN}>\ncode\n```',
    "# marked",
]
HARMLESS_TAGS = {"p", "br", "h1", "a", "span", "div", "pre", "code", "button", "svg", "path"}
WATCH_POLICY = "violations = []; addEventListener('securitypolicyviolation', e => violations.push(e.blockedURI));"


@pytest.fixture
def tripwire():
    """An address on loopback to which nothing may even connect."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_hostile_text_stays_text_when_it_comes_and_after_a_reload(visit, server, tripwire):
    page = visit(fed=True, script=WATCH_POLICY)
    requests = []
    page.context.on("request", lambda request: requests.append(request.url))
    html = [text.replace("URL", tripwire) for text in HTML]
    hostile = "\n\n".join(html + [text.replace("URL", tripwire) for text in MARKDOWN])
    exchange(page, hostile, hostile)
    for _ in ("fresh", "stored"):
        reply = replies(page).locator(".markdown")
        # An address within such text becomes a link like any other, which adds its escaped form.
        for text in html:
            expect(reply).to_contain_text(text.partition(tripwire)[0])
        tags = reply.locator("*").evaluate_all("nodes => nodes.map(node => node.localName)")
        names = reply.locator("*").evaluate_all("nodes => nodes.flatMap(node => node.getAttributeNames())")
        links = reply.locator("a").evaluate_all("links => links.map(link => link.href)")
        assert set(tags) <= HARMLESS_TAGS and tags.count("svg") == tags.count("button") == 1
        assert not [name for name in names if re.match("on|id$|name$|src|style", name)]
        assert links and all(link.startswith(tripwire) for link in links)
        # With no violation, the policy had nothing left to stop.
        assert page.evaluate("[window.ran, violations]") == [None, []]
        page.reload()
        expect(page.locator("#status")).to_have_text("Ready")
    own = re.escape(server.url) + r"/(app/[\w/]+\.(js|css|svg)|ready|v1/models|admin/models|#chat/\w+)?"
    assert [url for url in requests if not re.fullmatch(own, url)] == []


def test_the_sanitiser_and_the_policy_each_hold_alone(visit, tripwire):
    page = visit()
    past_marked = """async (text) => {
        const { renderBlocks } = await import("./app/markdown/render.js");
        const nodes = renderBlocks([{ type: "html", text }]);
        document.body.append(...nodes);
        return nodes.map((node) => node.outerHTML).join("");
    }"""
    for text in HTML:
        kept = page.evaluate(past_marked, f"<p>kept</p>{text.replace('URL', tripwire)}")
        assert kept.startswith("<p>kept</p>") and set(re.findall(r"<([^/][^>]*)>", kept)) <= {"p", "code"}

    past_both = """async (url) => {
        const blocked = new Promise((resolve) => addEventListener("securitypolicyviolation", resolve));
        new Image().src = url;
        const { effectiveDirective } = await blocked;
        try {
            document.body.innerHTML = "<b>markup</b>";
        } catch (error) {
            return [effectiveDirective, error.name];
        }
    }"""
    assert page.evaluate(past_both, tripwire) == ["img-src", "TypeError"]
    assert page.evaluate("window.ran") is None


def test_a_link_shows_its_target_and_tells_it_nothing(visit, server):
    page = visit(fed=True)
    target = f"{server.url}/health?a=1&b=2"
    reply = exchange(page, "Where?", f"See [the manual]({target}) or {target}")
    expect(reply.locator(".markdown")).to_have_text(f"See the manual ({target}) or {target}")
    with page.context.expect_page() as opened:
        reply.get_by_role("link", name="the manual").click()
    opened.value.wait_for_url(target)
    assert opened.value.evaluate("[window.opener, document.referrer]") == [None, ""]
    assert server.http.get("/").headers["x-dns-prefetch-control"] == "off"
