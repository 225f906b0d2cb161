"""Embedding turns, beside sentence-transformers."""

from argparse import Namespace
from statistics import median

import numpy as np

from benchmarks.speed import models
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Table
from benchmarks.speed.workers import Entry, started
from dialogx.core.manifest import DEFAULT_DECODER, DEFAULT_ENCODER, read_manifest

_ALONE, _BULK, _ROUNDS = 60, 128, 3
_BATCHES = 8, 32  # the peer gets the better of these
_OURS, _REFERENCE = "dialogx int8", "sentence-transformers fp32"


def embedding(args: Namespace, inputs: Inputs) -> list[Table]:
    bundle = models.kept(args.work, models.bundle, DEFAULT_DECODER, "cpu", "int8")
    folder = models.kept(args.work, models.sentence_transformers, DEFAULT_ENCODER)
    prefix = read_manifest(bundle).encoder.passage_prefix

    def peer(backend: str, **options: str) -> Entry:
        given = {"backend": backend, "model_kwargs": options}
        return Entry("peers:SentenceTransformers", (folder, prefix, given))

    def onnx(name: str) -> Entry:
        return peer("onnx", provider="CPUExecutionProvider", file_name=f"onnx/model_{name}.onnx")

    entries = {
        _OURS: Entry("ours:Whole", (bundle, "cpu")),
        "sentence-transformers ONNX int8": onnx("qint8_avx512_vnni"),
        "sentence-transformers ONNX O3": onnx("O3"),
        "sentence-transformers bf16": peer("torch", dtype="bfloat16"),
        _REFERENCE: peer("torch"),
    }
    texts = inputs.turns(_BULK * (_ROUNDS + 1))
    pages = [texts[start : start + _BULK] for start in range(0, len(texts), _BULK)]
    alone, bulk, imports = {name: [] for name in entries}, {name: [] for name in entries}, []
    with started(entries) as workers:
        vectors = {
            n: _unit(each.call("embed", pages[0][:64])["vectors"]) for n, each in workers.items()
        }
        for number, page in enumerate(pages[1:]):
            for name, worker in workers.items():
                alone[name] += [
                    worker.call("embed", [t])["whole"] for t in page[: _ALONE // _ROUNDS]
                ]
                ways = [()] if name == _OURS else [(size,) for size in _BATCHES]
                bulk[name].append(min(worker.call("embed", page, *way)["whole"] for way in ways))
            imports.append(workers[_OURS].call("store", str(number), [("user", t) for t in page]))
    spread = np.linalg.norm(vectors[_REFERENCE] - vectors[_REFERENCE].mean(0))
    rows = {
        name: {
            "one turn, ms": 1000 * median(alone[name]),
            "times dialogx": median(alone[name]) / median(alone[_OURS]),
            "in bulk, ms a turn": 1000 * median(bulk[name]) / _BULK,
            "times dialogx in bulk": median(bulk[name]) / median(bulk[_OURS]),
            "error": float(np.linalg.norm(vectors[name] - vectors[_REFERENCE]) / spread),
        }
        for name in entries
    }
    note = f"An import, with SQL and the GRU, takes {1000 * median(imports) / _BULK:.2f} ms a turn."
    return [Table(f"Embedding with {DEFAULT_ENCODER}: medians", rows, note, "in bulk, ms a turn")]


def _unit(vectors: list[list[float]]) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
