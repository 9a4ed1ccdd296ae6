"""Word error rate for speech, and agreement with a reference for text."""

import re

import jiwer
from tokenizers import Tokenizer

from benches.harness.jobs import Outcome, SpeechJob, TextJob

OPENINGS = [
    "The history of the printing press begins long before",
    "To bake a good loaf of bread, you first need to",
    "When the train finally pulled into the station, she",
    "Scientists who study the deep ocean have found that",
    "The main difference between a list and a tuple in Python is",
    "On Tuesday the city council voted to approve a plan that",
    "Once upon a time, in a village at the edge of a forest,",
    "The best way to learn a foreign language as an adult is",
    "Interest rates affect the price of houses because they",
    "In the second half of the match, the home side began to",
    "A healthy diet for a growing child should include plenty of",
    "The old lighthouse keeper looked out at the storm and",
    "Photosynthesis is the process by which green plants use",
    "Before you set out on a long walk in the mountains,",
    "The museum's new exhibition brings together paintings from",
    "Dear neighbours, I am writing to let you know that",
]
PROMPT_TOKENS = 8
NEW_TOKENS = 24


def word_error_rate(job: SpeechJob, outcome: Outcome) -> float:
    return errors_in_texts([recording.transcript for recording in job.recordings], outcome.texts)


def errors_in_texts(said: list[str], heard: list[str]) -> float:
    """In lower case, with punctuation other than apostrophes removed."""

    def plain(text: str) -> str:
        return " ".join(re.sub(r"[^\w']", " ", text.lower()).split())

    return jiwer.wer(list(map(plain, said)), list(map(plain, heard)))


def agreement_job(tokenizer: Tokenizer) -> TextJob:
    """Prompts of one length, which every engine can batch without padding."""
    prompts = [tokenizer.encode(opening, add_special_tokens=False).ids[:PROMPT_TOKENS] for opening in OPENINGS]
    return TextJob(prompts, NEW_TOKENS)


def agreement(reference: Outcome, outcome: Outcome, tokenizer: Tokenizer) -> tuple[int, int]:
    """Counts the greedy choices that equal the reference's, and all that were made from the same context.

    A sequence counts up to its first difference, or to its end token, which some engines forbid under `ignore_eos`.
    """
    special = {token for token, added in tokenizer.get_added_tokens_decoder().items() if added.special}
    made = outcome.tokens or [tokenizer.encode(text, add_special_tokens=False).ids for text in outcome.texts]
    same = compared = 0
    for expected, actual in zip(reference.tokens, made, strict=True):
        for expected_token, actual_token in zip(expected, actual, strict=False):
            if expected_token in special:
                break
            compared += 1
            if expected_token != actual_token:
                break
            same += 1
    return same, compared
