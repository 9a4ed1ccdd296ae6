"""Compares Piper's voices in quire and in ONNX Runtime: samples, word errors and speed.

python -m benches.piper
python -m benches.piper --voices en_US-john-medium --measures speed

Each voice says the sentences of piper_sentences.txt. ONNX Runtime runs the voice's own graph, on phoneme ids that are
made here and not by quire.

- samples gives the ratio of the signal to the difference, in dB, with the noise at zero. Durations are rounded up to
  whole frames, so a sentence can differ in length, and is then left out.
- errors are those of whisper-small on one draw of the voice's own noise, with quire's default of fp16 weights.
- speed is the median over the rounds, as a multiple of real time. quire's time includes HTTP and espeak-ng, and ONNX
  Runtime's is the graph alone.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
import unicodedata
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from benches.harness import host
from benches.harness.accuracy import errors_in_texts
from benches.harness.markdown_table import table
from benches.harness.servers import Server, add_quire_options, launched, quire_command

VOICES = ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"]
# With no digits or abbreviations, so that a transcript has one right spelling.
SENTENCES = (Path(__file__).parent / "piper_sentences.txt").read_text().splitlines()


def voice_file(voice: str) -> Path:
    region, speaker, quality = voice.split("-")
    name = f"{region.split('_')[0]}/{region}/{speaker}/{quality}/{voice}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", name))


class Reference:
    """The voice's own graph, on ids that are made here, a clause at a time, and not by quire."""

    def __init__(self, path: Path, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        onnxruntime.set_seed(0)
        self.session = onnxruntime.InferenceSession(path, options)
        self.path = path
        self.settings = json.loads(Path(f"{path}.json").read_text())
        self.rate = self.settings["audio"]["sample_rate"]
        self.ids = {sentence: self._ids_of(sentence) for sentence in SENTENCES}

    def _ids_of(self, sentence: str) -> np.ndarray:
        command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", self.settings["espeak"]["voice"]]
        clauses = [
            subprocess.run(command, input=f"{clause}\n", text=True, capture_output=True, check=True).stdout.strip()
            + clause[-1]
            for clause in re.findall(r"[^,;:.?!]+.", sentence)
        ]
        symbols = "_".join(f"^{unicodedata.normalize('NFD', ' '.join(clauses))}$")
        return np.array([[token for symbol in symbols for token in self.settings["phoneme_id_map"][symbol]]])

    def say(self, sentence: str, noisy: bool = True) -> np.ndarray:
        given = self.settings["inference"]
        scales = np.array([given["noise_scale"] * noisy, given["length_scale"], given["noise_w"] * noisy], np.float32)
        ids = self.ids[sentence]
        return self.session.run(None, {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales})[
            0
        ].ravel()


@contextmanager
def serving(options: argparse.Namespace, model: Path | str, *flags: str) -> Iterator[Server]:
    with launched(quire_command(options, f"--model=measured={model}", *flags), "/ready") as (url, pid):
        yield Server("quire", url, "measured", pid)


def say(server: Server, sentence: str, rate: int) -> np.ndarray:
    pcm = server.fetch("/v1/audio/speech", {"input": sentence, "response_format": "pcm", "sample_rate": rate})
    return np.frombuffer(pcm, "<i2") / 32768


def compare_samples(options: argparse.Namespace, reference: Reference, folder: Path) -> dict[str, str]:
    """With no noise. One phoneme that is a frame longer shifts all that follows, so only equal lengths are compared."""
    quiet = folder / "quiet.onnx"
    quiet.symlink_to(reference.path)
    inference = reference.settings["inference"] | {"noise_scale": 0, "noise_w": 0}
    Path(f"{quiet}.json").write_text(json.dumps(reference.settings | {"inference": inference}))
    expected = {sentence: reference.say(sentence, noisy=False) for sentence in SENTENCES[: options.sentences]}
    cells = {}
    for precision in ("fp32", "fp16"):
        with serving(options, quiet, "--precision", precision) as server:
            pairs = [(sound, say(server, sentence, reference.rate)) for sentence, sound in expected.items()]
        ratios = [
            np.sum(theirs**2) / np.sum((theirs - ours) ** 2) for theirs, ours in pairs if theirs.size == ours.size
        ]
        worst, median = 10 * np.log10([min(ratios), np.median(ratios)])
        cells[f"dB at {precision}: worst, median"] = f"{worst:.0f}, {median:.0f} ({len(ratios)} of {len(pairs)})"
    return cells


def compare_word_errors(options: argparse.Namespace, reference: Reference, folder: Path) -> dict[str, str]:
    sentences = SENTENCES[: options.sentences]
    with serving(options, reference.path) as server:
        ours = [say(server, sentence, reference.rate) for sentence in sentences]
    cells = {}
    with serving(options, "openai/whisper-small") as listener:
        for name, sounds in (("quire", ours), ("ONNX Runtime", map(reference.say, sentences))):
            heard = []
            for sound in sounds:
                with wave.open(str(folder / "said.wav"), "wb") as file:
                    file.setparams((1, 2, reference.rate, 0, "NONE", ""))
                    file.writeframes(np.clip(np.round(sound * 32768), -32768, 32767).astype("<i2").tobytes())
                heard.append(listener.transcribe_file(folder / "said.wav")["text"])
            cells[f"Word errors, {name}"] = f"{errors_in_texts(sentences, heard):.1%}"
    return cells


def compare_speed(options: argparse.Namespace, reference: Reference, _folder: Path) -> dict[str, str]:
    """quire's time includes HTTP and espeak-ng, and the reference's is the graph alone."""
    speeds: dict[str, list[float]] = {"quire": [], "ONNX Runtime": []}
    with serving(options, reference.path) as server:
        engines = {"quire": lambda sentence: say(server, sentence, reference.rate), "ONNX Runtime": reference.say}
        for _ in range(options.rounds):
            for name, engine in engines.items():
                engine(SENTENCES[0])
                start = time.perf_counter()
                samples = sum(engine(sentence).size for sentence in SENTENCES[: options.sentences])
                speeds[name].append(samples / reference.rate / (time.perf_counter() - start))
                # Idle threads spin for a while, and would slow the other engine.
                time.sleep(0.3)
    return {f"x real time, {name}": f"{statistics.median(rounds):.1f}" for name, rounds in speeds.items()}


MEASURES = {"samples": compare_samples, "errors": compare_word_errors, "speed": compare_speed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--voices", nargs="+", default=VOICES)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for voice in options.voices:
        reference = Reference(voice_file(voice), options.threads)
        row = {"Voice": voice}
        with tempfile.TemporaryDirectory() as folder:
            for measure in options.measures:
                row |= MEASURES[measure](options, reference, Path(folder))
        rows.append(row)
    print(
        f"{host.processor()}, {options.threads} threads\n\n{table(list(rows[0]), [list(row.values()) for row in rows])}"
    )


if __name__ == "__main__":
    main()
