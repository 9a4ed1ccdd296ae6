"""Lost sentences, invented words and word errors on hard recordings, beside faster-whisper's.

python -m benches.recordings --corpus FOLDER --music FILE... [--real FOLDER] [--seed 0] [--mixes 120]

All engines run the same model at int8, greedily, with no language given. faster-whisper runs with and without its
`vad_filter`. Parakeet runs in quire alone.

Each seeded mix joins a few read sentences of the corpus, and is hard in one way: music between the sentences, music
under them, noise or a tone, steps of level, long pauses, or two languages. A sentence is lost when under a third of its
words are right. Invented words are those put in before, between or after the sentences. quire's rules were developed on
seed 0, so report another. The corpus is that of benches.speech_accuracy. The project's runs take as music "Vibe Ace" by
Kevin MacLeod (CC BY 3.0), Brahms played by the US Army Strings (public domain), and Debian's asterisk-moh-opsound
(Macroform, Manolo Camp and Reno Project, CC BY-SA 3.0).

With --real, a recording beside a NAME.txt gets its word errors, and any other the number of words that were written for
it. The project's runs take calls from HarperValleyBank (CC BY 4.0), the meeting ES2004a from AMI (CC BY 4.0), far
microphones from VOiCES (CC BY 4.0), "Fantasma" by Los Rombos from JamendoLyrics (CC BY-SA), and 45 s of Night of the
Living Dead, whose transcript is machine-made. quire's rules and Parakeet's thresholds were developed with those files
at hand, so new recordings may score worse.
"""

import argparse
import hashlib
import json
import os
import re
import tempfile
import unicodedata
import wave
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
import openai

from benches.harness.jobs import read_table
from benches.harness.markdown_table import table
from benches.harness.mixes import RATE, Audio, Mix, Mixer, Sentence, decoded
from benches.harness.models import Model
from benches.harness.servers import add_quire_options, serve_quire
from benches.speech_accuracy import rows_known_to

Options = argparse.Namespace

QUIRE = "quire"
# Whether each uses Silero as a gate.
PEERS = {"faster-whisper": False, "faster-whisper, filter": True}
SENTENCE_SECONDS = (2, 16)
LEAST_SHARE_HEARD = 1 / 3


def units(text: str) -> list[str]:
    """Words, and single characters of Chinese and Japanese, without case, punctuation or bracketed tags."""
    plain = re.sub(r"\[.*?\]|<.*?>", " ", unicodedata.normalize("NFKC", text).lower())
    return re.sub(r"([\u3040-\u9fff])", r" \1 ", re.sub(r"[^\w']", " ", plain)).split()


@dataclass
class Score:
    heard: list[bool]  # for each sentence
    invented: int  # words put in before, between or after the sentences
    errors: int
    words: int


def score(references: list[str], text: str) -> Score:
    expected = [units(reference) for reference in references]
    edges = np.cumsum([0, *map(len, expected)])
    result = jiwer.process_words(" ".join(word for words in expected for word in words), " ".join(units(text)))
    right = np.zeros(edges[-1], bool)
    invented = 0
    for chunk in result.alignments[0]:
        if chunk.type == "equal":
            right[chunk.ref_start_idx : chunk.ref_end_idx] = True
        elif chunk.type == "insert" and chunk.ref_start_idx in edges:
            invented += chunk.hyp_end_idx - chunk.hyp_start_idx
    heard = [bool(part.mean() >= LEAST_SHARE_HEARD) for part in np.split(right, edges[1:-1])]
    return Score(heard, invented, result.substitutions + result.deletions + result.insertions, int(edges[-1]))


def quire_texts(options: Options, files: list[Path]) -> list[str]:
    with serve_quire(options, [Model(options.model, options.cache)]) as (server,), ThreadPoolExecutor(4) as pool:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
        return list(
            pool.map(lambda file: client.audio.transcriptions.create(file=file, model=server.model).text, files)
        )


