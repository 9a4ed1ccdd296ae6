"""Measures what each KV mode costs, and how well the memory plan holds.

python -m benches.memory --corpus FOLDER --prose FILE

- accuracy scores four windows of 512 tokens of the prose in each mode, against the fp32 mode. The weights are fp32, so
  that the mode is the only source of error. The sample is too small to rank the modes by perplexity.
- speed uses int8 weights. It takes the median of three runs of 48 tokens at each length of context, and one pass of
  whisper-tiny over the `clips` workload.
- prediction sets `served.resident_bytes` from `quire inspect` beside the server's peak (VmHWM), once a pool of 40 MiB
  has been filled.
- crowd gives the peak under a memory limit, with 24 prompts of 50 to 510 tokens, the `clips` workload and two long
  recordings at once. No speech is synthesised.

The manual's figures take as the prose the word-level WikiText-2 test set (Wikipedia contributors and Salesforce
Research, CC BY-SA 4.0). docs/benchmarks.md describes the corpus.
"""

import argparse
import json
import math
import random
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from benches.harness.accuracy import word_error_rate
from benches.harness.jobs import SpeechJob, TextJob, make_job, random_prompt
from benches.harness.markdown_table import table
from benches.harness.measures import print_measures
from benches.harness.models import REPOSITORY, Model
from benches.harness.servers import Server, add_quire_options, serve_quire
from benches.harness.tables import figure

MODES = ["fp32", "fp16", "int8", "turbo4"]
WINDOW, WINDOWS = 512, 4
MIB = 2**20
TINY_VOCABULARY = 300

Options = argparse.Namespace


class TinyModel(Model):
    """A seeded checkpoint of the tests, for a family that has no small published one."""

    @cached_property
    def checkpoint(self) -> Path:
        return REPOSITORY / "tests/fixtures/models" / self.name


