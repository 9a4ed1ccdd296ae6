"""Greedy text completions of a set length, for tests that compare tokens and scores."""

import random


def random_prompt(length, seed, vocabulary=300):
    return random.Random(seed).choices(range(vocabulary), k=length)


def greedy(server, model, prompt, tokens, **fields):
    extra = {"ignore_eos": True, "return_token_ids": True} | fields
    return server.client.completions.create(
        model=model, prompt=prompt, max_tokens=tokens, temperature=0, logprobs=0, extra_body=extra
    )


def generate(server, model, prompt, tokens):
    """The tokens, and their scores."""
    reply = greedy(server, model, prompt, tokens)
    assert reply.usage.completion_tokens == tokens
    return reply.choices[0].token_ids, reply.choices[0].logprobs.token_logprobs


def echoed_scores(reply):
    """Of the prompt and what follows it. The first token has none."""
    return reply.choices[0].logprobs.token_logprobs[1:]
