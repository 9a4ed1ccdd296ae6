"""Scores a small multiple-choice task with lm-eval, through quire and through its own transformers backend.

It fails unless fp32 gives the same answer to every question, and log-likelihoods within 0.001.

pip install 'lm-eval[api,hf]'; python -m benches.lm_eval_check

GPT-2 answers 37 generated questions, each of which asks for the next word of a series and has four choices. lm-eval
scores them once with transformers in fp32, and then as a `local-completions` client of quire at fp32 and at int8.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

import datasets
import lm_eval
from lm_eval.tasks import TaskManager

from benches.harness.markdown_table import table
from benches.harness.models import Model
from benches.harness.servers import add_quire_options, serve_quire

TOLERANCE = 0.001
SERIES = [
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "January February March April May June July August September October November December",
    "Mercury Venus Earth Mars Jupiter Saturn Uranus Neptune",
    "alpha beta gamma delta epsilon zeta eta theta iota kappa",
    "ichi ni san shi go roku shichi hachi kyū jū",
]


def write_task(folder: Path) -> None:
    """Each question asks for the next word of a series. Many choices take several tokens."""
    choose, questions = random.Random(1), []
    for words in map(str.split, SERIES):
        for at in range(2, len(words)):
            choices = sorted([words[at], *choose.sample(words[:at] + words[at + 1 :], 3)])
            text = f"In order: {words[at - 2]}, {words[at - 1]},"
            questions.append({"text": text, "choices": choices, "label": choices.index(words[at])})
    (folder / "series.jsonl").write_text("".join(json.dumps(question) + "\n" for question in questions))
    task = {
        "task": "series",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "series.jsonl")}, "cache_dir": str(folder)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    (folder / "series.yaml").write_text(json.dumps(task))


def evaluate(folder: Path, backend: str, **arguments: Any) -> tuple[float, list[list[float]]]:
    """The accuracy, and the log-likelihood of each choice of each question."""
    tasks = TaskManager(include_path=str(folder), include_defaults=False)
    report = lm_eval.simple_evaluate(backend, arguments, ["series"], batch_size=8, device="cpu", task_manager=tasks)
    samples = sorted(report["samples"]["series"], key=lambda sample: sample["doc_id"])
    likelihoods = [[likelihood for likelihood, _ in sample["filtered_resps"]] for sample in samples]
    return report["results"]["series"]["acc,none"], likelihoods


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_quire_options(parser)
    options = parser.parse_args()
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # else it reports even a local file's loading to its server
    model = Model("gpt2", options.cache)
    with tempfile.TemporaryDirectory() as name:
        write_task(folder := Path(name))
        scores = {"transformers": evaluate(folder, "hf", pretrained=str(model.checkpoint), dtype="float32")}
        for precision in ("fp32", "int8"):
            with serve_quire(options, [model], "--precision", precision) as (server,):
                client = {"base_url": f"{server.url}/v1/completions", "tokenizer": str(model.checkpoint)}
                scores[precision] = evaluate(folder, "local-completions", model=model.name, **client)

    expected, rows, agrees = scores["transformers"][1], [], {}
    for name, (accuracy, likelihoods) in scores.items():
        pairs = list(zip(likelihoods, expected, strict=True))
        same = sum(ours.index(max(ours)) == theirs.index(max(theirs)) for ours, theirs in pairs)
        change = max(abs(a - b) for ours, theirs in pairs for a, b in zip(ours, theirs, strict=True))
        agrees[name] = same == len(pairs) and change <= TOLERANCE
        rows.append([name, f"{accuracy:.1%}", f"{same} of {len(pairs)}", f"{change:.5f}"])
    print(table(["GPT-2", "Accuracy", "Same answer", "Largest change of a log-likelihood"], rows))
    if not agrees["fp32"]:
        raise SystemExit("fp32 differs from transformers")


if __name__ == "__main__":
    main()
