"""Flags, variables, the config file and exit statuses."""

import json
import platform
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from contract import TINY, chat
from harness import TINY_MODELS, run_quire

pytestmark = pytest.mark.tiny


def test_flags_beat_variables_which_beat_the_file(start_server, tmp_path):
    config = tmp_path / "quire.toml"
    config.write_bytes('\ufeffkv_budget = "1MiB"\r\nmemory-limit = "9GiB"\r\nmax_new_tokens = 3\r\n'.encode())

    def budget(*flags, **variables):
        server = start_server(*TINY, *flags, env={"QUIRE_CONFIG": str(config)} | variables)
        assert server.metric("memory_limit_bytes") == 9 * 2**30
        return server.metric("kv_budget_bytes") / 2**20

    assert budget(QUIRE_KV_BUDGET="") == 1
    assert budget(QUIRE_KV_BUDGET="2MiB") == 2
    assert budget("--kv-budget=3MiB", QUIRE_KV_BUDGET="2MiB") == 3


def test_every_option_is_taken_alike_as_a_flag_a_variable_and_a_key(tmp_path):
    """--log-format is applied last, so its bad value ends each run whose option took the value that it was given."""
    takes_value = dict(re.findall(r"^  (?:-\w, )?--([a-z-]+)( [A-Z])?", run_quire("serve", "--help").stdout, re.M))
    assert {"port", "model", "no-speech-stream"} <= takes_value.keys()

    def verdict(origin, *flags, **variables):
        done = run_quire("serve", *flags, env={"QUIRE_LOG_FORMAT": "last"} | variables)
        assert done.returncode == 2, done.stderr
        return done.stderr.replace(f"quire: {origin}: ", "")

    def check(option):
        key, config = option.replace("-", "_"), tmp_path / f"{option}.toml"
        config.write_text(f'\n{key} = "?"\n')
        from_file = verdict(f"{config}:2: {key}", "--config", config)
        assert from_file == verdict(f"QUIRE_{key.upper()}", **{f"QUIRE_{key.upper()}": "?"})
        if takes_value[option]:
            assert from_file == verdict(f"--{option}", f"--{option}", "?")
        else:
            assert "neither true nor false" in from_file and "LOG_FORMAT" in verdict("", f"--{option}")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, takes_value.keys() - {"help", "config", "log-format"}))


def test_the_file_gives_each_model_its_aliases_and_kv_mode(start_server, tmp_path):
    table = f'[[model]]\nsource = "{TINY_MODELS / "qwen2"}"\n'
    config = tmp_path / "quire.toml"
    config.write_text(f'{table}name = "half"\n{table}name = "full"\naliases = ["gpt-4o"]\nkv_cache_mode = "fp32"\n')
    server = start_server("--config", config)
    assert chat(server, model="gpt-4o", max_tokens=1).model == "full"
    half, full = (model["block_bytes"] for model in server.http.get("/admin/pool").json()["models"])
    assert full == 2 * half


@pytest.mark.parametrize(
    "lines, words",
    [
        ("kv_budgit = 1", "did you mean kv_budget"),
        ('threads = "many"', "'many' is not an integer"),
        ("threads = [1, 2]", "one value"),
        ("api_key = []", "empty"),
        ("precision = int8", ""),
        ("[server]", "no such key"),
        ("[[model]]", "needs a source"),
        ('max_queue = "abc"', "'abc' is not an integer"),
        (f'isa = "{"neon" if platform.machine() == "x86_64" else "avx2"}"', "this processor has no"),
        ('model = "a=/no/such"', "neither a folder nor a hub id"),
        ('model = [{source = "/no/such"}]', "neither a folder nor a hub id"),
        ('model = [{source = "a", aliases = ["b", "b"]}]', "already a model's name or alias"),
        ('model = [{source = "a"}, {source = "a"}]', "needs a name"),
        ('model = [{source = "a", name = ""}]', "cannot be empty"),
        ('model = [{source = "a", kv_cache_mode = "int3"}]', "not one of fp16, fp32, int8, turbo4"),
    ],
)
def test_a_mistake_in_the_file_names_its_line(tmp_path, lines, words):
    config = tmp_path / "quire.toml"
    config.write_text(f"# comment\nport = 0\n{lines}\n")
    done = run_quire("serve", "--config", config, "--max-queue", 1, env={"HF_HUB_OFFLINE": "1"})
    assert done.returncode == 2 and f"{config}:3: " in done.stderr and words in done.stderr


