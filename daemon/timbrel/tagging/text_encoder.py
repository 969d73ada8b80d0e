"""A sentence encoder in ONNX format: fetching all-MiniLM-L6-v2, and embedding phrases."""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from timbrel.api import get_weights_directory
from timbrel.common.arrays import Floats
from timbrel.common.errors import TimbrelError
from timbrel.common.output_files import replace_atomically

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER_FILE = "tokenizer.json"
_SHA256_BY_FILE = {
    "onnx/model_quantized.onnx": "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    _TOKENIZER_FILE: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
}
_MODEL_FILES = (
    "model_quantized.onnx",
    "onnx/model_quantized.onnx",
    "model.onnx",
    "onnx/model.onnx",
)
_HUB_TIMEOUT_SECONDS = 5
_MAX_TOKEN_COUNT = 32


def get_default_directory() -> Path:
    """Return the directory in which `fetch_encoder` stores the model."""
    return get_weights_directory() / "all-MiniLM-L6-v2"


def fetch_encoder(source: Path | None) -> None:
    """Install the default encoder from the directory `source`, or from Hugging Face if it is None.

    Files that are already installed and intact are kept. Raise OSError, with a message for the
    user, if a file is unavailable or has the wrong checksum.
    """
    directory = get_default_directory()
    for name, sha256 in _SHA256_BY_FILE.items():
        target = directory / Path(name).name
        if target.is_file() and _compute_sha256(target) == sha256:
            continue
        if source and _find_file(source, (name, target.name)) is None:
            raise FileNotFoundError(f"{source} does not contain {name} of {REPOSITORY}")
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory, prefix=".fetching-") as scratch:
            path = (source and _find_file(source, (name, target.name))) or _download(name, scratch)
            if _compute_sha256(path) != sha256:
                origin = path if source else "the download"
                raise OSError(f"{origin} is not {name} of {REPOSITORY}: its SHA-256 differs")
            with replace_atomically(target) as draft:
                shutil.copyfile(path, draft)


class TextEncoder:
    """Embeds phrases with the ONNX model and tokenizer.json in `directory`. It is thread-safe.

    The model is loaded on first use, and nothing is ever downloaded.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory, self.is_default = directory or get_default_directory(), directory is None
        self._lock = threading.Lock()
        self._model: _Model | None = None

    @property
    def is_available(self) -> bool:
        """Whether the model and its tokenizer exist now."""
        has_model = _find_file(self.directory, _MODEL_FILES) is not None
        return has_model and (self.directory / _TOKENIZER_FILE).is_file()

    @cached_property
    def content_hash(self) -> str:
        """A hash of the model and its tokenizer, which identifies cached embeddings."""
        digest = xxhash.xxh3_64()
        for path in self._get_paths():
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def embed_phrases(self, phrases: Sequence[str]) -> Floats:
        """Return (n, dimensions) unit vectors. Raise TimbrelError if the model cannot be loaded."""
        model = self._load_model()
        # Not in batches: a quantized model's output depends on the other rows of its batch.
        vectors = np.array([model.embed_phrase(phrase) for phrase in phrases], np.float32)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))

    def count_tokens(self, word: str) -> int:
        """Return the number of tokens that `word` is split into."""
        return len(self._load_model().tokenizer.encode(word, add_special_tokens=False))

    def _get_paths(self) -> tuple[Path, Path]:
        model_path = _find_file(self.directory, _MODEL_FILES)
        if model_path is None or not self.is_available:
            raise TimbrelError(
                f"no text encoder in {self.directory}: it needs model.onnx and {_TOKENIZER_FILE}"
            )
        return model_path, self.directory / _TOKENIZER_FILE

    def _load_model(self) -> _Model:
        with self._lock:
            if self._model is None:
                paths = self._get_paths()
                try:
                    self._model = _Model(*paths)
                except Exception as error:  # neither library has a base class for its errors
                    message = f"cannot load the text encoder in {self.directory}: {error}"
                    raise TimbrelError(message) from error
            return self._model


class _Model:
    """A loaded tokenizer and ONNX session."""

    def __init__(self, model_path: Path, tokenizer_path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library is imported
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.x64quantprecision", "1")  # avoids overflow
        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(tokenizer_path)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKEN_COUNT)
        self.tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(model_path, options, ["CPUExecutionProvider"])
        self._input_names = [model_input.name for model_input in self._session.get_inputs()]
        self.embed_phrase("music")  # fails here if the model is not a sentence encoder

    def embed_phrase(self, phrase: str) -> Floats:
        """Return the mean of the model's output over the tokens of `phrase`."""
        tokens = self.tokenizer.encode(phrase.encode(errors="replace").decode())  # no surrogates
        inputs = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        feed = {name: np.array([inputs[name]], np.int64) for name in self._input_names}
        output = self._session.run(None, feed)[0]
        return np.asarray(output.reshape(-1, output.shape[-1]).mean(axis=0))


def _find_file(directory: Path, names: Sequence[str]) -> Path | None:
    return next((directory / name for name in names if (directory / name).is_file()), None)


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _download(name: str, directory: str) -> Path:
    """Download the repository's file `name` into `directory`, showing progress on a terminal."""
    import httpx2
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # `hf_hub_download` retries for minutes, and lets HF_HUB_ETAG_TIMEOUT override its timeout.
        url = hf_hub_url(REPOSITORY, name, revision=_REVISION)
        get_hf_file_metadata(url, timeout=_HUB_TIMEOUT_SECONDS)
        return Path(hf_hub_download(REPOSITORY, name, revision=_REVISION, local_dir=directory))
    except (OSError, httpx2.HTTPError) as error:
        raise ConnectionError(
            f"cannot download {name} of {REPOSITORY} from Hugging Face ({error}); offline, give "
            f"`timbreld fetch --from` a directory with {' and '.join(_SHA256_BY_FILE)}"
        ) from error
