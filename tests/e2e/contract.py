"""OpenAI's reply shapes as strict models, since the SDK checks nothing, and requests that go through them."""

import json
from typing import Annotated, Literal

from harness import TINY_MODELS
from pydantic import BaseModel, ConfigDict, Field

# A chat model with a context of 512 and 320 scores, and a plain one with a context of 256.
TINY = ("-m", f"chat={TINY_MODELS / 'qwen2'}", "-m", f"org/plain={TINY_MODELS / 'gpt2'}")
HELLO = [{"role": "user", "content": "Hello"}]
# Half a million tokens: still running whenever a test acts on it.
ENDLESS = {"prompt": [[token] for token in range(8)], "n": 128, "max_tokens": 500, "ignore_eos": True}

Logprob = Annotated[float, Field(le=0, ge=-9999)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ErrorDetail(Strict):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(Strict):
    error: ErrorDetail


class Usage(Strict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: dict[Literal["cached_tokens"], int]


class Chance(Strict):
    token: str
    logprob: Logprob
    bytes: list[Annotated[int, Field(ge=0, le=255)]]


class ChosenToken(Chance):
    top_logprobs: list[Chance]


class ChatLogprobs(Strict):
    content: list[ChosenToken]
    refusal: None


class Function(Strict):
    name: str
    arguments: str


class ToolCall(Strict):
    id: str
    type: Literal["function"]
    function: Function


class Message(Strict):
    role: Literal["assistant"]
    content: str | None
    refusal: None
    tool_calls: list[ToolCall] = []


class ToolCallDelta(Strict):
    index: int
    id: str = ""
    type: Literal["function"] = "function"
    function: dict[Literal["name", "arguments"], str]


class Delta(Strict):
    role: Literal["assistant"] = "assistant"
    content: str | None = None
    tool_calls: list[ToolCallDelta] = []


class Choice(Strict):
    index: int
    token_ids: list[int] = []


class ChatChoice(Choice):
    message: Message
    logprobs: ChatLogprobs | None
    finish_reason: Literal["stop", "length", "tool_calls"]


class ChatChunkChoice(Choice):
    delta: Delta
    logprobs: ChatLogprobs | None
    finish_reason: Literal["stop", "length", "tool_calls"] | None


class TextLogprobs(Strict):
    tokens: list[str]
    token_logprobs: list[Logprob | None]
    top_logprobs: list[dict[str, Logprob] | None]
    text_offset: list[int]


class TextChoice(Choice):
    text: str
    logprobs: TextLogprobs | None
    finish_reason: Literal["stop", "length"] | None


class Reply(Strict):
    id: str
    created: int
    model: str
    usage: Usage | None = None


class ChatReply(Reply):
    object: Literal["chat.completion"]
    choices: list[ChatChoice]
    usage: Usage


class ChatChunk(Reply):
    object: Literal["chat.completion.chunk"]
    choices: list[ChatChunkChoice]


class TextReply(Reply):
    object: Literal["text_completion"]
    choices: list[TextChoice]


def events(response):
    """The data of each server-sent event."""
    assert response.headers["content-type"].startswith("text/event-stream")
    *blocks, rest = response.read().decode().split("\n\n")
    assert rest == "" and all(block.startswith("data: ") for block in blocks)
    return [block.removeprefix("data: ") for block in blocks]


def named_events(response):
    """The JSON of each server-sent event, whose name must be its type."""
    assert response.headers["content-type"].startswith("text/event-stream")
    *blocks, rest = response.read().decode().split("\n\n")
    names, data = zip(*(block.split("\ndata: ") for block in blocks), strict=True)
    parsed = [json.loads(text) for text in data]
    assert rest == "" and list(names) == [f"event: {event['type']}" for event in parsed]
    return parsed


def checked(response, streamed, reply_shape, chunk_shape):
    assert response.status_code == 200, response.text
    if not streamed:
        return reply_shape.model_validate_json(response.content)
    *data, last = events(response)
    assert last == "[DONE]"
    return [chunk_shape.model_validate_json(chunk) for chunk in data]


def chat(server, **fields):
    """A greedy chat reply, or its chunks."""
    response = server.http.post("/v1/chat/completions", json={"messages": HELLO, "temperature": 0} | fields)
    return checked(response, fields.get("stream"), ChatReply, ChatChunk)


def complete(server, **fields):
    """A greedy text completion, or its chunks."""
    response = server.http.post("/v1/completions", json={"prompt": "Hello", "temperature": 0} | fields)
    return checked(response, fields.get("stream"), TextReply, TextReply)


def pieces(chunks, index=0):
    return [choice for chunk in chunks for choice in chunk.choices if choice.index == index]


def refusal(response, status):
    assert response.status_code == status, response.text
    return ErrorReply.model_validate_json(response.content).error


def request_bytes(path, body, *headers):
    """A whole POST, for a plain socket."""
    content = json.dumps(body).encode()
    return head_bytes("POST", path, f"Content-Length: {len(content)}", *headers) + content


def head_bytes(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()
