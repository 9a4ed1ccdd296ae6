"""--backend board, `quire validate` and `quire profile`. The checkpoints are tiny, since lavapipe is slow."""

import json
import signal
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from boards import NINE_TOKENS, SPEECH, TEXT, complete, on_board, report_of
from harness import BINARY, ROOT, SMOLLM2, TINY_MODELS, WHISPER_TINY, environment, run_quire, wait_until
from mock_hub import REPOSITORY, MockHub
from recordings import SENTENCE, silence, wav

FAMILIES = ["gpt2", "bigcode-mqa", "llama3-modern", "qwen3", "qwen3.5", "gemma4-e", "ministral3-fp8", "lfm2"]
# Named, so that `inspect` calls them what the server does.
MODELS = [f"--model={name}={TINY_MODELS / name}" for name in [*FAMILIES, SPEECH.name]]
FAULTY_LOADER = BINARY.parent / "faulty_vulkan"
STAGING_AND_SCRATCH = 16 * 2**20
TABLES = 2 * 2**20


@pytest.fixture
def lock(tmp_path):
    return tmp_path / "board.lock"


@pytest.fixture(scope="module", params=["host", "device"])
def attention(request):
    return request.param


@pytest.fixture(scope="module")
def server(shared_server, attention, tmp_path_factory):
    return shared_server(*MODELS, *on_board(tmp_path_factory.mktemp("board") / "lock", attention))


@pytest.mark.parametrize("family", FAMILIES)
def test_text_families_give_the_tokens_of_transformers(server, family):
    case = json.loads((TINY_MODELS / family / "expected.json").read_text())["cases"][0]
    reply = complete(server, case["prompt_tokens"], model=family).json()
    assert reply["choices"][0]["token_ids"] == case["tokens"][:8]


