"""Error rates and word times beside the peers', and how long files scale.

python -m benches.speech_accuracy --corpus FOLDER [--parts errors tokens times overtaking length] [--models parakeet]

quire is reached over HTTP, and faster-whisper runs in this process. Both are at int8, with the language given and their
other defaults.

- errors gives word errors, or character errors for Japanese and Chinese, in lower case and without punctuation other
  than apostrophes. Numbers are not normalised, and a traditional character for a simplified one is an error.
- tokens compares Parakeet's tokens with transformers' at fp32, on every clip of up to 30 s in a language that it knows.
- times takes the long files, each of which is a join of clips. It gives how far the start of a clip's first word lies
  from that clip's first 20 ms frame within 30 dB of its peak.
- overtaking times a clip alone, and when it is sent 0.2 s after a long file.
- length gives the time and the peak memory for 12 minutes and for 2 hours of one long file in a loop.

The corpus's manifest.tsv has the columns file, seconds, language and transcript. Beside each long file,
NAME.segments.tsv has the start, end and transcript of its clips. The project's runs take their speech and transcripts
from LibriSpeech, LJ Speech, FLEURS and Common Voice. quire's rules for windows and word times were developed on those
files. The samples are small: in most columns a few words are several points, and where a long file is cut moves its
result by about as much.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import tempfile
import time
import unicodedata
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import openai
import soundfile

from benches.harness.jobs import read_table
from benches.harness.markdown_table import table
from benches.harness.mixes import RATE, decoded
from benches.harness.models import Model
from benches.harness.servers import Server, add_quire_options, serve_quire
from benches.harness.transducer_reference import TransducerReference

Options = argparse.Namespace
Row = dict[str, str]
Reply = dict[str, Any]

# A column's files, by the start of their paths. The long Japanese file repeats clips, so it stands alone.
COLUMNS = {
    "LibriSpeech": "en/librispeech-",
    "long-LJ": "long/en-ljspeech",
    "long-Libri": "long/en-librispeech",
    "en": "en/fleurs",
    "de": "de/",
    "es": "es/",
    "fr": "fr/",
    "ja": "ja/",
    "long-ja": "long/ja",
    "zh": "zh/",
}
BY_CHARACTER = {"ja", "zh"}
UNKNOWN_TO_PARAKEET = {"ja", "zh"}
WINDOW_SECONDS = 30


def units(text: str, language: str) -> list[str]:
    """Words or characters, in lower case, with punctuation other than apostrophes removed."""
    words = re.sub(r"[^\w']", " ", unicodedata.normalize("NFKC", text).lower()).split()
    return list("".join(words)) if language in BY_CHARACTER else words


def rows_known_to(model: Model, rows: list[Row]) -> list[Row]:
    return [row for row in rows if model.is_whisper or row["language"] not in UNKNOWN_TO_PARAKEET]


def transcribe(server: Server, path: Path, language: str, beam: int = 1, words: bool = False) -> Reply:
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client:
        return client.audio.transcriptions.create(
            file=path,
            model=server.model,
            language=language,
            response_format="verbose_json",
            timestamp_granularities=["word" if words else "segment"],
            extra_body={"beam_size": beam, "return_token_ids": True},
        ).model_dump()


def quire_replies(options: Options, model: Model, rows: list[Row], beam: int, words: bool) -> list[Reply]:
    with serve_quire(options, [model], "--precision", options.precision) as (server,), ThreadPoolExecutor(8) as pool:
        return list(
            pool.map(lambda row: transcribe(server, options.corpus / row["file"], row["language"], beam, words), rows)
        )


def kept_replies(path: Path, rows: list[Row], reply_to_all: Callable[[list[Row]], Iterator[Reply]]) -> list[Reply]:
    """A peer is slow and does not change, so its transcripts are kept, and it is asked only for the missing ones."""
    known = json.loads(path.read_text()) if path.exists() else {}
    if missing := [row for row in rows if row["file"] not in known]:
        path.parent.mkdir(parents=True, exist_ok=True)
        for row, reply in zip(missing, reply_to_all(missing), strict=True):
            known[row["file"]] = reply
            path.write_text(json.dumps(known))
    return [known[row["file"]] for row in rows]


def peer_replies(options: Options, model: Model, rows: list[Row], beam: int, words: bool) -> list[Reply]:
    """faster-whisper at int8 and its other defaults."""

    def reply_to_all(missing: list[Row]) -> Iterator[Reply]:
        from faster_whisper import WhisperModel

        folder = str(model.ctranslate2_folder())
        peer = WhisperModel(folder, compute_type="int8", cpu_threads=1, num_workers=options.threads)

        def reply_to(row: Row) -> Reply:
            audio = str(options.corpus / row["file"])
            segments = list(peer.transcribe(audio, language=row["language"], beam_size=beam, word_timestamps=words)[0])
            return {
                "text": "".join(segment.text for segment in segments),
                "words": [{"word": w.word, "start": float(w.start)} for s in segments for w in s.words or []],
            }

        with ThreadPoolExecutor(options.threads) as pool:
            yield from pool.map(reply_to, missing)

    name = f"faster-{model.name}-{'words' if words else f'beam{beam}'}.json"
    return kept_replies(options.cache / "transcripts" / name, rows, reply_to_all)


def reference_replies(options: Options, model: Model, rows: list[Row]) -> list[Reply]:
    def reply_to_all(missing: list[Row]) -> Iterator[Reply]:
        reference = TransducerReference(model.checkpoint, options.threads)
        return (reference.transcribe(decoded(options.corpus / row["file"])) for row in missing)

    return kept_replies(options.cache / "transcripts" / f"transformers-{model.name}.json", rows, reply_to_all)


ENGINES = {"quire": quire_replies, "faster-whisper": peer_replies}


def runs(options: Options, names: list[str], beams: list[int]) -> Iterator[tuple[Model, int, str]]:
    """Each model with each beam and engine. Parakeet has no beam search, and faster-whisper has no Parakeet."""
    for name, beam, engine in itertools.product(names, beams, options.engines):
        model = Model(name, options.cache)
        if model.is_whisper or (beam, engine) == (1, "quire"):
            yield model, beam, engine


def texts_by_file(rows: list[Row], replies: list[Reply]) -> dict[str, str]:
    return {row["file"]: reply["text"] for row, reply in zip(rows, replies, strict=True)}


def error_rate(rows: list[Row], texts: dict[str, str]) -> float:
    expected = [" ".join(units(row["transcript"], row["language"])) for row in rows]
    return 100 * jiwer.wer(expected, [" ".join(units(texts[row["file"]], row["language"])) for row in rows])


def column_rows(manifest: list[Row], column: str, clips: int | None) -> list[Row]:
    """A window costs the same however full it is, so a subset takes the longest clips that fit one."""
    rows = [row for row in manifest if row["file"].startswith(COLUMNS[column])]
    if clips is None:
        return rows
    fitting = [row for row in rows if float(row["seconds"]) <= WINDOW_SECONDS]
    return sorted(fitting, key=lambda row: -float(row["seconds"]))[:clips]


def errors(options: Options, manifest: list[Row]) -> str:
    columns = {name: rows for name in options.columns if (rows := column_rows(manifest, name, options.clips))}
    lines = []
    for model, beam, engine in runs(options, options.models, options.beams):
        rows = rows_known_to(model, [row for column in columns.values() for row in column])
        texts = texts_by_file(rows, ENGINES[engine](options, model, rows, beam, False))
        cells = [f"{error_rate(column, texts):.1f}" if column[0] in rows else "-" for column in columns.values()]
        lines.append([model.name, str(beam), engine, *cells])
    return table(["Model", "Beam", "Engine", *columns], lines)


def tokens(options: Options, manifest: list[Row]) -> str:
    """Parakeet against transformers, on the clips that fit a window. All engines get the same 16 kHz samples."""
    model = Model("parakeet", options.cache)
    rows = [row for row in rows_known_to(model, manifest) if float(row["seconds"]) <= WINDOW_SECONDS]
    expected = reference_replies(options, model, rows)
    replies = {"transformers, fp32": expected}
    with tempfile.TemporaryDirectory() as folder:
        resampled = [row | {"file": f"{folder}/{number}.wav"} for number, row in enumerate(rows)]
        for row, copy in zip(rows, resampled, strict=True):
            soundfile.write(copy["file"], decoded(options.corpus / row["file"]), RATE, "FLOAT")
        for precision in ("fp32", "int8"):
            at_precision = Options(**vars(options) | {"precision": precision})
            replies[f"quire, {precision}"] = quire_replies(at_precision, model, resampled, 1, False)
    english = [row for row in rows if row["language"] == "en"]
    lines = []
    for engine, made in replies.items():
        same = sum(ours["token_ids"] == theirs["token_ids"] for ours, theirs in zip(made, expected, strict=True))
        texts = texts_by_file(rows, made)
        lines.append(
            [engine, f"{same} of {len(rows)}", *(f"{error_rate(some, texts):.2f}" for some in (english, rows))]
        )
    return table(["parakeet", "Clips with the same tokens", "Word errors, %: English", "All"], lines)


def true_onsets(path: Path, clips: list[Row]) -> list[float]:
    """Each clip's first 20 ms frame within 30 dB of its loudest one."""
    samples = decoded(path)
    onsets = []
    for clip in clips:
        audio = samples[round(float(clip["start"]) * RATE) : round(float(clip["end"]) * RATE)]
        power = np.square(audio[: len(audio) // 320 * 320]).reshape(-1, 320).mean(axis=1)
        onsets.append(float(clip["start"]) + 0.02 * int(np.argmax(power >= power.max() / 1000)))
    return onsets


def first_word_starts(clips: list[Row], words: list[Reply], language: str) -> list[float]:
    """Aligns the two texts, and gives the start of the word that stands where each clip's first one should."""
    expected = [units(clip["transcript"], language) for clip in clips]
    timed = [(unit, word["start"]) for word in words for unit in units(word["word"], language)]
    chunks = jiwer.process_words(" ".join(sum(expected, [])), " ".join(unit for unit, _ in timed)).alignments[0]
    starts = []
    for first in np.cumsum([0, *map(len, expected[:-1])]):
        chunk = next(chunk for chunk in chunks if chunk.ref_start_idx <= first < chunk.ref_end_idx)
        index = min(chunk.hyp_start_idx + first - chunk.ref_start_idx, chunk.hyp_end_idx, len(timed) - 1)
        starts.append(timed[index][1])
    return starts


def times(options: Options, manifest: list[Row]) -> str:
    rows = [row for row in manifest if row["file"].startswith("long/")]
    lines = []
    for model, beam, engine in runs(options, options.timed, [1]):
        known = rows_known_to(model, rows)
        cells = {}
        for row, reply in zip(known, ENGINES[engine](options, model, known, beam, True), strict=True):
            path = options.corpus / row["file"]
            clips = read_table(path.with_suffix(".segments.tsv"))
            misses = np.abs(
                np.subtract(first_word_starts(clips, reply["words"], row["language"]), true_onsets(path, clips))
            )
            cells[row["file"]] = f"{statistics.median(misses):.2f}, {misses.max():.2f}"
        lines.append([model.name, engine, *(cells.get(row["file"], "-") for row in rows)])
    return table(["Median and worst miss, s", "Engine", *(Path(row["file"]).stem for row in rows)], lines)


def first_file(options: Options, manifest: list[Row], column: str) -> Path:
    return options.corpus / column_rows(manifest, column, None)[0]["file"]


def seconds_to_transcribe(server: Server, path: Path) -> float:
    start = time.perf_counter()
    transcribe(server, path, "en")
    return time.perf_counter() - start


def overtaking(options: Options, manifest: list[Row]) -> str:
    clip, passage = (first_file(options, manifest, column) for column in ("LibriSpeech", "long-LJ"))
    with serve_quire(options, [Model("whisper-base", options.cache)]) as (server,), ThreadPoolExecutor(1) as pool:
        alone = min(seconds_to_transcribe(server, clip) for _ in range(2))
        long = pool.submit(seconds_to_transcribe, server, passage)
        time.sleep(0.2)
        cells = [f"{seconds:.2f}" for seconds in (alone, seconds_to_transcribe(server, clip), long.result())]
    return table(["whisper-base", "Clip alone", "Clip sent 0.2 s after the long file", "Long file"], [["s", *cells]])


def length(options: Options, manifest: list[Row]) -> str:
    passage = first_file(options, manifest, "long-LJ")
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for minutes in (12, 120):
            path = Path(folder, f"{minutes}.flac")
            command = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", str(passage), "-t", str(60 * minutes)]
            subprocess.run([*command, "-compression_level", "0", str(path)], check=True)
            with serve_quire(options, [Model("whisper-tiny", options.cache)]) as (server,):
                start = time.perf_counter()
                reply = transcribe(server, path, "en")
                seconds, peak = time.perf_counter() - start, (server.peak_memory() or 0) / 2**20
            lines.append([f"{minutes} min", f"{seconds:.1f}", f"{peak:.0f}", str(len(reply["text"].split()))])
    return table(["whisper-tiny", "Seconds", "Peak MiB", "Words"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (errors, tokens, times, overtaking, length)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--models", nargs="+", default=["whisper-tiny", "whisper-base", "whisper-small", "parakeet"])
    parser.add_argument("--timed", nargs="+", default=["whisper-base", "parakeet"], help="the models for times")
    parser.add_argument("--beams", nargs="+", type=int, default=[1, 5])
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--clips", type=int, help="only this many of each column: its longest under 30 s")
    parser.add_argument("--precision", default="int8", help="quire's, for errors and times")
    options = parser.parse_args()
    if options.corpus is None:
        parser.error("--corpus is required")
    manifest = read_table(options.corpus / "manifest.tsv")
    for name in options.parts:
        print(parts[name](options, manifest), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
