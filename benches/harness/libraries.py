"""The peers that are Python libraries. Each imports its library when it is made, in its own process (see child.py)."""

import json
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benches.harness.jobs import EngineError, Outcome, Recording, SpeechJob, TextJob, run_timed
from benches.harness.mixes import RATE, Audio

WINDOW_SECONDS = 30


def batch_outcome(job: TextJob, start: float, tokens: list[list[int]]) -> Outcome:
    seconds = time.perf_counter() - start
    if any(len(made) != job.new_tokens for made in tokens):
        raise EngineError(f"made {[len(made) for made in tokens]} tokens where {job.new_tokens} were asked for")
    return Outcome(seconds, [seconds] * len(tokens), tokens=tokens)


class CTranslate2:
    """One replica with all threads: splitting a crowd among replicas is slower, since each reads all the weights."""

    def __init__(self, folder: Path, threads: int) -> None:
        import ctranslate2

        self.vocabulary = json.loads((folder / "vocabulary.json").read_text(encoding="utf-8"))
        self.generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=threads)

    def prepare(self, job: TextJob) -> None:
        pass

    def run(self, job: TextJob) -> Outcome:
        prompts = [[self.vocabulary[token] for token in prompt] for prompt in job.prompts]
        start = time.perf_counter()
        results = self.generator.generate_batch(
            prompts,
            max_length=job.new_tokens,
            min_length=job.new_tokens,
            include_prompt_in_result=False,  # Otherwise the prompt is fed a token at a time.
        )
        return batch_outcome(job, start, [result.sequences_ids[0] for result in results])


