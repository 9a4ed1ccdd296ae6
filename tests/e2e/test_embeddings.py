"""/v1/embeddings, against what sentence-transformers gives for the tiny checkpoints and for all-MiniLM-L6-v2."""

import base64
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ROOT, TINY_MODELS, wait_until
from openai.types import CreateEmbeddingResponse
from pooled_models import ALL_MODELS, EMBEDDERS, IN_FP32, POOLED_MODELS, answer, recorded, refusal, vectors

ROUTE = "/v1/embeddings"
OPENAI_NAME = "text-embedding-ada-002"
BERT = recorded("bert-mean")
SHORT, LONG = BERT["texts"][0], BERT["texts"][-1]
tiny = pytest.mark.tiny


@pytest.fixture(scope="module")
def exact(shared_server):
    return shared_server(*ALL_MODELS, *IN_FP32)


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(*ALL_MODELS, f"--model=chat={TINY_MODELS / 'qwen3'}", "--threads", 3)


def unit(vector):
    return np.array(vector) / np.linalg.norm(vector, axis=-1, keepdims=True)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-4)


@tiny
@pytest.mark.parametrize("model", EMBEDDERS)
def test_vectors_equal_the_references_in_fp32(exact, model):
    expected = recorded(model)
    reply = answer(exact, ROUTE, model=model, input=expected["texts"], truncate=True)
    parsed = CreateEmbeddingResponse.model_validate(reply, strict=True)
    assert [item.index for item in parsed.data] == list(range(len(expected["texts"])))
    assert_close([item.embedding for item in parsed.data], expected["vectors"])
    tokens = sum(min(len(ids), expected["limit"]) for ids in expected["tokens"])
    assert (parsed.model, parsed.usage.prompt_tokens, parsed.usage.total_tokens) == (model, tokens, tokens)
    assert_close(vectors(exact, model, expected["tokens"], truncate=True), expected["vectors"])
    for name, vector in expected["prompted"].items():
        assert_close(vectors(exact, model, expected["texts"][0], prompt_name=name), [vector])


@tiny
@pytest.mark.parametrize("model", EMBEDDERS)
def test_int8_stays_close_to_the_reference(server, model):
    expected = recorded(model)
    ours = vectors(server, model, expected["texts"], truncate=True)
    assert (unit(ours) * unit(expected["vectors"])).sum(1).min() > 0.999


@tiny
@pytest.mark.parametrize("model", EMBEDDERS)
@pytest.mark.threaded
def test_a_vector_has_the_same_bits_in_any_batch(server, model):
    """Enough texts for several packs, some split between threads, and more short ones than a pack takes."""
    chance = random.Random(1)
    distinct = [LONG[:length] for length in (0, 1, 9, 20, 45, 70, 100, 140)]
    alone = {text: vectors(server, model, text, truncate=True)[0] for text in distinct}
    batches = [chance.choices(distinct, k=30), distinct, distinct[:2] * 55]
    with ThreadPoolExecutor(len(batches)) as pool:
        replies = list(pool.map(lambda texts: vectors(server, model, texts, truncate=True), batches))
    assert replies == [[alone[text] for text in texts] for texts in batches]


@tiny
def test_the_sdk_gets_the_same_floats_through_base64(server):
    floats = vectors(server, "bert-mean", SHORT, encoding_format="float")[0]
    coded = vectors(server, "bert-mean", SHORT, encoding_format="base64")[0]
    assert base64.b64decode(coded) == np.array(floats, "<f4").tobytes()
    by_sdk = server.client.embeddings.create(model="bert-mean", input=SHORT).data[0].embedding
    assert by_sdk == np.array(floats, np.float32).tolist()


@tiny
def test_fewer_dimensions_are_the_first_ones_at_unit_length(exact):
    expected = recorded("xlmr-joined")
    text, whole = expected["texts"][0], expected["vectors"][0]
    assert_close(vectors(exact, "xlmr-joined", text, dimensions=10), [unit(whole[:10])])
    assert_close(vectors(exact, "xlmr-joined", text, dimensions=10, normalize=False), [whole[:10]])
    assert_close(vectors(exact, "xlmr-joined", text, normalize=True), [unit(whole)])
    assert json.dumps(vectors(exact, "xlmr-joined", text, dimensions=1)) == f"[[{np.sign(whole[0])}]]"


