"""The embedder that needs no key: MiniLM, quantised, on ONNX."""

import atexit
import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings

from langgraph_memory.concurrency.forks import ForkSafeLock, after_fork
from langgraph_memory.errors import Outage, ProviderError, describe, in_outage

MODEL = "Xenova/all-MiniLM-L6-v2"
SIZE = 384
_PROBE_START = (-61, 33, 101, 42, -53, -62, -117, -8, -11, -10, -15, -37, 18, 25, -12, 17)  # in thousandths
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_WEIGHTS = "onnx/model_quantized.onnx"
_FILES = ["config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", _WEIGHTS]
_RETRY_SECONDS = 60
_EXIT_SECONDS = 5
_MAX_CHARS = 4_000  # more than the model reads


class MiniLM(Embeddings):
    """Downloads 23 MB on first use, into the Hugging Face cache."""

    model = MODEL

    def __init__(self) -> None:
        self._engine: Any = None
        self._loading = ForkSafeLock()
        self._failure: tuple[float, str] | None = None
        self._outage = Outage()  # It lasts until the model is loaded, which is for good.
        self._running: set[int] = set()  # the threads that are inside the model
        self._exiting: int | None = None  # the thread that is ending the process
        after_fork(self._forget_threads)

    def _forget_threads(self) -> None:
        self._running.clear()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [vector.tolist() for vector in self._embed(texts)]

    def embed_query(self, text: str) -> list[float]:
        return list(next(self._embed([text])).tolist())

    def _embed(self, texts: list[str]) -> Iterator[Any]:
        # One at a time: quantisation is scaled to the batch, so a vector would depend on the texts beside it.
        vectors = iter(self.load().embed([text[:_MAX_CHARS] for text in texts], batch_size=1))
        return (self._unless_exiting(vectors.__next__) for _ in texts)

    def load(self) -> Any:
        with self._loading:
            if self._engine is None and not (self._failure and time.monotonic() < self._failure[0]):
                try:
                    self._engine = self._unless_exiting(partial(_engine, _download()))
                except Exception as error:
                    self._failure = time.monotonic() + _RETRY_SECONDS, describe(error)
            if self._engine is None:
                unavailable = ProviderError(
                    "embedder_unavailable",
                    f"The embedding model {MODEL} (23 MB) could not be downloaded or loaded "
                    f"({self._failure and self._failure[1]}). Run once with network access, set HF_HOME to a cache "
                    "that holds it, or pass embeddings= of your own.",
                )
                raise in_outage(self._outage, unavailable)
            return self._engine

    def stop(self) -> None:
        """Keep other threads out of the model from now on. A daemon thread in ONNX aborts the process as it exits."""
        self._exiting, deadline = threading.get_ident(), time.monotonic() + _EXIT_SECONDS
        while self._running and time.monotonic() < deadline:
            time.sleep(0.005)

    def _unless_exiting(self, step: Callable[[], Any]) -> Any:
        self._running.add(me := threading.get_ident())
        try:
            if self._exiting not in (None, me):
                raise ProviderError("embedder_unavailable", "The process is exiting. Call close() before it does.")
            return step()
        finally:
            self._running.discard(me)


def made_probe(vector: list[float] | None) -> bool:
    """Say whether this is what the model, quantised or not, makes of the first of `embedder.PROBES`."""
    if not vector or len(vector) != SIZE:
        return False
    scale = 1_000 / (math.hypot(*vector) or 1)
    return math.dist([scale * value for value in vector[: len(_PROBE_START)]], _PROBE_START) < 60


def _download() -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    paths = []
    for file in _FILES:
        path = try_to_load_from_cache(MODEL, file, revision=_REVISION)
        if not isinstance(path, str):  # `hf_hub_download` sends the hub telemetry even for a cached file.
            # This fails at once if the hub is out of reach. A download would retry for 20 seconds, with warnings.
            get_hf_file_metadata(hf_hub_url(MODEL, file, revision=_REVISION))
            path = hf_hub_download(MODEL, file, revision=_REVISION)
        paths.append(Path(path))
    return paths[0].parent


def _engine(folder: Path) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "langgraph-memory/minilm"
    if all(known["model"] != name for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=MODEL), SIZE, _WEIGHTS)
    # Short texts gain nothing from more threads, whose spinning would take cores from the application.
    return TextEmbedding(name, cache_dir=str(folder), specific_model_path=str(folder), threads=1)


SHARED = MiniLM()
atexit.register(SHARED.stop)
