"""Times quire over HTTP against its peers on six workloads.

python -m benches.workloads --corpus FOLDER --output FOLDER

docs/benchmarks.md defines the workloads and the corpus. Decoding is greedy and weights have 8 bits. `agreement`
continues 16 openings of sentences by 24 tokens, and gives the share of greedy choices that equal quire's at fp32, up to
each reply's first difference. bigcode-shape is a GPT-BigCode with random weights and one KV head. The three largest
models run only when --models names them.

A cell is one workload on one model. After a warm-up the engines take turns at the same job, in an order that reverses
each round. A peer below 75% of the best peer drops out of later rounds. The ratio is the median, over the rounds, of
quire's rate over the best peer's, and its spread is the lowest and the highest round. A later run adds its cells to
those in --output, and replaces any that it repeats.

The report also has each process's peak resident memory, with loading and for a library the Python interpreter. In its
latencies, each request of a library's batch has that of the whole batch. It sets quire's parameters x tokens/s in
decode beside the read bandwidth, which is measured straight afterwards.

Each library runs in its own process and is timed there, so it pays nothing for HTTP:

- CTranslate2 is converted to int8 on first use. It reads the prompt in one pass, and takes crowd as one batch.
- faster-whisper is converted likewise, and has no timestamps or fallback. clips is batched and split among replicas,
  and long goes through its batched pipeline.
- ONNX Runtime runs Parakeet through onnx-asr, from benches.parakeet_onnx, with no speech detector. It gives one thread
  to each clip of clips, and to each piece of long, which is cut at pauses. It cannot be held to AVX2.
- llama.cpp is llama-cpp-python, compiled for the host, through the batch API, with flash attention except in batches of
  requests. Make its file with llama.cpp's `convert_hf_to_gguf.py --outtype q8_0`. For --isa avx2, set
  LLAMA_CPP_LIB_PATH to its libraries built without AVX-512.

Any server of OpenAI's API joins with --server, for one model at a time. A text server must take token ids as the prompt
and honour `ignore_eos`. Its threads and instruction set are yours to set. Give whisper.cpp's server `-nt -nf -bo 1 -nlp
--inference-path /v1/audio/transcriptions`.

Slow peers take most of a run's time, so screen them once on the same processor and threads. The second run then leaves
out each peer that was below 75% of the best in a cell, and its table names them:

python -m benches.workloads --corpus FOLDER --no-quire --short --rounds 1 --output build/screening
python -m benches.workloads --corpus FOLDER --screening build/screening/results.json
"""

import argparse
import importlib.metadata
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benches.harness import accuracy, host, tables
from benches.harness.child import in_child
from benches.harness.jobs import (
    SPEECH_WORKLOADS,
    TEXT_WORKLOADS,
    WORKLOADS,
    Engine,
    EngineError,
    SpeechJob,
    make_job,
    read_recordings,
)
from benches.harness.libraries import CTranslate2, FasterWhisper, LlamaCpp, OnnxAsr
from benches.harness.models import HUB_IDS, REPOSITORY, Model
from benches.harness.options import pair
from benches.harness.reports import add_output_option, open_results, write_reports
from benches.harness.results import QUIRE, ModelResults, Results
from benches.harness.rounds import measure_cell, progress, screened_out
from benches.harness.servers import Server, add_quire_options, serve_quire