class FasterWhisper:
    """Greedy, without timestamps or temperature fallback. A long file goes through the batched pipeline."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.folder = folder
        self.threads = threads
        self.replicas = 0
        self.model: Any = None

    def prepare(self, job: SpeechJob) -> None:
        self.load(min(job.at_once, self.threads))
        if job.recordings[0].seconds > WINDOW_SECONDS:
            from faster_whisper.vad import get_vad_model

            get_vad_model()

    def load(self, replicas: int) -> None:
        from faster_whisper import WhisperModel

        if replicas != self.replicas:
            self.replicas, self.model = replicas, None
            self.model = WhisperModel(
                str(self.folder), "cpu", compute_type="int8", num_workers=replicas, cpu_threads=self.threads // replicas
            )

    def run(self, job: SpeechJob) -> Outcome:
        start = time.perf_counter()
        latencies: list[float] = []
        texts: list[str] = []
        with ThreadPoolExecutor(self.replicas) as pool:
            for first in range(0, len(job.recordings), job.at_once):
                sent = time.perf_counter()
                group = job.recordings[first : first + job.at_once]
                share = math.ceil(len(group) / self.replicas)
                for batch in pool.map(self._transcribe, [group[i : i + share] for i in range(0, len(group), share)]):
                    texts += batch
                latencies += [time.perf_counter() - sent] * len(group)
        return Outcome(time.perf_counter() - start, latencies, texts)

    def _transcribe(self, recordings: list[Recording]) -> list[str]:
        from faster_whisper import BatchedInferencePipeline, decode_audio

        pipeline = BatchedInferencePipeline(self.model)
        options = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True, "batch_size": 8}
        audio = [decode_audio(str(recording.path)) for recording in recordings]
        if recordings[0].seconds > WINDOW_SECONDS:
            return ["".join(segment.text for segment in pipeline.transcribe(one, **options)[0]) for one in audio]
        # The library batches only the pieces of one file, so the clips are joined and their bounds given as pieces.
        bounds = np.cumsum([0, *map(len, audio)]) / self.model.feature_extractor.sampling_rate
        pieces = [{"start": start, "end": end} for start, end in zip(bounds[:-1], bounds[1:], strict=True)]
        texts = [""] * len(recordings)
        for segment in pipeline.transcribe(np.concatenate(audio), clip_timestamps=pieces, **options)[0]:
            texts[int(np.abs(bounds[:-1] - segment.seek / self.model.frames_per_second).argmin())] += segment.text
        return texts


def pieces_between_pauses(audio: Audio) -> list[Audio]:
    """Cuts at the quietest tenth of a second in each window's second half, which is cheaper than a speech detector."""
    window, step = WINDOW_SECONDS * RATE, RATE // 10
    pieces = []
    while len(audio) > window:
        power = np.square(audio[window // 2 : window]).reshape(-1, step).sum(axis=1)
        cut = window // 2 + int(power.argmin()) * step + step // 2
        pieces.append(audio[:cut])
        audio = audio[cut:]
    return [*pieces, audio]


class OnnxAsr:
    """Parakeet on ONNX Runtime. A lone clip gets all threads. Several clips, or a long file's pieces, get one each."""

    def __init__(self, folder: Path, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        self.folder = folder
        self.threads = threads
        self.workers = 0
        self.model: Any = None

    def prepare(self, job: SpeechJob) -> None:
        import onnx_asr
        import onnxruntime
        from threadpoolctl import threadpool_limits

        workers = self.threads if job.at_once > 1 or job.recordings[0].seconds > WINDOW_SECONDS else 1
        if workers == self.workers:
            return
        self.workers, self.model = workers, None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads // workers
        # NumPy and each graph have their own threads, which would otherwise spin while another's are working.
        threadpool_limits(1)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.model = onnx_asr.load_model("nemo-conformer-tdt", self.folder, quantization="int8", sess_options=options)
        self.model.recognize(self._pieces(job.recordings[0])[0])

    def run(self, job: SpeechJob) -> Outcome:
        with ThreadPoolExecutor(self.workers) as pool:
            seconds, latencies, texts = run_timed(
                lambda recording: " ".join(pool.map(self.model.recognize, self._pieces(recording))),
                job.recordings,
                job.at_once,
            )
        return Outcome(seconds, latencies, texts)

    def _pieces(self, recording: Recording) -> list[Audio]:
        import soundfile
        import soxr

        audio, rate = soundfile.read(recording.path, dtype="float32")
        return pieces_between_pauses(audio if rate == RATE else soxr.resample(audio, rate, RATE))


class LlamaCpp:
    """Drives llama.cpp's batch API directly: llama-cpp-python's own server takes one request at a time."""

    BATCH_TOKENS = 2048
    CONTEXT_STEP = 256  # llama.cpp pads each sequence's context to this.

    def __init__(self, gguf: Path, threads: int, isa: str) -> None:
        import llama_cpp
        from llama_cpp._logger import set_verbose

        set_verbose(False)
        llama_cpp.llama_backend_init()
        if isa == "avx2" and b"AVX512 = 1" in llama_cpp.llama_print_system_info():
            raise EngineError("this build uses AVX-512: point LLAMA_CPP_LIB_PATH at one built for AVX2")
        self.api: Any = llama_cpp
        self.threads = threads
        self.model = self.api.llama_model_load_from_file(bytes(gguf), self.api.llama_model_default_params())
        if not self.model:
            raise EngineError(f"cannot load {gguf}")
        self.vocabulary_size = self.api.llama_vocab_n_tokens(self.api.llama_model_get_vocab(self.model))
        self.batch = self.api.llama_batch_init(self.BATCH_TOKENS, 0, 1)
        self.context: Any = None

    def prepare(self, job: TextJob) -> None:
        if self.context:
            self.api.llama_free(self.context)
        settings = self.api.llama_context_default_params()
        settings.n_seq_max = len(job.prompts)
        positions = max(map(len, job.prompts)) + job.new_tokens
        settings.n_ctx = len(job.prompts) * math.ceil(positions / self.CONTEXT_STEP) * self.CONTEXT_STEP
        settings.n_batch = self.BATCH_TOKENS
        settings.n_threads = settings.n_threads_batch = self.threads
        # Flash attention speeds up a long prompt, and slows a batch of single tokens.
        settings.flash_attn_type = int(len(job.prompts) == 1)
        self.context = self.api.llama_init_from_model(self.model, settings)
        if not self.context:
            raise EngineError("cannot make a context")

    def run(self, job: TextJob) -> Outcome:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        start = time.perf_counter()
        tokens = [[token] for token in self._step(job.prompts, [0] * len(job.prompts))]
        for made in range(job.new_tokens - 1):
            best = self._step([sequence[-1:] for sequence in tokens], [len(prompt) + made for prompt in job.prompts])
            for sequence, token in zip(tokens, best, strict=True):
                sequence.append(token)
        return batch_outcome(job, start, tokens)

    def _step(self, inputs: list[list[int]], positions: list[int]) -> list[int]:
        """Feeds each sequence its inputs from its position on, and returns its best next token."""
        batch, row, last_rows = self.batch, 0, []
        if sum(map(len, inputs)) > self.BATCH_TOKENS:
            raise EngineError(f"a step holds at most {self.BATCH_TOKENS} tokens")
        for sequence, (tokens, position) in enumerate(zip(inputs, positions, strict=True)):
            for offset, token in enumerate(tokens):
                batch.token[row], batch.pos[row], batch.logits[row] = token, position + offset, False
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
                row += 1
            batch.logits[row - 1] = True
            last_rows.append(row - 1)
        batch.n_tokens = row
        if status := self.api.llama_decode(self.context, batch):
            raise EngineError(f"llama_decode returned {status}")
        rows = (self.api.llama_get_logits_ith(self.context, last) for last in last_rows)
        return [int(np.ctypeslib.as_array(logits, (self.vocabulary_size,)).argmax()) for logits in rows]