@tiny
def test_input_type_chooses_a_prompt_if_the_model_has_one(exact):
    assert_close(vectors(exact, "bert-mean", SHORT, input_type="search_query"), [BERT["prompted"]["query"]])
    assert_close(vectors(exact, "bert-mean", SHORT, input_type="document"), [BERT["prompted"]["passage"]])
    assert_close(vectors(exact, "bert-cls", SHORT, input_type="query"), recorded("bert-cls")["vectors"][:1])


@tiny
@pytest.mark.parametrize("model", EMBEDDERS)
def test_too_long_an_input_is_refused_with_both_counts(server, model):
    expected = recorded(model)
    error = refusal(server, ROUTE, model=model, input=[SHORT, LONG])
    assert (
        f"has {len(expected['tokens'][-1])} tokens, and {model} takes at most {expected['limit']}" in error["message"]
    )
    assert (error["param"], error["code"]) == ("input[1]", "context_length_exceeded")
    assert server.http.get(f"/v1/models/{model}").json()["max_model_len"] == expected["limit"]


@tiny
@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({"truncate": True}, slice(98)),
        ({"truncate": "END"}, slice(98)),
        ({"truncation": True}, slice(98)),
        ({"truncate_prompt_tokens": -1}, slice(98)),
        ({"truncate_prompt_tokens": 8000}, slice(98)),
        ({"truncate_prompt_tokens": 12}, slice(10)),
        ({"truncate": "START"}, slice(-98, None)),
        ({"truncate": True, "truncation_direction": "Left"}, slice(-98, None)),
        ({"truncate_prompt_tokens": 12, "truncation_side": "left"}, slice(-10, None)),
    ],
)
def test_a_cut_keeps_the_special_tokens(server, fields, kept):
    first, *text, last = BERT["tokens"][-1]
    assert vectors(server, "bert-mean", LONG, **fields) == vectors(server, "bert-mean", [first, *text[kept], last])


@tiny
@pytest.mark.parametrize(("model", "fields"), [("bert-mean", {"truncate": "average"}), (OPENAI_NAME, {})])
def test_a_long_text_may_be_the_mean_of_its_windows(server, model, fields):
    text = BERT["tokens"][-1][1:-1]
    windows = [text[part * len(text) // 3 : (part + 1) * len(text) // 3] for part in range(3)]
    mean = unit(np.mean(vectors(server, "bert-mean", windows, add_special_tokens=True), axis=0))
    reply = answer(server, ROUTE, model=model, input=[LONG, SHORT], **fields)
    assert_close([item["embedding"] for item in reply["data"]], [mean, vectors(server, "bert-mean", SHORT)[0]])
    assert reply["usage"]["prompt_tokens"] == len(text) + 3 * 2 + len(BERT["tokens"][0])
    assert reply["model"] == "bert-mean"
    assert "1 of the inputs had more than 100 tokens" in reply["warnings"][0]
    assert "warnings" not in answer(server, ROUTE, model=model, input=SHORT, **fields)
    assert refusal(server, ROUTE, model=model, input=LONG, truncate=False)["code"] == "context_length_exceeded"


@tiny
def test_ids_are_taken_only_where_their_vocabulary_is_certain(server):
    framed, whole = BERT["tokens"][0], vectors(server, "bert-mean", SHORT)
    error = refusal(server, ROUTE, model="bert-mean", input=[framed[1:-1]])
    assert "check_embedding_ctx_length=False" in error["message"] and "add_special_tokens" in error["message"]
    assert vectors(server, "bert-mean", framed[1:-1], add_special_tokens=True) == whole
    assert vectors(server, "bert-mean", framed, add_special_tokens=False) == whole
    assert "give that name" in refusal(server, ROUTE, model=OPENAI_NAME, input=framed)["message"]


@tiny
def test_openais_ids_are_refused_without_the_published_vocabulary(start_server, tmp_path):
    server = start_server(f"--model={POOLED_MODELS / 'bert-mean'}", env={"TIKTOKEN_CACHE_DIR": str(tmp_path)})
    absent = refusal(server, ROUTE, model=OPENAI_NAME, input=[[10, 11]])
    assert "cl100k_base" in absent["message"] and "check_embedding_ctx_length=False" in absent["message"]
    # It has the name, the size and the form of tiktoken's file.
    imitation = "".join(f"YQ== {token}\n" for token in range(100_256)).ljust(1_681_126)
    (tmp_path / "9b5ad71b2ce5302211f9c61530b329a4922fc6a4").write_text(imitation)
    assert refusal(server, ROUTE, model=OPENAI_NAME, input=[[10, 11]]) == absent


@tiny
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"input": None}, "'input' is required"),
        ({"input": []}, "'input' is an empty array"),
        ({"input": [[]]}, "'input[0]' is an empty array"),
        ({"input": 7}, "'input' must be a string or an array of token ids"),
        ({"input": ["a", {"text": "b"}]}, "'input[1]' must be a string or an array of token ids"),
        ({"input": [2, -1, 3]}, "holds -1, which is not a token id"),
        ({"input": [2, "a", 3]}, 'holds "a", which is not a token id'),
        ({"input": [2, 5000, 3]}, "holds 5000, which is not a token id from 0 to"),
        ({"input": ["a"] * 2049}, "has 2049 items, and may have at most 2048"),
        ({"input": [2, 9, 3], "prompt_name": "query"}, "a prompt can be put only before text"),
        ({"input": "", "add_special_tokens": False}, "an empty text has no tokens"),
        ({"dimensions": 65}, "'dimensions' must be an integer from 1 to 64"),
        ({"encoding_format": "int8"}, "'encoding_format' must be"),
        ({"truncate": "middle"}, "'truncate' must be"),
        ({"truncate_prompt_tokens": 0}, "must be positive"),
        ({"truncate_prompt_tokens": 2}, "cannot be cut to 2 tokens"),
        ({"prompt_name": "title"}, "which has passage, query"),
        ({"input_type": "image"}, "'input_type' must be"),
        ({"model": "chat"}, "chat is a text model"),
        ({"model": "bert-reranker"}, "bert-reranker is a rerank model"),
    ],
)
def test_a_bad_request_is_refused_by_name(server, fields, words):
    assert words in refusal(server, ROUTE, **{"model": "bert-mean", "input": SHORT} | fields)["message"]


