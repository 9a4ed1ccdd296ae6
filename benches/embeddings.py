"""Compares embeddings and reranking with sentence-transformers, and times embeddings against three peers.

python -m benches.embeddings accuracy [--precision fp32]
python -m benches.embeddings speed [--llama-server PROGRAM] [--rounds 5]
python -m benches.embeddings gaps

- accuracy gives the cosine between quire's vectors and those of sentence-transformers in fp32: the mean, and the worst
  in each group of texts. It checks that a vector has the same bits alone and in a batch. For the reranker it compares
  the logits and the order of 50 documents, for each of 10 queries.
- speed times all-MiniLM-L6-v2 from text to vectors, on 512 sentences, on 96 passages, and on one query at a time. quire
  and llama.cpp are reached over HTTP. The libraries run in this process, and get batches sorted by length. Each peer
  runs in the fastest of several batch sizes and number formats, and ONNX Runtime on the faster of the published graph
  and a fused one. A ratio is the median of rounds that go through all engines in turn, with its range.
- gaps streams from SmolLM2-135M, alone and while another client sends long texts to e5-small-v2 without a break.

The English prose is Python's language reference, which comes with the interpreter. The other texts are model-written.
"""

import argparse
import itertools
import os
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benches.harness import embedders, host
from benches.harness.embedders import Embed
from benches.harness.markdown_table import table
from benches.harness.servers import Server, add_quire_options, launched, quire_command
from benches.harness.tables import figure

