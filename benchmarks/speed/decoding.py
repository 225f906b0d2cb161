"""Replies and beam search, beside the peers."""

import math
import time
from argparse import Namespace
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.speed import models
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Table
from benchmarks.speed.workers import THREADS, Entry, Worker, started
from dialogx.core.manifest import DEFAULT_DECODER, read_manifest
from dialogx.export.decoder import decoder_spec
from dialogx.export.families import describe
from dialogx.export.target import Target

_CLIENTS, _CROWD_TOKENS = 8, 24
_BEAMS, _BEAM_TOKENS = 5, 20
_REFERENCE = "transformers fp32"


def replies(args: Namespace, inputs: Inputs) -> list[Table]:
    """The peers get the prompt that the first contender built, and its reply's length."""
    tokenizer, entries = transformers.AutoTokenizer.from_pretrained(DEFAULT_DECODER), _entries(args)
    first, *_ = ours = [name for name in entries if name.startswith("dialogx")]
    runs: dict[str, list[dict[str, Any]]] = defaultdict(list)
    talks, sizes = inputs.talks(args.chats), []

    def tokens(reply: dict[str, Any]) -> tuple[list[int], list[int], int]:
        prompt, text = map(tokenizer.encode, (reply["prompt"], reply["text"]))
        text += [tokenizer.eos_token_id] * (reply["ending"] != "length")
        return prompt, text, prompt.index(tokenizer.eos_token_id) + 2

    with started(entries) as workers:
        for number, talk in enumerate([talks[0]._replace(kind="", messages=["Hello!"]), *talks]):
            for name in ours if talk.history else ():
                workers[name].call("store", str(number), talk.history)
            for text in talk.messages:
                done = {name: workers[name].call("reply", str(number), text, {}) for name in ours}
                given = tokens(done[first])
                done |= {n: w.call("generate", *given) for n, w in workers.items() if n not in ours}
                for name, run in done.items() if talk.kind else ():  # the first only warms up
                    runs[name].append(run | {"kind": talk.kind})
                sizes += [(talk.kind, *map(len, given[:2]))] * bool(talk.kind)
        peaks = {name: worker.peak_mb() for name, worker in workers.items()}

        chats = {f"crowd {n}": e for n, e in enumerate(inputs.openings(_CLIENTS, args.chats))}
        crowds = {name: workers[name].call("crowd", chats, _CROWD_TOKENS) for name in ours}
        rounds = [list(map(tokens, each)) for each in zip(*crowds[first]["replies"], strict=True)]
        seconds = defaultdict(float, {name: crowd["whole"] for name, crowd in crowds.items()})
        for name, each in ((name, each) for each in rounds for name in workers if name not in ours):
            prompts, texts, personas = zip(*each, strict=True)
            texts = [(text * _CROWD_TOKENS)[:_CROWD_TOKENS] for text in texts]
            seconds[name] += workers[name].call("crowd", prompts, texts, personas[0])["whole"]
        rises = _reply_rises(workers, tokenizer, inputs)

    kinds = list(dict.fromkeys(talk.kind for talk in talks))
    rows = {
        name: {
            "first token, ms": 1000 * fmean(run["first"] for run in each),
            "a reply, ms": 1000 * fmean(run["whole"] for run in each),
            "times dialogx": _sum(each) / _sum(runs[first]),
            "replies a second": len(each) / _sum(each),
            f"with {_CLIENTS} clients": _CLIENTS * len(rounds) / seconds[name],
            "peak MB": peaks[name],
            "perplexity, %": rises[name],
        }
        for name, each in runs.items()
    }
    by_kind = {
        name: {kind: 1000 * fmean(r["whole"] for r in each if r["kind"] == kind) for kind in kinds}
        for name, each in runs.items()
    }
    for label, column in ("prompt tokens", 1), ("reply tokens", 2):
        by_kind[label] = {k: fmean(e[column] for e in sizes if e[0] == k) for k in kinds}
    floor = _floor(fmean(each[2] for each in sizes)) if args.device == "cpu" else ""
    title = f"Replies of {DEFAULT_DECODER}: means of {len(sizes)}"
    return [Table(title, rows, floor, "a reply, ms"), Table("A reply by kind, ms", by_kind)]


def beams(args: Namespace, inputs: Inputs | None) -> list[Table]:
    if args.device != "cpu" or not inputs:
        return [_random_beams(args)]
    tables = []
    for source in "gpt2", "gpt2-medium":
        folder = models.kept(args.work, models.bundle, source, "cpu", "int8")
        ours = Entry("ours:Search", (folder, asdict(read_manifest(folder).decoder), "cpu"))
        entries = {"dialogx int8": ours, **_older(args, ours), **_common_peers(args, source)}
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        chats = [
            [turn.text + tokenizer.eos_token for turn in c.messages] for c in inputs.short[::40]
        ]
        prompts = [tokenizer.encode("".join(chat[:4])) for chat in chats[: 1 + 3 * args.chats]]
        texts = [tokenizer.encode("".join(chat)) for chat in chats[:12]]
        tables.append(_time_beams(source, entries, prompts, texts))
    return tables