def test_a_mixture_of_experts_is_refused_by_name_before_its_weights_are_fetched(lock, attention, tmp_path):
    with closing(MockHub(TINY_MODELS / "gpt-oss")) as hub:
        env = {"HF_ENDPOINT": hub.url(), "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
        done = run_quire("chat", "-m", REPOSITORY, *on_board(lock, attention), "Hi", env=env)
    assert done.returncode == 1 and "board does not run mixtures of experts, such as this gpt_oss" in done.stderr
    assert hub.downloads() == []


def test_a_reply_has_the_same_bits_alone_and_beside_other_text_and_speech(server):
    def ask(length):
        return complete(server, [7 * at % 250 for at in range(length)], model="qwen3", logprobs=2).json()["choices"]

    def hear():
        fields = {"language": "en", "temperature_fallback": "false", "without_timestamps": "true"}
        return server.http.post("/v1/audio/transcriptions", files={"file": SENTENCE.read_bytes()}, data=fields)

    lengths = [1, 3, 5, 9, 20, 31, 45, 70]
    with ThreadPoolExecutor(len(lengths) + 1) as pool:
        heard = pool.submit(hear)
        together = list(pool.map(ask, lengths))
    assert heard.result().status_code == 200
    assert together == [ask(length) for length in lengths]


def test_inspect_foresees_the_pool_that_the_server_reports(server, attention):
    # An empty KV pool holds no spare block either.
    server.http.put("/admin/pool", json={"kv_budget": 0})
    pool = server.http.get("/admin/pool").json()["board"]
    estimate = report_of("inspect", *MODELS, "--backend", "board", "--board-attention", attention, "--json")
    assert pool["pool_bytes"] == estimate["served"]["board"]["pool_bytes"] == 768 * 2**20
    assert pool["used_bytes"] == estimate["served"]["board"]["used_bytes"] == server.metric("board_pool_used_bytes")
    assert pool["used_bytes"] == STAGING_AND_SCRATCH + TABLES * (attention == "device") + sum(pool["models"].values())
    server.http.put("/admin/pool", json={"kv_budget": "auto"})
    for model in estimate["models"]:
        assert model["served"]["board_bytes"] == server.metric("board_pool_bytes", model=model["name"])
    before = server.metric("board_submissions_total")
    complete(server, [1, 2])
    assert server.metric("board_submissions_total") > before


def test_the_ready_profile_is_the_default_and_fits_its_marks():
    estimate = report_of("inspect", "--config", ROOT / "config" / "board.toml", "--json")
    by_default = report_of("inspect", "--backend", "board", "--json")
    assert estimate["served"]["board"] == by_default["served"]["board"]
    shares = {model["name"]: model["served"]["board_bytes"] for model in estimate["models"]}
    assert set(shares) == {SMOLLM2, WHISPER_TINY}
    assert shares[WHISPER_TINY] + STAGING_AND_SCRATCH <= 217_436_160
    assert estimate["served"]["board"]["used_bytes"] <= 570_523_648


def test_a_pool_in_host_memory_counts_toward_the_limit():
    served = report_of("inspect", "--backend", "board", "--memory-limit", "1GiB", "--json")["served"]
    in_host = served["board"]["used_bytes"] * served["board"]["in_host_memory"]
    parts = ("weights_bytes", "scratch_bytes", "baseline_bytes", "kv_budget_bytes")
    assert served["resident_bytes"] == in_host + sum(served[part] for part in parts) <= 2**30


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--board-pool", "17MiB"], 1, "Raise --board-pool to"),
        (["--precision", "fp32"], 2, "cannot be used with --precision fp32"),
        (["--board-attention", "device", "--no-chain-qkv"], 2, "--no-chain-qkv needs --board-attention host"),
        (["--board-attention", "device", "--kv-cache-mode", "int8"], 2, "device reads fp32 and fp16 K/V"),
        (["--board-device", 200], 2, "names no usable device: 0 is "),
        (["--cross-attention-mask", 4], 2, "the decoder has 2 layers: 3 is all of them"),
        (["--cross-attention-mask", 1, "--kv-cache-mode", "int8"], 2, "cannot be used with int8 K/V"),
        (["--no-fused-attention", "--kv-cache-mode", "turbo4"], 2, "reads fp32 and fp16 K/V"),
    ],
)
def test_what_the_board_cannot_do_is_refused(lock, arguments, status, words):
    done = run_quire("transcribe", SENTENCE, "-m", SPEECH, *on_board(lock), *arguments)
    assert (done.returncode, words in done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize("option", ["--no-chain-qkv", "--board-attention=device"])
def test_an_option_of_the_board_is_not_ignored_on_the_cpu(option):
    done = run_quire("chat", "Hi", "-m", TEXT, option)
    assert done.returncode == 2 and "needs --backend board" in done.stderr


def test_a_machine_without_vulkan_is_told_what_to_install(lock, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    for env in ({"VK_ICD_FILENAMES": str(tmp_path / "none.json")}, {"LD_LIBRARY_PATH": str(tmp_path)}):
        done = run_quire("chat", "Hi", "-m", TEXT, "--backend", "board", "--board-lock", lock, env=env)
        assert done.returncode == 1 and "mesa-vulkan-drivers" in done.stderr, done.stderr
        assert run_quire("chat", "Hi", "-m", TEXT, "--max-new-tokens", 1, env=env).returncode == 0


def test_the_lock_names_its_holder_and_dies_with_it(start_server, lock):
    command = [BINARY, "serve", "--port", "0", "-m", TEXT, *on_board(lock)]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as holder:
        try:
            assert any("the board is" in line for line in holder.stderr)
            refused = run_quire("chat", "Hi", "-m", TEXT, *on_board(lock))
            assert refused.returncode == 1 and f"held by process {holder.pid} (quire)" in refused.stderr
            assert lock.stat().st_mode & 0o444 == 0o444

            waiter = start_server("-m", TEXT, *on_board(lock), "--board-wait", wait=False)
            wait_until(lambda: "; waiting" in waiter.log(), "the second server to wait")
            assert waiter.http.get("/ready").status_code == 503
            with subprocess.Popen([*command, "--board-wait"], env=environment(), stderr=subprocess.PIPE) as impatient:
                try:
                    assert any(b"; waiting" in line for line in impatient.stderr)
                    impatient.send_signal(signal.SIGTERM)
                    impatient.wait(20)
                finally:
                    impatient.kill()
        finally:
            holder.kill()
    wait_until(lambda: waiter.http.get("/ready").status_code == 200, "the second server to take the board")
    assert complete(waiter, [1, 2]).status_code == 200


@pytest.fixture
def faults(tmp_path):
    """The file in which to name a Vulkan function that must fail, and the environment that obeys it."""
    assert FAULTY_LOADER.is_dir(), "the faulty Vulkan loader is built with the tests, and is not beside this binary"
    order = tmp_path / "order"
    return order, {"LD_LIBRARY_PATH": str(FAULTY_LOADER), "FAULTY_VULKAN_ORDER": str(order)}


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("vkQueueSubmit", "VK_ERROR_DEVICE_LOST"),
        ("vkWaitForFences", "no answer within 120 s"),
        ("vkAllocateDescriptorSets", "VK_ERROR_OUT_OF_DEVICE_MEMORY"),
    ],
)
def test_a_failed_device_fails_requests_and_readiness(start_server, lock, faults, function, words, attention):
    order, env = faults
    server = start_server("-m", TEXT, "-m", SPEECH, *on_board(lock, attention), env=env)
    assert complete(server, [1, 2]).status_code == 200
    order.write_text(function)
    replies = [complete(server, [1, 2])]
    order.unlink()
    replies += [complete(server, [3])]
    replies += [server.http.post("/v1/audio/transcriptions", files={"file": SENTENCE.read_bytes()})]
    assert all(reply.status_code == 503 and words in reply.json()["error"]["message"] for reply in replies)
    wait_until(lambda: server.http.get("/ready").status_code == 503, "readiness to fail")
    server.wait_idle()


