"""How a reply's Markdown is drawn, whole and while it grows."""

import pytest
from driving import LAN_HOST, PHONE, button, exchange, feed, finish, pasted, replies, send
from playwright.sync_api import expect

MAKEFILE = 'all:\n\tcc -o "a" <b.c && echo &amp;\n\n\t\tdone'
WIDE_TABLE = f"|{' heading |' * 12}\n|{'--:|' * 12}\n|{' 1 |' * 12}\n"
DOCUMENT = f"""# Title

Some *soft* and **strong** `x < y` words,
on two lines, in a vector<int> & <kbd>more</kbd>.

1. One
\t- nested

2. Two

   ```sh
   ls
   ```
3. Three

> Quoted

```make
{MAKEFILE}
```
{WIDE_TABLE}
- [x] done

<div>
[1]: a source
</div>

---
The end.
"""


def test_each_kind_of_block_is_drawn_and_html_stays_text(visit):
    page = visit(fed=True, **PHONE)
    reply = exchange(page, "Show <b>me</b>", DOCUMENT).locator(".markdown")
    expect(page.locator(".bubble")).to_have_text("Show <b>me</b>")
    shown = {"h1": "Title", "em": "soft", "strong": "strong", "p > code": "x < y", "blockquote": "Quoted"}
    for selector, text in (shown | {"ol ul": "nested", "li pre": "ls"}).items():
        expect(reply.locator(selector)).to_have_text(text)
    expect(reply.locator("ol > li")).to_have_count(3)
    for text in ("vector<int> & <kbd>more</kbd>.", "<div>", "[1]: a source", "</div>", "☑ done"):
        expect(reply).to_contain_text(text)
    assert reply.locator(".table").evaluate("table => table.scrollWidth > table.clientWidth")
    assert page.locator("#chat-scroller").evaluate("log => log.scrollWidth === log.clientWidth")


@pytest.mark.parametrize("host", ["127.0.0.1", LAN_HOST])
def test_code_and_replies_are_copied_exactly(visit, host):
    page = visit(fed=True, host=host)
    assert page.evaluate("Boolean(navigator.clipboard)") == (host != LAN_HOST)
    reply = exchange(page, "Show me", DOCUMENT)
    for control, text in [(button(reply, "Copy code").last, MAKEFILE), (button(reply, "Copy"), DOCUMENT)]:
        page.locator("#toasts").evaluate("toasts => toasts.replaceChildren()")
        control.click()
        expect(page.locator("#toasts")).to_have_text("Copied")
        assert pasted(page) == text


GROW = """async ([text, step]) => {
    const { MarkdownView } = await import("./app/markdown/view.js");
    const [grown, whole] = [new MarkdownView(), new MarkdownView()];
    const lexer = marked.lexer;
    let parsed = 0;
    marked.lexer = (source) => ((parsed += source.length), lexer(source));
    for (let end = step; end < text.length + step; end += step) grown.show(text.slice(0, end));
    whole.show(text);
    return { grown: grown.node.innerHTML, whole: whole.node.innerHTML, parsed };
}"""


def test_a_reply_ends_the_same_however_it_is_cut_and_costs_in_proportion_to_its_length(visit):
    page = visit()
    for text, step in [(DOCUMENT, 1), (DOCUMENT, 7), (DOCUMENT.replace("\n", "\r\n"), 5), (">" * 20_000, 20_000)]:
        drawn = page.evaluate(GROW, [text, step])
        assert drawn["grown"] == drawn["whole"] != ""
    short, long = (page.evaluate(GROW, [DOCUMENT * copies, 23])["parsed"] for copies in (3, 12))
    assert long < 5 * short


def test_code_is_code_before_its_end_has_come_and_whatever_it_holds(visit):
    page = visit()
    for text in ("```\n# a\n\n# b", "1. Run:\n   ```\n   # a\n\n   # b", "Here:\n```\n# a\n---\n# b\n```"):
        drawn = page.evaluate(GROW, [text, 1])["grown"]
        assert "<code># a\n" in drawn and "# b</code>" in drawn


def test_a_selection_survives_the_growth_of_its_block(visit):
    page = visit(fed=True)
    send(page, "Go on")
    feed(page, content="```\nfirst line\nsec")
    code = replies(page).locator("code")
    expect(code).to_contain_text("sec")
    code.evaluate("code => getSelection().setBaseAndExtent(code.firstChild, 0, code.firstChild, 5)")
    feed(page, content="ond line\n```\n\nMore")
    expect(replies(page)).to_contain_text("More")
    finish(page, " words.\n\nThe end.")
    assert page.evaluate("getSelection().toString()") == "first"
