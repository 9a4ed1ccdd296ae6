"""Prints notes, as JSON, on a recording of any length.

The transcript is cut into parts that fit the chat model's context. Each part gets notes, and the parts' summaries are
summarised in turn until one is left.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import openai
from pydantic import BaseModel, Field

# The server enforces these bounds as it decodes, so even a small model that rambles ends with valid JSON.
Items = Annotated[list[Annotated[str, Field(max_length=120)]], Field(max_length=3)]


class Notes(BaseModel):
    summary: Annotated[str, Field(max_length=300)]
    decisions: Items
    action_items: Items


class Part(BaseModel):
    start_seconds: float
    notes: Notes


class Meeting(BaseModel):
    summary: str
    parts: list[Part]


class NoteTaker:
    def __init__(self, client: openai.OpenAI, part_tokens: int) -> None:
        self.client = client
        model = next((model for model in client.models.list() if model.to_dict()["kind"] == "text"), None)
        if model is None:
            sys.exit("the server has no text model")
        self.model = model.id
        self.part_tokens = min(part_tokens, (model.model_extra or {})["max_model_len"] // 3)

    def count_tokens(self, text: str) -> int:
        url = str(self.client.base_url.join("../tokenize"))
        reply: Any = self.client.post(url, body={"model": self.model, "prompt": text}, cast_to=object)
        return reply["count"]

    def group(self, texts: list[str]) -> list[slice]:
        """Runs of texts that fit in a part. Each but the last has two or more, so that summarising ends."""
        groups, first, tokens = [], 0, 0
        for index, text in enumerate(texts):
            count = self.count_tokens(text)
            if index - first >= 2 and tokens + count > self.part_tokens:
                groups.append(slice(first, index))
                first, tokens = index, 0
            tokens += count
        return [*groups, slice(first, len(texts))]

    def notes_on(self, texts: list[str]) -> Notes:
        task = "Write notes on this meeting as JSON: a short summary, the decisions, and the action items."
        reply = self.client.chat.completions.parse(
            model=self.model,
            messages=[{"role": "user", "content": f"{' '.join(texts)}\n\n{task}"}],
            response_format=Notes,
            temperature=0,
        )
        return Notes.model_validate_json(reply.choices[0].message.content or "")

    def notes_on_groups(self, texts: list[str]) -> list[tuple[int, Notes]]:
        """The index of each group's first text, with the group's notes."""
        with ThreadPoolExecutor(8) as pool:
            jobs = {group.start: pool.submit(self.notes_on, texts[group]) for group in self.group(texts)}
        return [(first, job.result()) for first, job in jobs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--api-key", default="unused")
    parser.add_argument("--part-tokens", type=int, default=1000, help="held to a third of the model's context")
    arguments = parser.parse_args()

    client = openai.OpenAI(base_url=arguments.url, api_key=arguments.api_key, timeout=None)
    taker = NoteTaker(client, arguments.part_tokens)
    with arguments.recording.open("rb") as file:
        segments = client.audio.transcriptions.create(
            model="whisper-1", file=file, response_format="verbose_json"
        ).segments
    if not segments:
        sys.exit(f"{arguments.recording}: nothing is said")

    noted = taker.notes_on_groups([segment.text.strip() for segment in segments])
    parts = [Part(start_seconds=segments[first].start, notes=notes) for first, notes in noted]
    while len(noted) > 1:
        noted = taker.notes_on_groups([notes.summary for _, notes in noted])
    print(Meeting(summary=noted[0][1].summary, parts=parts).model_dump_json(indent=2))


if __name__ == "__main__":
    try:
        main()
    except (openai.OpenAIError, OSError) as error:
        sys.exit(str(error))