def test_a_block_that_the_device_refuses_fails_requests_and_readiness(start_server, lock, faults):
    order, env = faults
    server = start_server("-m", TEXT, *on_board(lock, "device"), env=env)
    order.write_text("vkAllocateMemory")
    reply = complete(server, [1, 2])
    assert reply.status_code == 503 and "VK_ERROR_OUT_OF_DEVICE_MEMORY while allocating" in reply.text
    wait_until(lambda: server.http.get("/ready").status_code == 503, "readiness to fail")
    server.wait_idle()


def test_a_failed_allocation_stops_the_loading(lock, faults):
    order, env = faults
    order.write_text("vkAllocateMemory")
    done = run_quire("chat", "Hi", "-m", TEXT, *on_board(lock), env=env)
    assert done.returncode == 1 and "VK_ERROR_OUT_OF_DEVICE_MEMORY while allocating" in done.stderr


def test_chaining_saves_two_submissions_in_each_layer_and_changes_no_token(lock):
    chained = report_of("profile", *NINE_TOKENS, *on_board(lock))
    apart = report_of("profile", *NINE_TOKENS, *on_board(lock), "--no-chain-qkv", "--no-fused-attention")
    assert chained["tokens"] == apart["tokens"] and len(chained["tokens"]) == 9
    layers, passes = 2, 8
    counts = [report["stages"]["cached_decoder"]["submissions"] for report in (chained, apart)]
    assert counts == [passes * (2 * layers + 1), passes * (4 * layers + 1)]
    assert chained["stages"]["prompt"]["submissions"] == 2 * layers + 2
    # Of the whole encoder, only each decoder layer's K and V come back.
    assert chained["stages"]["encoder"]["downloaded_bytes"] == layers * 1500 * 128 * 4
    assert chained["pool"]["used_bytes"] == STAGING_AND_SCRATCH + chained["pool"]["models"][str(SPEECH)]
    assert chained["stages"]["cached_decoder"]["dispatches"]["heads_row"] == 0


def test_cross_attention_on_the_device_spares_its_submission(lock):
    stage = report_of("profile", *NINE_TOKENS, *on_board(lock), "--cross-attention-mask", 2)["stages"]["cached_decoder"]
    assert (stage["submissions"], stage["dispatches"]["softmax"], stage["dispatches"]["pack_halves"]) == (8 * 4, 8, 0)


def test_validate_passes_the_board_and_writes_its_report(lock, tmp_path, attention):
    report = report_of("validate", *NINE_TOKENS, *on_board(lock, attention), "--output-dir", tmp_path / "out")
    assert report == json.loads((tmp_path / "out" / "validate.json").read_text())
    assert (
        report["passed"] and report["tokens"]["equal"] and (report["precision"], report["backend"]) == ("fp16", "board")
    )
    assert report["chained_qkv"]["layers_equal"] == [True, True]
    assert 0 < report["cached_attention"]["largest_error"] < 1e-6
    assert 0 < report["encoder_features"]["largest_error"] < 0.05


def test_validate_checks_the_end_token_and_keeps_features_apart(tmp_path):
    arguments = ["validate", "-m", WHISPER_TINY, "--wav", SENTENCE, "--json"]
    report = report_of(*arguments)
    assert report["tokens"]["end_token_checked"] and report["tokens"]["selected"]["language"] == "en"
    # int8 hears the same words through features that are far from fp32's.
    assert report["passed"] and not report["encoder_features"]["within_tolerance"]

    early = report["tokens"]["reference"] | {"source": "a test", "wav_crc32": zlib.crc32(SENTENCE.read_bytes())}
    del early["tokens"][-2], early["margins"][-2]
    (tmp_path / "reference.json").write_text(json.dumps(early))
    (tmp_path / "encoder.f32").write_bytes(struct.pack("<f", 1000) * 1500 * 384)
    report = report_of(*arguments, "--reference", tmp_path, status=1)
    assert report["tokens"]["first_difference"]["index"] == len(early["tokens"]) - 1
    assert report["encoder_features"]["rms_error"] == pytest.approx(1000, abs=1)

    (tmp_path / "other.wav").write_bytes(wav(silence(1)))
    done = run_quire("validate", "-m", WHISPER_TINY, "--wav", tmp_path / "other.wav", "--reference", tmp_path)
    assert done.returncode == 1 and "was recorded from another file" in done.stderr


def test_the_tools_refuse_what_they_cannot_run(tmp_path):
    (tmp_path / "long.wav").write_bytes(wav(silence(31)))
    for arguments, status, words in [
        (["-m", SPEECH], 2, "--wav FILE"),
        (["-m", TEXT, "--wav", SENTENCE], 2, "needs a Whisper model"),
        (["-m", SPEECH, "--wav", tmp_path / "long.wav"], 1, "longer than one window of 30 s"),
    ]:
        for command in ("validate", "profile"):
            done = run_quire(command, *arguments)
            assert (done.returncode, words in done.stderr) == (status, True), done.stderr