def served(options: Options, models: list[Model], *flags: str) -> dict[str, Any]:
    command = [options.quire, "inspect", "--json", *flags, *(f"--model={model.checkpoint}" for model in models)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def score(server: Server, windows: list[list[int]]) -> list[tuple[float, str]]:
    """Each token's log-probability, and the likeliest token in its place."""
    reply = server.ask("/v1/completions", {"prompt": windows, "max_tokens": 0, "echo": True, "logprobs": 1})
    choices = [choice["logprobs"] for choice in reply["choices"]]
    return [
        (logprob, max(top, key=top.get))
        for choice in choices
        for logprob, top in zip(choice["token_logprobs"][1:], choice["top_logprobs"][1:], strict=True)
    ]


def accuracy(options: Options) -> str:
    """With fp32 weights, so that the KV mode is the only source of error."""
    rows = []
    for model in Model("gpt2", options.cache), Model("smollm2-135m", options.cache):
        tokens = model.tokenizer.encode(options.prose.read_text(encoding="utf-8")[:20000]).ids
        windows = [tokens[start : start + WINDOW] for start in range(0, WINDOWS * WINDOW, WINDOW)]
        scores = {}
        for mode in MODES:
            with serve_quire(options, [model], "--precision", "fp32", "--kv-cache-mode", mode) as (server,):
                scores[mode] = score(server, windows)
            pairs = list(zip(scores["fp32"], scores[mode], strict=True))
            per_token = served(options, [model], "--kv-cache-mode", mode)["models"][0]["kv_bytes_per_token"]
            same = statistics.fmean(exact[1] == found[1] for exact, found in pairs)
            change = statistics.fmean(abs(exact[0] - found[0]) for exact, found in pairs)
            perplexity = math.exp(-statistics.fmean(logprob for logprob, _ in scores[mode]))
            rows.append([model.name, mode, f"{per_token:,}", f"{same:.1%}", f"{change:.4f}", f"{perplexity:.2f}"])
    return table(["Model", "Mode", "B/token", "Same best token", "Mean log-probability change", "Perplexity"], rows)


def speed(options: Options) -> str:
    lengths, new_tokens = [256, 1024, 4096], 48
    prompt, clips = random_prompt(lengths[-1]), make_job("clips", options.corpus)
    assert isinstance(clips, SpeechJob)
    models = [Model("smollm2-135m", options.cache), Model("whisper-tiny", options.cache)]
    rows = []
    for mode in MODES:
        with serve_quire(options, models, "--kv-cache-mode", mode) as (text, speech):
            rates = []
            for length in lengths:
                runs = [list(text.stream(prompt[: length - new_tokens], new_tokens)) for _ in range(3)]
                rates.append(statistics.median((new_tokens - 1) / (times[-1] - times[0]) for times in runs))
            outcome = speech.run(clips)
        speech_figures = [figure(clips.work / outcome.seconds), f"{word_error_rate(clips, outcome):.1%}"]
        rows.append([mode, *map(figure, rates), *speech_figures])
    return table(["Mode", *(f"Tokens/s at {length:,}" for length in lengths), "Audio s/s", "WER"], rows)


def fill_pool(server: Server, model: Model, needs: dict[str, Any], options: Options) -> None:
    if model.is_speech:
        clips = make_job("clips", options.corpus)
        assert isinstance(clips, SpeechJob)
        server.run(SpeechJob(clips.recordings[:12], 12))
    else:
        context = 32 * needs["kv_bytes"] // needs["block_bytes"]
        length, generator = min(needs["pool_tokens"], context, 1024) - 32, random.Random(1)
        for _ in range(needs["pool_tokens"] // length + 1):
            server.run(TextJob([generator.choices(range(TINY_VOCABULARY), k=length)], 2))


def prediction(options: Options) -> str:
    rows = []
    models = [Model(name, options.cache) for name in ("gpt2", "smollm2-135m", "whisper-tiny")]
    models += [TinyModel(name, options.cache) for name in ("bigcode-mqa", "qwen2", "qwen3")]
    for model in models:
        cells = []
        for mode in MODES:
            flags = ["--kv-cache-mode", mode, "--kv-budget", "40MiB"]
            report = served(options, [model], *flags)
            with serve_quire(options, [model], *flags) as (server,):
                fill_pool(server, model, report["models"][0]["served"], options)
                cells.append(f"{report['served']['resident_bytes'] / MIB:.0f}, {(server.peak_memory() or 0) / MIB:.0f}")
        rows.append([model.name, *cells])
    return table(["Predicted and peak MiB", *MODES], rows)


def crowd(options: Options) -> str:
    rows = []
    for names, limit in (["smollm2-135m", "whisper-tiny"], "384MiB"), (["smollm2-360m", "whisper-base"], "768MiB"):
        models = [Model(name, options.cache) for name in names]
        pool_bytes = served(options, models, "--memory-limit", limit)["served"]["kv_budget_bytes"]
        chats = TextJob([random_prompt(50 + 20 * n) for n in range(24)], 32)
        with serve_quire(options, models, "--memory-limit", limit) as (text, speech), ThreadPoolExecutor(5) as pool:
            jobs = [pool.submit(speech.run, make_job(name, options.corpus)) for name in ("clips", "long", "long")]
            for job in [*jobs, pool.submit(text.run, chats)]:
                job.result()
            rows.append([" + ".join(names), limit, f"{pool_bytes / MIB:.0f}", f"{(text.peak_memory() or 0) / MIB:.0f}"])
    return table(["Models", "Limit", "Pool, MiB", "Peak, MiB"], rows)


MEASURES = {"accuracy": accuracy, "speed": speed, "prediction": prediction, "crowd": crowd}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--prose", type=Path, required=True, help="English text of 2,048 tokens or more")
    parser.add_argument("--measures", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    options = parser.parse_args()
    if not options.corpus:
        parser.error("--corpus is required")
    print_measures(MEASURES, options)


if __name__ == "__main__":
    main()
