"""Has the CPU read the board's replies, so that no speed is reported for wrong answers."""

from benches.board_check.loads import Continuation
from benches.board_check.server import Server

# How far below the CPU's best a token's log-probability may be, by precision. A token at random is about 12 below.
# Each backend calibrates int4 for itself, and so rounds to other weights: two of the CPU's kernel sets differ by 2.
MOST_SHORTFALL = {"fp16": 1.0, "int8": 1.0, "int4": 5.0}


def shortfalls(cpu: Server, sample: Continuation) -> list[float]:
    """How far each new token's log-probability lies below the best one's, after the same earlier tokens."""
    fields = {"prompt": sample.prompt + sample.tokens, "max_tokens": 0, "echo": True, "logprobs": 1}
    scores = cpu.complete(fields)["logprobs"]
    new = slice(len(sample.prompt), None)
    pairs = zip(scores["top_logprobs"][new], scores["token_logprobs"][new], strict=True)
    return [max(best.values()) - chosen for best, chosen in pairs]