@tiny
@pytest.mark.threaded
def test_usage_reaches_the_metrics_and_all_memory_returns(server):
    before = server.metric("prompt_tokens_total", model="qwen3-last-token")
    cached = server.metric("cached_tokens_total", model="qwen3-last-token")
    expected = recorded("qwen3-last-token")
    for _ in range(2):
        vectors(server, "qwen3-last-token", expected["texts"][2])
    assert server.metric("prompt_tokens_total", model="qwen3-last-token") - before == 2 * len(expected["tokens"][2])
    assert server.metric("cached_tokens_total", model="qwen3-last-token") > cached
    server.wait_idle()
    assert server.metric("request_memory_bytes") == 0


@tiny
@pytest.mark.threaded
def test_others_are_served_during_a_long_request_and_leaving_ends_it(server):
    """The long one has over a thousand packs, so it is still running when its client leaves."""
    body = json.dumps({"model": "xlmr-joined", "input": [LONG] * 2048, "truncate": "average"}).encode()
    cancelled = server.metric("requests_total", model="xlmr-joined", outcome="cancelled")
    with server.connect() as connection:
        connection.sendall(
            b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" % ROUTE.encode()
        )
        connection.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        wait_until(lambda: server.metric("requests_running") == 1, "the long request to start")
        assert len(vectors(server, "xlmr-joined", SHORT)) == 1
        assert answer(server, "/v1/completions", model="chat", prompt="The", max_tokens=1)["choices"]
    server.wait_idle()
    wait_until(lambda: server.metric("request_memory_bytes") == 0, "the memory to return")
    assert server.metric("requests_total", model="xlmr-joined", outcome="cancelled") == cancelled + 1


def test_a_real_model_has_a_cosine_of_three_nines_by_default(start_server):
    expected = json.loads((ROOT / "tests/fixtures/references/all-MiniLM-L6-v2.json").read_text())
    server = start_server("--model", expected["model"])
    ours = vectors(server, expected["model"], expected["texts"], truncate=True)
    assert (np.array(ours) * unit(expected["vectors"])).sum(1).min() >= 0.999
