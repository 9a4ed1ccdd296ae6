"""Times --precision int4 and a GGUF file beside other servers, and scores them.

python -m benches.low_bit --gguf MODEL-Q4_K_M.gguf --peer "llama.cpp Q4_K_M=llama-server -m MODEL-Q4_K_M.gguf -t 2"

It runs the workloads prefill, decode and crowd of docs/benchmarks.md, on --checkpoint at int4 and on the file as it is
stored. It starts each --peer itself, which must serve OpenAI's API, take token ids as the prompt and honour
`ignore_eos`. The engines take turns at the same job, in an order that reverses each round. int4 is held against the
best of all peers, and the file against the best of those whose command names it.

It also times a second start, which finds the packed weights on disk, and gives decode's share of the read bandwidth.
That share counts every weight, so it means nothing for a model with experts.

With --reference it scores quire: the mean change of the true tokens' log-probabilities, and how often the best token is
the reference's. That file's `scored` lists windows. Each has its `tokens`, and for each token after the first,
transformers' `logprobs` of it and its `best` token in that place.

For a size that is not at hand, write a file with benches.seeded_gguf, and give it with --checkpoint ''.
"""

import argparse
import json
import shlex
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from benches.harness import host, tables
from benches.harness.jobs import TEXT_WORKLOADS, random_text_job
from benches.harness.markdown_table import table
from benches.harness.models import HUB_IDS, REPOSITORY
from benches.harness.options import pair
from benches.harness.reports import add_output_option, open_results, write_reports
from benches.harness.results import QUIRE, Cell, ModelResults, Results, Series
from benches.harness.rounds import progress, take_turn
from benches.harness.servers import Server, add_quire_options, launched, quire_command


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    add = parser.add_argument
    add("--checkpoint", default=HUB_IDS["smollm2-1.7b"], help="the float model for int4, or '' to leave that out")
    add("--gguf", type=Path, required=True, help="the file that quire runs as stored")
    add("--peer", type=pair, action="append", default=[], metavar="NAME=COMMAND", help="takes --host and --port")
    add(
        "--skip", type=pair, action="append", default=[], metavar="PEER=WORKLOAD", help="leave a peer out of a workload"
    )
    add("--workloads", nargs="*", choices=list(TEXT_WORKLOADS), default=list(TEXT_WORKLOADS))
    add("--rounds", type=int, default=3, help="of prefill and decode; crowd has one")
    add("--reference", type=Path, help="JSON whose `scored` has windows of tokens, logprobs and best")
    add("--kernel-benches", type=Path, default=REPOSITORY / "build/kernel_benches", help="measures read bandwidth")
    add_output_option(parser)
    return parser.parse_args()


def accuracy(server: Server, reference: Path) -> list[str]:
    """The mean change of the given tokens' log-probabilities, and how often the best token is the reference's."""
    changes, agreements = [], []
    for window in json.loads(reference.read_text())["scored"]:
        body = {"prompt": window["tokens"], "max_tokens": 0, "echo": True, "logprobs": 1}
        scores = server.ask("/v1/completions", body)["choices"][0]["logprobs"]
        changes += [abs(a - b) for a, b in zip(scores["token_logprobs"][1:], window["logprobs"], strict=True)]
        for top, best in zip(scores["top_logprobs"][1:], window["best"], strict=True):
            agreements.append(max(top, key=top.get) == server.ask("/detokenize", {"tokens": [best]})["prompt"])
    return [f"{statistics.mean(changes):.3f}", f"{statistics.mean(agreements):.1%}"]


def measure(workload: str, servers: list[Server], rounds: int) -> dict[str, Series]:
    series = {server.name: Series() for server in servers}
    for number in range(rounds):
        job = random_text_job(*TEXT_WORKLOADS[workload])
        for server in reversed(servers) if number % 2 else servers:
            take_turn(server, job, series[server.name])
            progress(f"{workload}, round {number + 1}: {server.name} {series[server.name].rates[-1]:.1f}/s")
    return series


def main() -> None:
    options = parse_options()
    results = open_results(options.output, Results(host.processor(), options.threads, options.isa))
    flags, rivals, facts = {}, {}, {}
    if options.checkpoint:
        int4 = Path(options.checkpoint).name.removesuffix("-Instruct") + " int4"
        flags[int4] = [f"--model=m={options.checkpoint}", "--precision=int4"]
        rivals[int4] = [name for name, _ in options.peer]
    flags[options.gguf.stem] = [f"--model=m={options.gguf}"]
    rivals[options.gguf.stem] = [name for name, command in options.peer if options.gguf.name in command]
    with ExitStack() as stack:

        def start(name: str, command: list[str], ready_path: str) -> Server:
            url, pid = stack.enter_context(launched(command, ready_path))
            return Server(name, url, "m", pid)

        ours = []
        for name, chosen in flags.items():
            # The first start leaves the packed weights on disk.
            with launched(quire_command(options, *chosen), "/ready"):
                pass
            began = time.perf_counter()
            ours.append(start(name, quire_command(options, *chosen), "/ready"))
            facts[name] = [f"{time.perf_counter() - began:.2f}", f"{ours[-1].weight_bytes() / 1e6:,.0f}"]
        peers = [start(name, shlex.split(command), "/health") for name, command in options.peer]

        for workload in options.workloads:
            taking_part = ours + [peer for peer in peers if (peer.name, workload) not in options.skip]
            series = measure(workload, taking_part, 1 if workload == "crowd" else options.rounds)
            for server in ours:
                cell = Cell({QUIRE: series[server.name]} | {n: series[n] for n in rivals[server.name] if n in series})
                results.models.setdefault(server.name, ModelResults()).cells[workload] = cell
            write_reports(results, options.output)
            if workload == "decode":
                bandwidth = host.read_bandwidth(options.kernel_benches, options.threads)
                for server in ours:
                    share = series[server.name].rate * server.weight_bytes() / bandwidth
                    print(f"{server.name}: decode reads its weights at {share:.0%} of {bandwidth / 1e9:.1f} GB/s")
        for server in ours:
            facts[server.name].append(f"{(server.peak_memory() or 0) / 1e6:,.0f}")
            facts[server.name] += accuracy(server, options.reference) if options.reference else ["", ""]

    print(tables.markdown(results))
    header = ["Weights", "Second start, s", "Weights, MB", "Peak, MB", "Change", "Same best token"]
    print(table(header, [[name, *values] for name, values in facts.items()]))


if __name__ == "__main__":
    main()