PACKAGES = {
    "CTranslate2": "ctranslate2",
    "faster-whisper": "faster-whisper",
    "llama.cpp": "llama-cpp-python",
    "ONNX Runtime": "onnxruntime",
}
AVX2_ENVIRONMENT = {"CT2_FORCE_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

# The largest are slow, and run only when they are named.
USUAL_MODELS = [name for name in HUB_IDS if name not in ("smollm2-1.7b", "whisper-large-v3-turbo", "parakeet")]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    add, add_pair = parser.add_argument, partial(parser.add_argument, type=pair, action="append", default=[])
    add("--models", nargs="+", choices=list(HUB_IDS), default=USUAL_MODELS)
    add("--workloads", nargs="+", choices=[*WORKLOADS, "agreement"], default=[*WORKLOADS, "agreement"])
    add("--peers", nargs="*", choices=list(PACKAGES), default=list(PACKAGES), help="the libraries to run")
    add("--rounds", type=int, default=5, help="the most rounds in a cell")
    add("--cell-seconds", type=float, default=60, help="repeat a cell only while it stays within this time")
    add("--no-quire", action="store_true", help="measure the peers alone")
    add("--short", action="store_true", help="fewer clips, for screening and tuning")
    add("--screening", type=Path, help="an earlier results.json: leave out the peers that were far from the best")
    add("--kernel-benches", type=Path, default=REPOSITORY / "build/kernel_benches", help="measures read bandwidth")
    add_output_option(parser)
    add_pair("--server", metavar="NAME=URL", help="an OpenAI-compatible server that holds the chosen model")
    add_pair("--server-pid", metavar="NAME=PID", help="its process, for peak memory")
    add_pair("--gguf", metavar="MODEL=FILE", help="a Q8_0 file for llama.cpp (default: CACHE/gguf/MODEL.gguf)")
    add_pair("--skip", metavar="PEER=WORKLOAD", help="leave a peer out of a workload")
    options = parser.parse_args()
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.server and len(options.models) != 1:
        parser.error("--server needs --models with the one model that the server holds")
    models = [Model(name, options.cache) for name in options.models]
    if any(model.is_speech and chosen_workloads(model, options) for model in models) and not (
        options.corpus and (options.corpus / "manifest.tsv").is_file()
    ):
        parser.error("the speech workloads need --corpus, a folder with manifest.tsv")
    return options


def chosen_workloads(model: Model, options: argparse.Namespace) -> list[str]:
    return [name for name in (SPEECH_WORKLOADS if model.is_speech else TEXT_WORKLOADS) if name in options.workloads]


def library_peers(model: Model, options: argparse.Namespace) -> dict[str, Callable[[], object]]:
    peers: dict[str, Callable[[], object]] = {}
    if model.is_speech:
        if model.is_parakeet and "ONNX Runtime" in options.peers:
            if options.isa == "avx2":
                progress(f"{model.name}: ONNX Runtime is left out, since it cannot be held to AVX2")
            else:
                peers["ONNX Runtime"] = partial(OnnxAsr, model.onnx_asr_folder(), options.threads)
        if model.is_whisper and "faster-whisper" in options.peers:
            peers["faster-whisper"] = partial(FasterWhisper, model.ctranslate2_folder(), options.threads)
        return peers
    if "CTranslate2" in options.peers:
        peers["CTranslate2"] = partial(CTranslate2, model.ctranslate2_folder(), options.threads)
    if "llama.cpp" in options.peers:
        gguf = Path(dict(options.gguf).get(model.name, options.cache / "gguf" / f"{model.name}.gguf"))
        if gguf.is_file():
            peers["llama.cpp"] = partial(LlamaCpp, gguf, options.threads, options.isa)
        else:
            progress(f"{model.name}: llama.cpp is left out, since {gguf} does not exist (see --gguf)")
    return peers


def start_engines(stack: ExitStack, model: Model, options: argparse.Namespace, results: Results) -> list[Engine]:
    engines: list[Engine] = [] if options.no_quire else [*stack.enter_context(serve_quire(options, [model]))]
    environment = AVX2_ENVIRONMENT if options.isa == "avx2" else {}
    for name, make in library_peers(model, options).items():
        engines.append(stack.enter_context(in_child(name, make, environment)))
        results.versions[PACKAGES[name]] = importlib.metadata.version(PACKAGES[name])
    pids = {name: int(pid) for name, pid in options.server_pid}
    engines += [Server(name, url, HUB_IDS[model.name] or model.name, pids.get(name)) for name, url in options.server]
    if model.is_speech:
        warm_up = SpeechJob(read_recordings(options.corpus, "en/", 1), at_once=1)
        for engine in engines:
            engine.prepare(warm_up)
            engine.run(warm_up)
    return engines


def measure_agreement(model: Model, engines: list[Engine], options: argparse.Namespace, into: ModelResults) -> None:
    job = accuracy.agreement_job(model.tokenizer)
    with serve_quire(options, [model], "--precision", "fp32") as (exact,):
        reference = exact.run(job)
    for engine in engines:
        engine.prepare(job)
        into.agreement[engine.name] = accuracy.agreement(reference, engine.run(job), model.tokenizer)


def peers_left_out(model: Model, workload: str, options: argparse.Namespace, screening: Results) -> dict[str, str]:
    earlier = screening.models.get(model.name, ModelResults()).cells.get(workload)
    reasons = screened_out(earlier) if earlier else {}
    return reasons | {peer: "by --skip" for peer, skipped in options.skip if skipped == workload}


def compare_with_memory(model: Model, rate: float, options: argparse.Namespace, into: ModelResults) -> None:
    into.parameters_per_second = model.parameters_read_per_token() * rate
    into.read_bandwidth = None
    if options.kernel_benches.is_file():
        into.read_bandwidth = host.read_bandwidth(options.kernel_benches, options.threads)
    else:
        progress(f"read bandwidth is left out, since {options.kernel_benches} does not exist (see --kernel-benches)")


def measure_model(model: Model, options: argparse.Namespace, results: Results, screening: Results) -> None:
    workloads = chosen_workloads(model, options)
    wants_agreement = "agreement" in options.workloads and model.is_trained and not model.is_speech
    if not workloads and not wants_agreement:
        return
    into = results.models.setdefault(model.name, ModelResults())
    with ExitStack() as stack:
        engines = start_engines(stack, model, options, results)
        for workload in workloads:
            jobs = partial(make_job, workload, options.corpus, options.short)
            left_out = peers_left_out(model, workload, options, screening)
            running = [engine for engine in engines if engine.name not in left_out]
            cell = measure_cell(f"{model.name} {workload}", running, jobs, options.rounds, options.cell_seconds)
            cell.left_out = {engine.name: left_out[engine.name] for engine in engines if engine.name in left_out}
            into.cells[workload] = cell
            if workload == "decode" and QUIRE in cell.series:
                compare_with_memory(model, cell.series[QUIRE].rate, options, into)
            for engine in running:
                if peak := engine.peak_memory():
                    into.peak_bytes[engine.name] = max(peak, into.peak_bytes.get(engine.name, 0))
            write_reports(results, options.output)
        if wants_agreement and not options.no_quire:
            running = [engine for engine in engines if (engine.name, "agreement") not in options.skip]
            measure_agreement(model, running, options, into)


def open_screening(options: argparse.Namespace) -> Results:
    here = Results(host.processor(), options.threads, options.isa)
    if options.screening is None:
        return here
    if not options.screening.is_file():
        raise SystemExit(f"{options.screening} does not exist: make it with --no-quire --short --rounds 1")
    screening = Results.load(options.screening)
    here.short = screening.short
    if screening.setting() != here.setting():
        raise SystemExit(f"{options.screening} is from {screening.setting()}, not {here.setting()}: screen again")
    return screening


def main() -> None:
    options = parse_options()
    results = open_results(options.output, Results(host.processor(), options.threads, options.isa, options.short))
    screening = open_screening(options)
    try:
        for name in options.models:
            measure_model(Model(name, options.cache), options, results, screening)
    except EngineError as error:
        raise SystemExit(str(error)) from error
    finally:
        write_reports(results, options.output)
    print(tables.markdown(results))
    if any(cell.failures for model, _, cell in results.ordered_cells() if model in options.models):
        raise SystemExit("An engine failed: results.json has the reason.")


if __name__ == "__main__":
    main()