TIMED = "sentence-transformers/all-MiniLM-L6-v2"
TIMED_LIMIT = 256
EMBEDDERS = [TIMED, "intfloat/e5-small-v2", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
STREAMED = "HuggingFaceTB/SmolLM2-135M-Instruct"
PUBLISHED_ONNX = "Xenova/all-MiniLM-L6-v2"

# Model-written.
OTHER_LANGUAGES = [
    "Die Fähre legt um sieben Uhr ab, und die Möwen folgen ihr bis zur letzten Boje.",
    "Le dernier train pour Lyon part à minuit ; après, il faut attendre jusqu'à l'aube.",
    "¿Cuánto cuesta un billete de ida y vuelta a Sevilla?",
    "Вчера весь день шёл снег, и дороги к вечеру закрыли.",
    "図書館は月曜日が休みで、ほかの日は夜八時まで開いています。",
    "这家饭馆的面条是手工做的，所以要多等十分钟。",
    "내일 아침 회의는 열 시로 미뤄졌습니다.",
    "يفتح المتحف أبوابه في التاسعة صباحاً ويغلق عند الغروب.",
    "बारिश के कारण आज का मैच रद्द कर दिया गया।",
    "Το πλοίο για την Κρήτη φεύγει κάθε βράδυ.",
    "ร้านกาแฟนี้เปิดตั้งแต่หกโมงเช้า",
    "Hôm nay trời đẹp nên chúng tôi đi bộ ra hồ.",
]
ODDITIES = ["", " ", "a", "?", "42", "ok", "Paris", "🙂🎉", "3.14159 2.71828 1.41421", "NO WAY"]
REPEATED = ["the " * 200, "!" * 90, "word " * 600, "ha " * 20, "-" * 40, "hello world " * 50]
QUESTIONS = [
    "How do I catch an exception?",
    "what does the with statement do",
    "difference between a list and a tuple",
    "How are strings formatted?",
    "When is an object garbage collected?",
    "how to set a breakpoint in the debugger",
    "What is a metaclass?",
    "operator precedence",
    "Can a function have default arguments?",
    "What time does the ferry leave?",
]


def prose() -> list[str]:
    """The sentences of Python's language reference, which comes with the interpreter."""
    text = " ".join(re.sub(r"[-=*+|]{4,}", " ", " ".join(topics[name] for name in sorted(topics))).split())
    return list(dict.fromkeys(re.split(r"(?<=[a-z]\.) (?=[A-Z])", text)))


def sentences(count: int) -> list[str]:
    return random.Random(1).sample([sentence for sentence in prose() if len(sentence) <= 200], count)


def passages(count: int, least_words: int, most_words: int) -> list[str]:
    words, chance = " ".join(prose()).split(), random.Random(2)
    starts = chance.sample(range(len(words) - most_words), count)
    return [" ".join(words[start : start + chance.randint(least_words, most_words)]) for start in starts]


def download(model: str, *more_files: str) -> Path:
    from huggingface_hub import snapshot_download

    files = ["*.json", "vocab.txt", "model.safetensors", *more_files]
    return Path(snapshot_download(model, allow_patterns=files, ignore_patterns=["openvino/*"]))


def fitting_passages(count: int) -> list[str]:
    """No engine has to cut these."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(download(TIMED) / "tokenizer.json"))
    tokenizer.no_truncation()
    return [text for text in passages(2 * count, 80, 160) if len(tokenizer.encode(text)) <= TIMED_LIMIT][:count]


def cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = left.astype(np.float64), right.astype(np.float64)
    return (left * right).sum(1) / np.linalg.norm(left, axis=1) / np.linalg.norm(right, axis=1)


def embedding_row(url: str, model: str) -> list[str]:
    mixed = [" ".join(random.Random(seed).sample(OTHER_LANGUAGES, 2 + seed)) for seed in range(10)]
    groups = [sentences(200) + QUESTIONS, passages(40, 100, 600), OTHER_LANGUAGES + mixed, ODDITIES, REPEATED]
    ours = embedders.over_http(Server("quire", url, model, None), truncate=True)
    reference = embedders.sentence_transformers(download(model), batch=8)
    found = [cosines(ours(texts), reference(texts)) for texts in groups]
    texts = [text for group in groups for text in group]
    alone = np.concatenate([ours([text]) for text in texts])
    same = "yes" if alone.tobytes() == ours(texts).tobytes() else "NO"
    return [model, f"{np.concatenate(found).mean():.5f}", *(f"{group.min():.5f}" for group in found), same]


def reranking_report(url: str) -> str:
    from sentence_transformers import CrossEncoder

    reference, server = CrossEncoder(str(download(RERANKER)), device="cpu"), Server("quire", url, RERANKER, None)
    documents = sentences(30) + passages(20, 40, 400)
    errors, swapped_gaps, same_best = [], [0.0], 0
    for query in QUESTIONS:
        expected = reference.predict([(query, document) for document in documents], batch_size=4)
        results = server.ask("/v1/rerank", {"query": query, "documents": documents, "truncate": True})["results"]
        errors += [abs(result["relevance_score"] - expected[result["index"]]) for result in results]
        in_our_order = [expected[result["index"]] for result in results]
        swapped_gaps += [later - first for first, later in itertools.combinations(in_our_order, 2) if later > first]
        same_best += results[0]["index"] == expected.argmax()
    pairs = len(QUESTIONS) * len(documents) * (len(documents) - 1) // 2
    return (
        f"{RERANKER}: the same best document for {same_best} of {len(QUESTIONS)} queries. Logits differ by "
        f"{statistics.mean(errors):.3f} on average and {max(errors):.3f} at most. {len(swapped_gaps) - 1} of {pairs} "
        f"pairs change places, and the reference has none of those more than {max(swapped_gaps):.3f} apart."
    )


def measure_accuracy(options: argparse.Namespace) -> None:
    models = [f"--model={model}={download(model)}" for model in [*EMBEDDERS, RERANKER]]
    with launched(quire_command(options, *models, "--precision", options.precision), "/ready") as (url, _):
        header = ["Model", "Mean cosine", "Worst sentence", "Long", "Other languages", "Odd", "Repeats", "Same bits"]
        print(table(header, [embedding_row(url, model) for model in EMBEDDERS]))
        print(reranking_report(url))


def peer_settings(options: argparse.Namespace, servers: ExitStack) -> dict[str, dict[str, Embed]]:
    """For each peer, the ways of running it that are tried."""
    from huggingface_hub import hf_hub_download

    folder = download(TIMED)
    options.cache.mkdir(parents=True, exist_ok=True)
    plain = Path(hf_hub_download(PUBLISHED_ONNX, "onnx/model.onnx"))
    graphs = {
        "published": Path(hf_hub_download(PUBLISHED_ONNX, "onnx/model_quantized.onnx")),
        "fused": embedders.fuse_and_quantize(plain, folder, options.cache / "minilm-fused-int8.onnx"),
    }
    peers = {
        "sentence-transformers": {
            f"{precision}, batch {batch}": embedders.sentence_transformers(folder, batch, precision)
            for precision, batch in itertools.product(["float32", "bfloat16"], [8, 32])
        },
        "ONNX Runtime int8": {
            f"{kind}, batch {batch}": embedders.onnx_runtime(folder, graphs[kind], options.threads, batch)
            for kind, batch in itertools.product(graphs, [1, 4, 16, 64])
        },
    }
    for kind, batch in itertools.product(["Q8_0", "F16"], [512, 2048]) if options.llama_server else []:
        file = embedders.write_bert_gguf(folder, options.cache / f"minilm-{kind}.gguf", quantized=kind == "Q8_0")
        flags = f"--embeddings -t {options.threads} -np 16 -c 8192 -b {batch} -ub {batch} --cache-ram 0 --log-disable"
        url, _ = servers.enter_context(launched([options.llama_server, "-m", str(file), *flags.split()], "/health"))
        embed = embedders.over_http(Server("llama.cpp", url, "", None))
        peers.setdefault("llama.cpp", {})[f"{kind}, {batch} tokens"] = embed
    return peers


def seconds_for(embed: Embed, calls: list[list[str]]) -> float:
    # The engine before may still be spinning.
    time.sleep(0.2)
    start = time.perf_counter()
    for texts in calls:
        embed(texts)
    return time.perf_counter() - start


def speed_rows(ours: Embed, peers: dict[str, dict[str, Embed]], calls: list[list[str]], rounds: int) -> list[list[str]]:
    """Each peer runs in its fastest setting, found on a part of the texts. Rounds go through all engines in turn."""
    trial = [texts[:128] for texts in calls[:32]] if len(calls[0]) > 128 else [texts[:32] for texts in calls[:32]]
    engines = {"quire": ours}
    for peer, settings in peers.items():
        best = min(settings, key=lambda name: min(seconds_for(settings[name], trial) for _ in range(2)))
        engines[f"{peer} ({best})"] = settings[best]
    reference = peers["sentence-transformers"]["float32, batch 8"](calls[0])
    worst = {name: cosines(embed(calls[0]), reference).min() for name, embed in engines.items()}
    times = [{name: seconds_for(embed, calls) for name, embed in engines.items()} for _ in range(rounds)]
    rows = []
    for name in engines:
        rate = sum(map(len, calls)) / statistics.median(one[name] for one in times)
        ratios = [one[name] / one["quire"] for one in times]
        lead = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})" if name != "quire" else ""
        rows.append([name, figure(rate), lead, f"{worst[name]:.5f}"])
    return rows


def measure_speed(options: argparse.Namespace) -> None:
    workloads = {
        "sentences": [sentences(512)],
        "passages": [fitting_passages(96)],
        "queries": [[question] for question in QUESTIONS * 20],
    }
    with ExitStack() as servers:
        url, _ = servers.enter_context(launched(quire_command(options, f"--model=timed={download(TIMED)}"), "/ready"))
        server = Server("quire", url, "timed", None)
        peers = peer_settings(options, servers)
        for name in options.workloads or workloads:
            calls = workloads[name]
            tokens = sum(server.ask("/v1/embeddings", {"input": texts})["usage"]["total_tokens"] for texts in calls)
            count = sum(map(len, calls))
            print(f"{name}: {count} texts of {tokens / count:.0f} tokens on average, {len(calls[0])} to a call\n")
            rows = speed_rows(embedders.over_http(server), peers, calls, options.rounds)
            print(table(["Engine", "Texts a second", "quire's lead", "Worst cosine"], rows), flush=True)


def measure_gaps(options: argparse.Namespace) -> None:
    """The pauses in a stream, alone and while another client sends long texts without a break."""
    embedder, texts = EMBEDDERS[1], passages(64, 300, 600)
    models = [f"--model={embedder}={download(embedder)}", f"--model={STREAMED}"]
    with launched(quire_command(options, *models), "/ready") as (url, _), ThreadPoolExecutor(1) as pool:
        embed = embedders.over_http(Server("quire", url, embedder, None), truncate=True)
        for load in "alone", f"beside {embedder}":
            stream = pool.submit(list, Server("quire", url, STREAMED, None).stream([1, 2, 3], 400))
            while load != "alone" and not stream.done():
                embed(texts)
            gaps = 1000 * np.diff(stream.result())
            print(f"{STREAMED} {load}: median gap {np.median(gaps):.0f} ms, longest {gaps.max():.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    measures = {"accuracy": measure_accuracy, "speed": measure_speed, "gaps": measure_gaps}
    parser.add_argument("measure", choices=measures)
    add_quire_options(parser)
    parser.add_argument("--precision", default="int8", help="quire's, for accuracy")
    parser.add_argument("--llama-server", help="llama.cpp's program; without it, that peer is left out")
    parser.add_argument("--workloads", nargs="+", choices=["sentences", "passages", "queries"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS=str(options.threads))
    print(f"{host.processor()}, {options.threads} threads\n")
    measures[options.measure](options)


if __name__ == "__main__":
    main()
