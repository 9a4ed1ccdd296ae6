"""Measures models that take turns under one limit, and prompts that come from disk.

python -m benches.swapping --recording FILE

- swaps serves, on demand and at int8, models that cannot fit together in --limit. Each request goes to one of them at
  random, with 8 to 64 tokens of prompt and 2 to 8 of reply, or with the recording. One more client streams replies of
  128 tokens from the first model without a pause. It reports loads, latency, resident memory and the gaps in streams.
- restarts gives the time to the first token after 4,000 random ones, each time in a new process: computed, read from
  --prefix-cache-dir through the page cache, and read with the files dropped from that cache. It checks that the
  log-probabilities are the same bits. A memory card is far slower than a server's disk.
"""

import argparse
import itertools
import os
import random
import signal
import statistics
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benches.harness.host import proc_field
from benches.harness.jobs import random_prompt
from benches.harness.markdown_table import table
from benches.harness.measures import print_measures
from benches.harness.models import Model
from benches.harness.servers import OPENER, Server, add_quire_options, serve_quire
from benches.harness.tables import figure

MIB = 2**20
PROMPT_TOKENS = 4000

Options = argparse.Namespace


def resident_mib(server: Server) -> float:
    return int((proc_field(f"/proc/{server.pid}/status", "VmRSS") or "0").split()[0]) / 1024


def stream_gaps(server: Server, prompt_tokens: int, new_tokens: int) -> list[float]:
    times = list(server.stream(random_prompt(prompt_tokens), new_tokens))
    return [later - earlier for earlier, later in itertools.pairwise(times)]


def measure_swaps(options: Options) -> str:
    """One client streams from the first model without a pause, and the others pick a model at random each time."""
    models = [Model(name, options.cache) for name in options.models]
    with serve_quire(options, models, "--on-demand", f"--memory-limit={options.limit}MiB") as servers:
        first = servers[0]
        empty = resident_mib(first)
        gaps: list[float] = []
        done = threading.Event()

        def keep_streaming() -> None:
            while not done.is_set():
                gaps.extend(stream_gaps(first, 16, 128))

        def request(seed: int) -> float:
            chance = random.Random(seed)
            model, server = chance.choice(list(zip(models, servers, strict=True)))
            sent = time.perf_counter()
            if model.is_speech:
                server.transcribe_file(options.recording)
            else:
                gaps.extend(stream_gaps(server, chance.randint(8, 64), chance.randint(2, 8)))
            return time.perf_counter() - sent

        started = time.perf_counter()
        with ThreadPoolExecutor(options.clients + 1) as clients:
            streamer = clients.submit(keep_streaming)
            try:
                latencies = list(clients.map(request, range(options.requests)))
            finally:
                done.set()
            streamer.result()
        seconds = time.perf_counter() - started
        loads, full = first.metric("model_loads_total"), resident_mib(first)
        for server in servers:
            OPENER.open(urllib.request.Request(f"{server.url}/admin/models/{server.model}", method="DELETE")).close()
        rows = [
            ["Requests, none failed", f"{len(latencies)} in {seconds:.0f} s"],
            ["Loads", f"{loads:.0f}"],
            ["Latency, median and longest, s", f"{figure(statistics.median(latencies))}, {figure(max(latencies))}"],
            ["Limit and peak, MiB", f"{options.limit}, {(first.peak_memory() or 0) / MIB:.0f}"],
            ["Resident: before, after, and unloaded, MiB", f"{empty:.0f}, {full:.0f}, {resident_mib(first):.0f}"],
            [
                f"Gap in streams, of {len(gaps)}: 99.9th percentile and longest, ms",
                f"{1000 * statistics.quantiles(gaps, n=1000)[-1]:.0f}, {1000 * max(gaps):.0f}",
            ],
        ]
    return table(["Measure", "Result"], rows)


def first_token(options: Options, model: Model, folder: str, prompt: list[int]) -> tuple[float, object]:
    """In a new process, which has finished writing when this returns."""
    with serve_quire(options, [model], f"--prefix-cache-dir={folder}") as (server,):
        body = {"prompt": prompt, "temperature": 0, "logprobs": 5, "ignore_eos": True}
        sent = time.perf_counter()
        server.ask("/v1/completions", body | {"max_tokens": 1})
        seconds = time.perf_counter() - sent
        logprobs = server.ask("/v1/completions", body | {"max_tokens": 16})["choices"][0]["logprobs"]
        assert server.pid is not None
        os.kill(server.pid, signal.SIGTERM)
        os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    return seconds, logprobs


def drop_from_page_cache(folder: str) -> None:
    for path in Path(folder).rglob("*.*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_restarts(options: Options) -> str:
    rows = []
    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.restart_models:
        model, prompt = Model(name, options.cache), random_prompt(PROMPT_TOKENS)
        with tempfile.TemporaryDirectory(dir=options.cache) as folder:
            computed, expected = first_token(options, model, folder, prompt)
            stored = sum(path.stat().st_size for path in Path(folder).rglob("*.*"))
            warm, warm_logprobs = first_token(options, model, folder, prompt)
            drop_from_page_cache(folder)
            cold, cold_logprobs = first_token(options, model, folder, prompt)
        same = "yes" if warm_logprobs == expected == cold_logprobs else "NO"
        times = [f"{figure(seconds)} ({computed / seconds:.1f}x)" for seconds in (warm, cold)]
        rows.append([name, f"{stored / MIB:.0f}", figure(computed), *times, same])
    return table(
        ["Model", "On disk, MiB", "Computed, s", "From the page cache, s", "From the disk, s", "Same bits"], rows
    )


MEASURES = {"swaps": measure_swaps, "restarts": measure_restarts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--models", nargs="+", default=["smollm2-135m", "gpt2", "smollm2-360m", "whisper-base"])
    parser.add_argument("--restart-models", nargs="+", default=["smollm2-135m", "smollm2-360m", "smollm2-1.7b"])
    parser.add_argument("--recording", type=Path, help="a short one, for the speech model")
    parser.add_argument("--limit", type=int, default=860, help="in MiB")
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=8)
    options = parser.parse_args()
    if "swaps" in options.measures and options.recording is None:
        parser.error("swaps needs --recording")
    print_measures(MEASURES, options)


if __name__ == "__main__":
    main()
