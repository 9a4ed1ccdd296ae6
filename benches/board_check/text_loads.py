"""The text workloads, in amounts from the whole down to what a software device can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benches.board_check.checkpoint import Shape
from benches.board_check.loads import Continuation, Load, Task, Timing
from benches.board_check.server import Server
from benches.harness.jobs import TEXT_WORKLOADS, EngineError, random_text_job, run_timed

DIVISORS = (1, 2, 4, 8, 16)
BLOCK_TOKENS = 32


@dataclass(frozen=True)
class TextLoad:
    requests: int
    prompt_tokens: int
    new_tokens: int

    def __str__(self) -> str:
        crowd = f"{self.requests} at once, " if self.requests > 1 else ""
        return f"{crowd}{self.prompt_tokens} prompt + {self.new_tokens} new tokens"

    @property
    def is_prefill(self) -> bool:
        return self.new_tokens == 1

    @property
    def work(self) -> float:
        return self.requests * (self.prompt_tokens if self.is_prefill else self.new_tokens)

    @property
    def unit(self) -> str:
        return "prompt token" if self.is_prefill else "new token"

    def yardstick(self) -> tuple[Load, float]:
        if self.is_prefill:
            brief = TextLoad(self.requests, 64, 1)
        elif self.requests == 1:
            brief = TextLoad(1, 1, 8)
        else:
            brief = TextLoad(self.requests, 4, 4)
        return brief, self.work / brief.work

    def run(self, server: Server, scratch: Path) -> Timing:
        def continue_from(prompt: list[int]) -> list[int]:
            return server.complete({"prompt": prompt, "max_tokens": self.new_tokens})["token_ids"]

        prompts = random_text_job(self.requests, self.prompt_tokens, self.new_tokens).prompts
        seconds, _, replies = run_timed(continue_from, prompts, self.requests)
        for tokens in replies:
            if len(tokens) != self.new_tokens:
                raise EngineError(f"quire made {len(tokens)} tokens where {self.new_tokens} were asked for")
        return Timing(seconds, Continuation(prompts[-1], replies[-1]))


def text_task(shapes: Sequence[Shape]) -> Task:
    decode, prefill, crowd = (TextLoad(*TEXT_WORKLOADS[name]) for name in ("decode", "prefill", "crowd"))
    amounts = {
        "decode": [TextLoad(1, decode.prompt_tokens // by, decode.new_tokens // by) for by in DIVISORS],
        "prefill": [TextLoad(1, prefill.prompt_tokens // by, 1) for by in DIVISORS],
        "crowd": [TextLoad(crowd.requests, crowd.prompt_tokens // by, crowd.new_tokens // by) for by in DIVISORS],
    }
    # The warm-up has a prompt of many rows and then single rows, since a driver may compile a shader at its first use.
    warm_up = TextLoad(1, 40, 2)
    return Task("text", shapes, amounts, warm_up, crowd.requests, crowd.prompt_tokens + crowd.new_tokens + BLOCK_TOKENS)
