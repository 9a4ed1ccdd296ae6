"""The models that are measured, and their files in each engine's format."""

import math
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer

REPOSITORY = Path(__file__).resolve().parents[2]
CHECKPOINT_FILES = [
    "model.safetensors",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
]

SPEECH_HUB_IDS = {
    "whisper-tiny": "openai/whisper-tiny",
    "whisper-base": "openai/whisper-base",
    "whisper-small": "openai/whisper-small",
    "whisper-large-v3-turbo": "openai/whisper-large-v3-turbo",
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
}
# A model without a hub id has random weights, written by bigcode_shape.py.
HUB_IDS = {
    "gpt2": "openai-community/gpt2",
    "bigcode-shape": None,
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
} | SPEECH_HUB_IDS


@dataclass
class Model:
    name: str
    cache: Path

    @property
    def is_whisper(self) -> bool:
        return self.name.startswith("whisper")

    @property
    def is_parakeet(self) -> bool:
        return self.name == "parakeet"

    @property
    def is_speech(self) -> bool:
        return self.name in SPEECH_HUB_IDS

    @property
    def is_trained(self) -> bool:
        return HUB_IDS[self.name] is not None

    @cached_property
    def checkpoint(self) -> Path:
        if hub_id := HUB_IDS[self.name]:
            # By name, since some mirrors of the hub cannot list a model's files.
            names = CHECKPOINT_FILES + (["preprocessor_config.json"] if self.is_whisper else [])
            names += ["processor_config.json"] if self.is_parakeet else []
            paths = [hf_hub_download(hub_id, name) for name in names]
            return Path(paths[0]).parent
        folder = self.cache / "checkpoints" / self.name
        if not (folder / "tokenizer.json").exists():
            subprocess.run([sys.executable, "-m", "benches.bigcode_shape", folder], cwd=REPOSITORY, check=True)
        return folder

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self.checkpoint / "tokenizer.json"))

    def parameters_read_per_token(self) -> int:
        """Leaves out the position table, of which a token reads one row, and GPT-2's stored causal masks."""
        with safe_open(self.checkpoint / "model.safetensors", "numpy") as tensors:
            names = tensors.keys()
            weights = [name for name in names if not name.endswith(("wpe.weight", ".attn.bias"))]
            return sum(math.prod(tensors.get_slice(name).get_shape()) for name in weights)

    def ctranslate2_folder(self) -> Path:
        """Converts on first use, in another process so that this one never loads PyTorch."""
        folder = self.cache / "ct2" / self.name
        if not (folder / "model.bin").exists():
            command = [sys.executable, "-m", "ctranslate2.converters.transformers", "--quantization", "int8"]
            command += ["--model", str(self.checkpoint), "--output_dir", str(folder), "--force"]
            if self.is_whisper:
                command += ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
            subprocess.run(command, check=True)
        return folder

    def onnx_asr_folder(self) -> Path:
        """Exports on first use, likewise."""
        folder = self.cache / "onnx-asr" / self.name
        if not (folder / "config.json").exists():
            command = [sys.executable, "-m", "benches.parakeet_onnx", str(self.checkpoint), str(folder.resolve())]
            subprocess.run(command, cwd=REPOSITORY, check=True)
        return folder