def peer_texts(options: Options, files: list[Path], filtered: bool) -> list[str]:
    """Greedy, at int8 and its other defaults. It is slow and does not change, so its transcripts are kept."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from faster_whisper import WhisperModel

    folder = options.cache / "transcripts" / f"faster-{options.model}-{'filter' if filtered else 'plain'}"
    folder.mkdir(parents=True, exist_ok=True)
    converted = str(Model(options.model, options.cache).ctranslate2_folder())
    peer = WhisperModel(converted, compute_type="int8", cpu_threads=1, num_workers=options.threads)

    def text_of(file: Path) -> str:
        kept = folder / hashlib.sha256(file.read_bytes()).hexdigest()
        if not kept.exists():
            segments, _ = peer.transcribe(str(file), beam_size=1, vad_filter=filtered)
            kept.write_text("".join(segment.text for segment in segments))
        return kept.read_text()

    with ThreadPoolExecutor(options.threads) as pool:
        return list(pool.map(text_of, files))


def texts_of(options: Options, engine: str, files: list[Path]) -> list[str]:
    return quire_texts(options, files) if engine == QUIRE else peer_texts(options, files, PEERS[engine])


def write_wav(path: Path, audio: Audio) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.clip(np.round(audio * 32768), -32768, 32767).astype("<i2").tobytes())
    return path


def read_sentences(corpus: Path, model: Model) -> list[Sentence]:
    shortest, longest = SENTENCE_SECONDS
    known = rows_known_to(model, read_table(corpus / "manifest.tsv"))
    rows = [row for row in known if shortest <= float(row["seconds"]) <= longest]
    return [Sentence(corpus / row["file"], row["language"], row["transcript"]) for row in rows]


def summary(scores: list[Score]) -> str:
    lost = sum(score.heard.count(False) for score in scores)
    invented = sum(score.invented for score in scores)
    error_rate = 100 * sum(score.errors for score in scores) / sum(score.words for score in scores)
    return f"{lost} / {invented} / {error_rate:.1f}"


def lost_though_heard_alone(options: Options, mixes: list[Mix], scores: list[Score], folder: Path) -> str:
    sentences = sorted({sentence for mix in mixes for sentence in mix.sentences}, key=lambda sentence: sentence.path)
    files = [write_wav(folder / f"alone-{at}.wav", decoded(sentence.path)) for at, sentence in enumerate(sentences)]
    texts = dict(zip(sentences, quire_texts(options, files), strict=True))
    kept = [
        heard
        for mix, mixed in zip(mixes, scores, strict=True)
        for sentence, heard in zip(mix.sentences, mixed.heard, strict=True)
        if score([sentence.text], texts[sentence]).heard[0]
    ]
    return f"quire loses {kept.count(False)} of the {len(kept)} sentences that it hears alone.\n"


def mixed(options: Options, folder: Path) -> str:
    sentences = read_sentences(options.corpus, Model(options.model, options.cache))
    mixes = Mixer(sentences, options.music, options.seed).make(options.mixes)
    files = [write_wav(folder / f"{number}.wav", mix.audio) for number, mix in enumerate(mixes)]
    texts = {engine: texts_of(options, engine, files) for engine in options.engines}
    references = [[sentence.text for sentence in mix.sentences] for mix in mixes]
    scores = {engine: list(map(score, references, heard)) for engine, heard in texts.items()}
    (folder / "texts.json").write_text(json.dumps({"reference": references} | texts, ensure_ascii=False, indent=1))
    rows = []
    for kind in [*dict.fromkeys(mix.kind for mix in mixes), "all"]:
        chosen = [number for number, mix in enumerate(mixes) if kind in (mix.kind, "all")]
        cells = [summary([scores[engine][number] for number in chosen]) for engine in options.engines]
        rows.append([kind, str(sum(len(references[number]) for number in chosen)), *cells])
    report = table(["Lost sentences / invented words / word errors, %", "Sentences", *options.engines], rows)
    return report + "\n" + (lost_though_heard_alone(options, mixes, scores[QUIRE], folder) if QUIRE in scores else "")


def real(options: Options) -> str:
    """Each audio file beside a NAME.txt gets its word errors, and any other the number of words written for it."""
    files = sorted(path for path in options.real.iterdir() if path.suffix in (".flac", ".mp3", ".ogg", ".wav"))

    def cell(file: Path, text: str) -> str:
        if not file.with_suffix(".txt").exists():
            return f"{len(units(text))} words"
        result = score([file.with_suffix(".txt").read_text()], text)
        return f"{100 * result.errors / result.words:.0f}"

    rows = [[engine, *map(cell, files, texts_of(options, engine, files))] for engine in options.engines]
    return table(["Word errors, %", *(file.stem for file in files)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--music", type=Path, nargs="+", help="files without speech or singing, for the mixes")
    parser.add_argument("--real", type=Path, help="a folder of recordings, each with its words in NAME.txt")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--engines", nargs="+", choices=[QUIRE, *PEERS], default=[QUIRE, *PEERS])
    parser.add_argument("--mixes", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="keep the mixes and their transcripts in this folder")
    options = parser.parse_args()
    if not options.real and not (options.corpus and options.music):
        parser.error("give --corpus and --music, or --real")
    if Model(options.model, options.cache).is_parakeet:
        options.engines = [QUIRE]
    if options.real:
        print(real(options), flush=True)
    if options.corpus and options.music:
        with tempfile.TemporaryDirectory() as temporary:
            folder = options.output or Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            print(mixed(options, folder))


if __name__ == "__main__":
    main()