def _random_beams(args: Namespace) -> Table:
    folder = models.kept(args.work, models.random_large, "DialoGPT-large")
    with torch.device("meta"):
        shape = transformers.GPT2LMHeadModel(transformers.GPT2Config.from_pretrained(folder))
    spec, place = decoder_spec(describe(shape), Target("cuda", "fp16"), False), _place(args)
    entries = {
        "dialogx fp16": Entry("ours:Search", (folder, asdict(spec), args.device)),
        "transformers fp16": Entry("peers:Transformers", (folder, "float16", place)),
        _REFERENCE: Entry("peers:Transformers", (folder, "float32", place)),
    }
    prompts = np.random.default_rng(0).integers(50_000, size=(1 + 3 * args.chats, 64)).tolist()
    return _time_beams("Random weights of DialoGPT-large's shape", entries, prompts, prompts[:4])


def _time_beams(
    model: str, entries: dict[str, Entry], prompts: list[list[int]], texts: list[list[int]]
) -> Table:
    with started(entries) as workers:
        _, *runs = (
            {
                name: each.call("beams", prompt, _BEAMS, _BEAM_TOKENS)
                for name, each in workers.items()
            }
            for prompt in prompts
        )
        assert {len(each["tokens"]) for run in runs for each in run.values()} == {_BEAM_TOKENS}
        peaks = {name: worker.peak_mb() for name, worker in workers.items()}
        rises = _rises(workers, texts)
    times = {name: 1000 * median(run[name]["whole"] for run in runs) for name in entries}
    rows = {
        name: {
            "a reply, ms": each,
            "times dialogx": each / next(iter(times.values())),
            "peak MB": peaks[name],
            "perplexity, %": rises[name],
        }
        for name, each in times.items()
    }
    sizes = f"{median(map(len, prompts[1:])):.0f} prompt tokens, {_BEAM_TOKENS} new"
    return Table(
        f"{model}, beam {_BEAMS}, {sizes}: medians of {len(runs)}", rows, "", "a reply, ms"
    )


def _entries(args: Namespace) -> dict[str, Entry]:
    def ours(precision: str) -> Entry:
        folder = models.kept(args.work, models.bundle, DEFAULT_DECODER, args.device, precision)
        return Entry("ours:Whole", (folder, args.device))

    if args.device != "cpu":
        peers = {"transformers fp16": "float16", _REFERENCE: "float32"}
        return {"dialogx fp16": ours("fp16")} | {
            name: Entry("peers:Transformers", (DEFAULT_DECODER, dtype, "cuda"))
            for name, dtype in peers.items()
        }
    gguf, genai = (models.kept(args.work, e, DEFAULT_DECODER) for e in (models.gguf, models.genai))
    return {
        "dialogx int8": ours("int8"),
        **_older(args, ours("int8")),
        "dialogx int4": ours("int4"),
        "llama.cpp Q8_0": Entry("peers:LlamaCpp", (gguf / "model.gguf",)),
        "onnxruntime-genai int8": Entry("peers:GenAI", (genai,)),
        **_common_peers(args, DEFAULT_DECODER),
    }


def _common_peers(args: Namespace, source: str) -> dict[str, Entry]:
    ct2, onnx = (models.kept(args.work, e, source) for e in (models.ctranslate2, models.optimum))
    return {
        "CTranslate2 int8": Entry("peers:CTranslate2", (ct2,)),
        "Optimum ONNX Runtime fp32": Entry("peers:Optimum", (onnx,)),
        "transformers bf16": Entry("peers:Transformers", (source, "bfloat16")),
        _REFERENCE: Entry("peers:Transformers", (source, "float32")),
    }


def _older(args: Namespace, entry: Entry) -> dict[str, Entry]:
    return {"dialogx int8, beside Rasa": entry._replace(python=args.rasa)} if args.rasa else {}


def _place(args: Namespace) -> str:
    return "cpu" if args.device == "cpu" else "cuda"


def _sum(runs: list[dict[str, Any]]) -> float:
    return sum(run["whole"] for run in runs)


def _reply_rises(workers: dict[str, Worker], tokenizer: Any, inputs: Inputs) -> dict[str, float]:
    """The system message is given, and never predicted."""
    chats = [[{"role": t.role, "content": t.text} for t in chat.messages] for chat in inputs.short]
    texts = [tokenizer.apply_chat_template(chat) for chat in chats[::40][:12]]
    return _rises(workers, texts, given=texts[0].index(tokenizer.eos_token_id))


def _rises(workers: dict[str, Worker], texts: list[list[int]], given: int = 0) -> dict[str, float]:
    """The rise in perplexity over fp32, in percent."""
    means = {
        name: fmean(score for text in texts for score in worker.call("score", text[:256])[given:])
        for name, worker in workers.items()
    }
    return {name: 100 * math.expm1(means[_REFERENCE] - mean) for name, mean in means.items()}


def _floor(tokens: float) -> str:
    """Without drafts, each token reads every weight once."""
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(DEFAULT_DECODER)
        weights = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    pieces, times = np.ones((THREADS, weights // THREADS), np.uint8), []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(20):
            start = time.perf_counter()
            list(pool.map(np.max, pieces))
            times.append(time.perf_counter() - start)
    step = 1000 * min(times)
    return (
        f"Memory is read at {weights / step / 1e6:.0f} GB/s. So a step in 8 bits takes at least "
        f"{step:.1f} ms, and without drafts a reply takes {step * tokens:.0f} ms after its prompt."
    )
