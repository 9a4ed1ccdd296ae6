"""/v1/rerank, against what sentence-transformers' CrossEncoder gives for the tiny checkpoints."""

import math

import pytest
from pooled_models import ALL_MODELS, IN_FP32, RERANKERS, answer, recorded, refusal

pytestmark = pytest.mark.tiny

ROUTE = "/v1/rerank"
BERT = recorded("bert-reranker")
QUERY, DOCUMENTS = BERT["query"], BERT["documents"][:-1]


@pytest.fixture(scope="module")
def server(shared_server):
    return shared_server(*ALL_MODELS, *IN_FP32)


def scores(server, documents, **fields):
    """In the documents' order."""
    results = answer(server, ROUTE, **{"query": QUERY, "documents": documents} | fields)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]


@pytest.mark.parametrize("model", RERANKERS)
def test_scores_and_order_equal_the_references(server, model):
    expected = recorded(model)
    reply = answer(server, ROUTE, model=model, query=expected["query"], documents=expected["documents"], truncate=True)
    ranked = sorted(enumerate(expected["scores"]), key=lambda entry: -entry[1])
    assert reply["results"] == [
        {"index": index, "relevance_score": pytest.approx(score, abs=1e-5)} for index, score in ranked
    ]
    assert reply["model"] == model
    assert reply["usage"]["total_tokens"] == sum(min(len(ids), expected["limit"]) for ids in expected["tokens"])


def test_raw_scores_are_the_logits(server):
    logits = [math.log(score / (1 - score)) for score in recorded("xlmr-reranker")["scores"][:-1]]
    assert scores(server, DOCUMENTS, model="xlmr-reranker", raw_scores=True) == pytest.approx(logits, abs=1e-5)


@pytest.mark.parametrize("path", [ROUTE, "/v2/rerank", "/rerank"])
def test_the_best_documents_come_back_with_their_text(server, path):
    documents = [{"text": text, "title": "ignored"} for text in DOCUMENTS]
    results = answer(server, path, query=QUERY, documents=documents, top_n=2, return_documents=True)["results"]
    best = sorted(range(len(DOCUMENTS)), key=lambda index: -BERT["scores"][index])[:2]
    assert [(result["index"], result["document"]) for result in results] == [
        (at, {"text": DOCUMENTS[at]}) for at in best
    ]


@pytest.mark.threaded
def test_equal_documents_have_equal_scores_and_keep_their_order(server):
    results = answer(server, ROUTE, query=QUERY, documents=[DOCUMENTS[0]] * 40, top_n=100)["results"]
    [alone] = scores(server, DOCUMENTS[:1])
    assert results == [{"index": index, "relevance_score": alone} for index in range(40)]


@pytest.mark.parametrize(("fields", "count"), [({"documents": []}, 0), ({"top_n": 0}, 4), ({"top_k": 3}, 3)])
def test_how_many_results_come_back(server, fields, count):
    assert len(answer(server, ROUTE, **{"query": QUERY, "documents": DOCUMENTS} | fields)["results"]) == count


def test_too_long_a_pair_is_refused_with_both_counts(server):
    error = refusal(server, ROUTE, query=QUERY, documents=BERT["documents"])
    assert f"has {len(BERT['tokens'][-1])} tokens, and bert-reranker takes at most {BERT['limit']}" in error["message"]
    assert (error["param"], error["code"]) == ("documents[4]", "context_length_exceeded")


def test_max_tokens_per_doc_cuts_the_document_alone(server):
    """Each of these words is one token."""
    assert scores(server, ["the ferry leaves at seven " * 50], max_tokens_per_doc=3) == scores(
        server, ["the ferry leaves"]
    )
    assert scores(server, BERT["documents"], max_tokens_per_doc=4096) == pytest.approx(BERT["scores"], abs=1e-5)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"query": None}, "'query' is required"),
        ({"query": "a" * 65537}, "may have at most 65536"),
        ({"documents": "a"}, "'documents' must be an array"),
        ({"documents": ["a"] * 2049}, "may have at most 2048"),
        ({"documents": ["a", 1]}, "'documents[1]' must be a string or an object"),
        ({"documents": [{"image": "a"}]}, "'documents[0].text' is required"),
        ({"top_n": -1}, "'top_n' must be"),
        ({"rank_fields": ["title"]}, "'rank_fields' is not supported"),
        ({"truncate": "START"}, "can cut only the end"),
        ({"model": "bert-mean"}, "embedding model"),
    ],
)
def test_a_bad_request_is_refused_by_name(server, fields, words):
    assert words in refusal(server, ROUTE, **{"query": QUERY, "documents": DOCUMENTS} | fields)["message"]