@pytest.mark.parametrize(
    "arguments, variables, words",
    [
        (["sreve"], {}, "no command 'sreve'; did you mean `quire serve`?"),
        (["serve", "--prot", "0"], {}, "--prot"),
        (["serve", "--port", "70000"], {}, "--port: '70000'"),
        (["serve", "--api-key", ""], {}, "empty"),
        (["serve", "--api-key", "a", "--api-key", " "], {}, "empty"),
        (["serve", "--port", "x", "--port", "0"], {}, "--port: 'x'"),
        (["serve", "--config", "a.toml", "--config", "b.toml"], {}, "--config: takes one value"),
        (["serve"], {"QUIRE_MEMORY_LIMIT": "1 parsec"}, "QUIRE_MEMORY_LIMIT"),
        (["serve", "--kv-budget", "none", "--memory-limit", "1GiB"], {}, "--kv-budget none"),
        (["serve"], {"QUIRE_MODEL": "a=x, a=y"}, "'a' is given twice"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, variables, words):
    done = run_quire(*arguments, env=variables)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr


def test_a_repeated_flag_says_which_value_counts():
    limits = ["--memory-limit", "3G", "--memory-limit", "200m"]
    done = run_quire("inspect", *TINY, *limits, "--json=false", "--json", "--batch=1", "--batch=1", "--log-level=error")
    assert json.loads(done.stdout)["available_bytes"] == 200 * 2**20
    flag, limit = done.stderr.splitlines()
    assert "--memory-limit" in limit and "'200m' is used, and '3G' is ignored" in limit and "--json" in flag


def test_a_command_that_takes_one_model_says_which_it_leaves_out():
    assert "org/plain is not used" in run_quire("chat", *TINY, "--max-new-tokens", 1, "Hi").stderr


def test_a_size_may_be_spelt_as_for_docker_wherever_one_is_taken(start_server):
    sizes = ["--kv-budget", "2m", "--prefix-cache", "64K", "--max-upload", "1.5g"]
    server = start_server(*TINY, *sizes, env={"QUIRE_MEMORY_LIMIT": "3G"})
    assert (server.metric("memory_limit_bytes"), server.metric("kv_budget_bytes")) == (3 * 2**30, 2 * 2**20)
    assert json.loads(run_quire("pool", "3M", "--url", server.url, "--json").stdout)["budget_bytes"] == 3 * 2**20


def test_a_failure_exits_with_1(shared_server, tmp_path):
    taken = run_quire("serve", *TINY, "--port", shared_server(*TINY).port)
    assert taken.returncode == 1 and "in use" in taken.stderr
    empty = run_quire("serve", "-m", tmp_path, "--port", 0)
    assert empty.returncode == 1 and "config.json" in empty.stderr


def test_version_and_help():
    assert re.search(r"^instruction set: (portable|avx2|avx512|amx|neon)", run_quire("--version").stdout, re.MULTILINE)
    assert "instruction set: portable (" in run_quire("--version", env={"QUIRE_ISA": "portable"}).stdout
    done = run_quire("serve", "--help")
    assert done.returncode == 0 and "--kv-budget" in done.stdout


def test_chat_in_the_terminal_equals_the_server_turn_by_turn(shared_server):
    server, messages = shared_server(*TINY), []
    for question in ("Hello there", "Go on"):
        messages.append({"role": "user", "content": question})
        answer = chat(server, messages=messages, max_tokens=8).choices[0].message.content
        messages.append({"role": "assistant", "content": answer})
    expected = [message["content"].replace("\r", "\n") + "\n" for message in messages[1::2]]
    assert run_quire("chat", *TINY, "--max-new-tokens", 8, "Hello", "there").stdout == expected[0]
    saved = "\ufeffHello there\r\n\nGo on"
    assert run_quire("chat", *TINY, "--max-new-tokens", 8, stdin=saved).stdout == "".join(expected)


def test_an_argument_in_brackets_stays_as_it_was_typed():
    refusal = run_quire("pull", "[a, b]", env={"HF_HUB_OFFLINE": "1"})
    assert "'[a, b]' is neither a folder nor a hub id" in refusal.stderr
