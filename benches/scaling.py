"""Measures quire alone: start-up, idling, how cost grows, and how it shares.

python -m benches.scaling --corpus FOLDER

- start gives the time from launch to /ready for the default chat and speech models, with their files cached, and the
  use of the processor over 3 idle seconds.
- streams gives new tokens a second at 1 to 64 requests at once, each with 16 prompt tokens and 128 new ones.
- contexts gives the time for a token, over the last 32 tokens of contexts from 128 to 8,192.
- gaps gives a running stream's median and longest gap while whisper-base transcribes the long recording, and while a
  prompt of 2,000 tokens arrives.
- neighbour gives prefill and decode, alone and beside one busy process. A step waits for a thread that the system has
  put aside, so the speed then falls towards that of one core.

Prompts are random tokens, decoding is greedy and speculation is off. docs/benchmarks.md describes the corpus.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benches.harness import host
from benches.harness.jobs import TEXT_WORKLOADS, EngineError, Job, make_job, random_prompt, random_text_job
from benches.harness.markdown_table import table
from benches.harness.measures import print_measures
from benches.harness.models import Model
from benches.harness.servers import Server, add_quire_options, serve_quire
from benches.harness.tables import figure

DEFAULT_PAIR = ["smollm2-360m", "whisper-base"]
# The text models that reach 8,192 positions.
LONG_CONTEXT_MODELS = ["smollm2-135m", "smollm2-360m", "bigcode-shape"]
IDLE_SECONDS = 3

Options = argparse.Namespace


def default_pair(options: Options) -> list[Model]:
    return [Model(name, options.cache) for name in DEFAULT_PAIR]


def rate(server: Server, job: Job) -> float:
    return job.work / server.run(job).seconds


def start_up(options: Options) -> str:
    models = default_pair(options)
    launches = []
    # The first launch brings the files into the page cache, and is the one left idle.
    with serve_quire(options, models) as (text, _):
        text.run(random_text_job(1, 16, 8))
        time.sleep(0.5)
        assert text.pid is not None
        before = host.cpu_seconds(text.pid)
        time.sleep(IDLE_SECONDS)
        idle = (host.cpu_seconds(text.pid) - before) / IDLE_SECONDS
    for _ in range(3):
        start = time.perf_counter()
        with serve_quire(options, models):
            launches.append(time.perf_counter() - start)
    ready = f"{statistics.median(launches):.2f} s ({min(launches):.2f} to {max(launches):.2f})"
    return table([" + ".join(DEFAULT_PAIR), ""], [["Launch to ready", ready], ["Idle, of one core", f"{idle:.3%}"]])


def streams(options: Options) -> str:
    counts = [1, 2, 4, 8, 16, 32, 64]
    with serve_quire(options, [Model(options.model, options.cache)]) as (server,):
        server.run(random_text_job(1, 16, 8))
        rates = [rate(server, random_text_job(count, 16, 128)) for count in counts]
    return table([f"Streams of {options.model}", *map(str, counts)], [["New tokens/s", *map(figure, rates)]])


def contexts(options: Options) -> str:
    lengths, new_tokens = [128, 512, 2048, 4096, 8192], 32
    prompt = random_prompt(lengths[-1])
    gaps = []
    with serve_quire(options, [Model(options.model, options.cache)]) as (server,):
        for length in lengths:
            # Each prompt extends the last, so the prefix cache spares most of the untimed work.
            times = list(server.stream(prompt[: length - new_tokens], new_tokens))
            gaps.append(1000 * (times[-1] - times[0]) / (new_tokens - 1))
    header = [f"Context of {options.model}", *(f"{length:,}" for length in lengths)]
    return table(header, [["ms per token", *map(figure, gaps)]])


def gaps_during(server: Server, disturb: Callable[[], object]) -> list[str]:
    """The median and longest gap of a running stream while `disturb` runs, and how long that took."""
    with closing(server.stream(random_prompt(16), 4000)) as events, ThreadPoolExecutor(1) as pool:
        times = [list(itertools.islice(events, 8))[-1]]
        disturbance = pool.submit(disturb)
        for arrival in events:
            times.append(arrival)
            if disturbance.done():
                break
        else:
            raise EngineError("the stream ended before the other work did")
        disturbance.result()
    gaps = [1000 * (later - earlier) for earlier, later in itertools.pairwise(times)]
    return [figure(statistics.median(gaps)), figure(max(gaps)), figure(times[-1] - times[0])]


def stream_gaps(options: Options) -> str:
    long_file = make_job("long", options.corpus)
    with serve_quire(options, default_pair(options)) as (text, speech):
        disturbances: dict[str, Callable[[], object]] = {
            "nothing": lambda: time.sleep(1),
            f"{speech.model} on {long_file.work:.0f} s of audio": lambda: speech.run(long_file),
            "a 2,000-token prompt": lambda: text.run(random_text_job(1, 2000, 1)),
        }
        rows = [[name, *gaps_during(text, disturb)] for name, disturb in disturbances.items()]
    return table([f"A {DEFAULT_PAIR[0]} stream beside", "Median gap, ms", "Longest gap, ms", "Over, s"], rows)


def neighbour(options: Options) -> str:
    workloads = ["prefill", "decode"]

    def rates(server: Server) -> list[float]:
        return [
            statistics.median(rate(server, random_text_job(*TEXT_WORKLOADS[name])) for _ in range(3))
            for name in workloads
        ]

    with serve_quire(options, [Model(options.model, options.cache)]) as (server,):
        alone = rates(server)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                shared = rates(server)
            finally:
                busy.kill()
    rows = [[name, figure(a), figure(b), f"{a / b:.2f}x"] for name, a, b in zip(workloads, alone, shared, strict=True)]
    return table([f"{options.model}, tokens/s", "Alone", "Beside one busy process", "Slower by"], rows)


MEASURES = {"start": start_up, "streams": streams, "contexts": contexts, "gaps": stream_gaps, "neighbour": neighbour}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--measures", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    parser.add_argument(
        "--model", choices=LONG_CONTEXT_MODELS, default="smollm2-135m", help="for streams, contexts and neighbour"
    )
    options = parser.parse_args()
    if "gaps" in options.measures and not (options.corpus and (options.corpus / "manifest.tsv").is_file()):
        parser.error("the gaps measure needs --corpus, a folder with manifest.tsv")
    print_measures(MEASURES, options)


if __name__ == "__main__":
    main()
