"""Text files and recordings in a chat."""

import codecs
import gzip

from driving import button, exchange, give_file, last_request
from playwright.sync_api import expect
from recordings import SENTENCE, SENTENCES

TEXT = "Grüße, 世界\n```\n\tend\n"
SAVED = {
    "plain.txt": TEXT.encode(),
    "notepad.txt": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "little.txt": codecs.BOM_UTF16_LE + TEXT.replace("\n", "\r\n").encode("utf-16-le"),
    "big.txt": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "unmarked.txt": TEXT.encode("utf-16-le"),
    "old-mac.txt": TEXT.replace("\n", "\r").encode(),
}


def attach(page, name, content, media_type="text/plain"):
    give_file(page, "#chat-file", name, content, media_type)


def test_text_is_read_however_it_was_saved(visit):
    page = visit(fed=True)
    for name, content in SAVED.items():
        attach(page, name, content)
    # Browsers take this ending for a video's.
    attach(page, "code.ts", TEXT.encode(), "video/mp2t")
    attach(page, "excel.csv", "Grüße, 5 €".encode("cp1252"))
    expect(page.locator("#chat-attachments small")).to_have_text([f"{len(TEXT)} characters"] * 7 + ["10 characters"])
    expect(page.locator("#chat-attachments .warnings li")).to_contain_text(["Western European"])
    exchange(page, "Compare them.", "Done")
    quoted = [f"File {name}:\n````\n{TEXT}````" for name in [*SAVED, "code.ts"]]
    expected = "\n\n".join([*quoted, "File excel.csv:\n```\nGrüße, 5 €\n```", "Compare them."])
    assert last_request(page)["messages"][0]["content"] == expected
    page.reload()
    page.get_by_role("button", name="big.txt").click()
    assert page.locator("#preview-text").text_content() == TEXT


def test_what_cannot_be_attached_is_refused_with_its_cause(visit):
    page = visit()
    for name, content, media_type, cause in [
        ("huge.txt", b"a" * (2**20 + 1), "text/plain", "up to 1 MiB"),
        ("empty.txt", b"", "text/plain", "is empty"),
        ("paper.pdf", b"%PDF-1.7\n", "application/pdf", "neither a text file nor a recording"),
        ("unknown", gzip.compress(b"data", mtime=0), "application/octet-stream", "neither a text file nor a recording"),
    ]:
        attach(page, name, content, media_type)
        expect(page.locator("#chat-error")).to_contain_text(f"{name} was not attached")
        expect(page.locator("#chat-error")).to_contain_text(cause)
    attach(page, "largest.txt", b"a" * 2**20)
    expect(page.locator("#chat-attachments small")).to_have_text(["1,048,576 characters"])
    button(page, "Remove largest.txt").click()
    expect(page.locator("#chat-attachments li")).to_have_count(0)


def test_a_recording_is_transcribed_first_and_shows_its_warnings(visit):
    page = visit(fed=True)
    attach(page, "note.wav", SENTENCE.read_bytes(), "audio/wav")
    attach(page, "cut.wav", SENTENCES[0].read_bytes()[:120_000], "audio/wav")
    expect(page.locator("#chat-attachments small")).to_contain_text(["Transcript,", "Transcript,"])
    exchange(page, "", "Done")
    expect(page.locator("#chat-log .warnings li")).to_contain_text(["cut short"])
    content = last_request(page)["messages"][0]["content"]
    assert content.startswith("Transcript of the recording note.wav:") and "young man" in content


def test_a_recording_that_the_server_turned_away_can_be_sent_again(visit):
    page = visit()
    page.route("**/v1/audio/transcriptions", lambda route: route.fulfill(status=429), times=1)
    attach(page, "note.wav", SENTENCE.read_bytes(), "audio/wav")
    button(page, "Try again").click()
    expect(page.locator("#chat-attachments small")).to_contain_text(["Transcript,"])
