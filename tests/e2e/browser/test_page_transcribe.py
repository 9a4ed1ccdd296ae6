"""The Transcribe tab."""

import pytest
from driving import button, call, downloaded, give_file, open_tab
from harness import WHISPER_TINY
from playwright.sync_api import expect
from recordings import SENTENCE, SENTENCES, pcm, silence, wav

# Notes each state of the bar, since the test could not see them all go by.
WATCH_PROGRESS = """() => {
    window.states = [];
    const [text, bar] = ["progress-text", "progress-bar"].map((id) => document.getElementById(id));
    const setValue = Object.getOwnPropertyDescriptor(HTMLProgressElement.prototype, "value").set;
    const set = (share) => (states.push([text.textContent, share]), setValue.call(bar, share));
    Object.defineProperty(bar, "value", { set });
}"""
DROP = """(bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.wav"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def page(visit):
    page = visit()
    open_tab(page, "Transcribe")
    page.evaluate(WATCH_PROGRESS)
    return page


def transcribe(page, name, audio):
    give_file(page, "#transcribe-file", name, audio, "audio/wav")
    expect(page.locator("#transcript-name")).to_have_text(name)
    expect(button(page, "SRT")).to_be_enabled()


def test_progress_follows_the_upload_and_then_the_recording(page):
    transcribe(page, "long.wav", wav((pcm(SENTENCE) + silence(32)) * 2))
    (first, _), *_, (last, _) = states = page.evaluate("states")
    shares = [share for text, share in states if text.startswith("Transcribing")]
    assert first.startswith("Uploading long.wav") and last == "Transcribing long.wav: 1:09 of 1:09"
    assert shares == sorted(shares) and 0 < shares[0] < 0.6 and shares[-1] == pytest.approx(1)
    expect(page.locator("#segments li")).to_contain_text(["young man", "young man"])
    expect(page.locator("#transcript-summary")).to_have_text("1:09 · English")
    expect(page.locator("#progress")).to_be_hidden()


def test_a_dropped_file_is_saved_as_the_server_writes_it(page, server):
    page.evaluate(DROP, list(SENTENCE.read_bytes()))
    expect(button(page, "SRT")).to_be_enabled()
    for name in ("Text", "SRT", "VTT"):
        fields = {"model": WHISPER_TINY, "response_format": name.lower()}
        expected = server.http.post("/v1/audio/transcriptions", files={"file": SENTENCE.read_bytes()}, data=fields).text
        assert downloaded(page, button(page, name)) == expected and "young man" in expected.replace("\n", " ")


def test_speakers_warnings_and_refusals(page, tmp_path):
    page.get_by_label("Speakers").check()
    transcribe(page, "call.wav", call(tmp_path))
    expect(page.locator(".speaker")).to_have_text(["Speaker A", "Speaker B"])
    assert {text.split(": ")[1][:9] for text, _ in page.evaluate("states") if "Transcribing" in text} == {
        "speaker A",
        "speaker B",
    }

    give_file(page, "#transcribe-file", "cut.wav", SENTENCES[0].read_bytes()[:120_000])
    expect(page.locator("#transcribe-error")).to_contain_text("Turn Speakers off")
    expect(page.locator("#transcript-name")).to_have_text("call.wav")
    page.get_by_label("Speakers").uncheck()
    button(page, "Transcribe again").click()
    expect(page.locator("#transcript-warnings")).to_contain_text("cut short")


def test_a_transcript_that_is_cancelled_says_that_it_is_unfinished(page, server, tmp_path):
    # The page cancels at its first line, however slow the test is.
    cancel = "list => new MutationObserver(() => document.getElementById('progress-cancel').click())"
    page.locator("#segments").evaluate(cancel + ".observe(list, { childList: true })")
    (tmp_path / "lecture.wav").write_bytes(wav(b"".join(map(pcm, SENTENCES)) * 20))
    page.locator("#transcribe-file").set_input_files(tmp_path / "lecture.wav")
    expect(page.locator("#transcript-summary")).to_have_text("Unfinished")
    expect(button(page, "SRT")).to_be_disabled()
    server.wait_idle()


def test_the_microphone(page):
    button(page, "Record").click()
    expect(button(page, "Stop recording")).to_be_visible()
    page.wait_for_timeout(2500)  # the length of the question
    button(page, "Stop recording").click()
    expect(page.locator("#segments")).to_contain_text("France")
