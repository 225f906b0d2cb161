"""The peers' decoders, each with its prompt cache. Each imports only its own library.

`generate` is given the reply that dialogx wrote. A peer writes as many tokens, and where it can, it
keeps that reply in its cache, so that the next prompt finds it there.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.workers import THREADS

Tokens = list[int]


def _log_probabilities(logits: np.ndarray, tokens: Tokens) -> list[float]:
    logits = logits - logits.max(1, keepdims=True)
    return (logits[np.arange(len(tokens)), tokens] - np.log(np.exp(logits).sum(1))).tolist()


def _reusable(cached: Tokens, prompt: Tokens) -> int:
    same = [a == b for a, b in zip(cached, prompt[:-1], strict=False)]
    return [*same, False].index(False)


class Stopwatch:
    def __init__(self) -> None:
        self._start, self._laps = time.perf_counter(), []

    def lap(self, *_: Any) -> None:
        self._laps.append(time.perf_counter() - self._start)

    def read(self, **more: Any) -> dict[str, Any]:
        self.lap()
        return {"first": self._laps[0], "whole": self._laps[-1], **more}


class Transformers:
    def __init__(self, source: str, dtype: str, device: str = "cpu") -> None:
        import torch
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(THREADS)
        self._model = AutoModelForCausalLM.from_pretrained(source, dtype=getattr(torch, dtype))
        self._model.to(device).eval()
        self._cached, self._cache = [], None

    def generate(self, prompt: Tokens, reply: Tokens, persona: int) -> dict[str, Any]:
        watch, reused = Stopwatch(), _reusable(self._cached, prompt)
        if self._cache:
            self._cache.crop(reused)
        output = self._generate([prompt], len(reply), watch, past_key_values=self._cache)
        self._cached, self._cache = output.sequences[0].tolist()[:-1], output.past_key_values
        return watch.read()

    def crowd(self, prompts: list[Tokens], replies: list[Tokens], persona: int) -> dict[str, Any]:
        watch = Stopwatch()
        self._generate(prompts, len(replies[0]), watch)
        return watch.read()

    def beams(self, prompt: Tokens, beams: int, count: int) -> dict[str, Any]:
        watch = Stopwatch()
        output = self._generate([prompt], count, watch, num_beams=beams)
        return watch.read(tokens=output.sequences[0, len(prompt) :].tolist())

    def score(self, tokens: Tokens) -> list[float]:
        import torch

        with torch.inference_mode():
            logits = self._model(**self._inputs([tokens[:-1]])).logits[0]
        return _log_probabilities(logits.float().cpu().numpy(), tokens[1:])

    def _inputs(self, prompts: list[Tokens]) -> dict[str, Any]:
        import torch

        width = max(map(len, prompts))
        ids = torch.tensor([[-1] * (width - len(each)) + each for each in prompts])
        ids = ids.to(self._model.device)
        return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}

    def _generate(self, prompts: list[Tokens], count: int, watch: Stopwatch, **options: Any) -> Any:
        return self._model.generate(
            **self._inputs(prompts),
            min_new_tokens=count,
            max_new_tokens=count,
            do_sample=False,
            pad_token_id=0,
            return_dict_in_generate=True,
            logits_processor=[lambda _, scores: watch.lap() or scores],
            **options,
        )


class Optimum(Transformers):
    def __init__(self, folder: str) -> None:
        from optimum.onnxruntime import ORTModelForCausalLM

        self._model = ORTModelForCausalLM.from_pretrained(folder, provider="CPUExecutionProvider")

    def generate(self, prompt: Tokens, reply: Tokens, persona: int) -> dict[str, Any]:
        """It takes no cache from an earlier call."""
        return self.crowd([prompt], [reply], persona)


class CTranslate2:
    def __init__(self, folder: str) -> None:
        import json

        import ctranslate2

        self._model = ctranslate2.Generator(folder, intra_threads=THREADS, compute_type="int8")
        self._words = json.loads((Path(folder) / "vocabulary.json").read_bytes())

    def generate(self, prompt: Tokens, reply: Tokens, persona: int) -> dict[str, Any]:
        return self.crowd([prompt], [reply], persona)

    def crowd(self, prompts: list[Tokens], replies: list[Tokens], persona: int) -> dict[str, Any]:
        watch, static = Stopwatch(), self._spell(prompts[0][:persona])
        rests = [each[persona:] for each in prompts]
        self._generate(rests, len(replies[0]), static_prompt=static, callback=watch.lap)
        return watch.read()

    def beams(self, prompt: Tokens, beams: int, count: int) -> dict[str, Any]:
        watch = Stopwatch()
        (result,) = self._generate([prompt], count, beam_size=beams)
        return watch.read(tokens=result.sequences_ids[0])

    def score(self, tokens: Tokens) -> list[float]:
        return self._model.score_batch([self._spell(tokens)])[0].log_probs

    def _spell(self, tokens: Tokens) -> list[str]:
        return [self._words[token] for token in tokens]

    def _generate(self, prompts: list[Tokens], count: int, **options: Any) -> Any:
        options |= {"min_length": count, "max_length": count}
        options["include_prompt_in_result"] = False  # runs the prompt in one pass
        return self._model.generate_batch(list(map(self._spell, prompts)), **options)


class GenAI:
    """Without its n-gram drafts, which made these replies a tenth slower."""

    def __init__(self, folder: str) -> None:
        import onnxruntime_genai as genai

        genai.disable_telemetry_events()
        config = genai.Config(folder)
        threads = f'{{"intra_op_num_threads": {THREADS}}}'
        config.overlay(f'{{"model": {{"decoder": {{"session_options": {threads}}}}}}}')
        self._genai, self._model = genai, genai.Model(config)
        self._generator, self._cached = self._new(1, 1024), []

    def generate(self, prompt: Tokens, reply: Tokens, persona: int) -> dict[str, Any]:
        watch, reused = Stopwatch(), _reusable(self._cached, prompt)
        self._generator.rewind_to(reused)
        self._cached = prompt + reply[:-1]
        for tokens in prompt[reused:], *([token] for token in reply[:-1]):
            self._generator.append_tokens(tokens)
            watch.lap(self._generator.get_logits().argmax())
        return watch.read()

    def crowd(self, prompts: list[Tokens], replies: list[Tokens], persona: int) -> dict[str, Any]:
        watch, width = Stopwatch(), max(map(len, prompts))
        generator = self._new(len(prompts), width + len(replies[0]))
        generator.append_tokens(np.array([[0] * (width - len(each)) + each for each in prompts]))
        while not generator.is_done():
            generator.generate_next_token()
        return watch.read()

    def score(self, tokens: Tokens) -> list[float]:
        self._generator.rewind_to(0)
        self._cached, logits = [], []
        for token in tokens[:-1]:  # it was built to predict after the last token only
            self._generator.append_tokens([token])
            logits.append(self._generator.get_logits().ravel().copy())
        return _log_probabilities(np.array(logits), tokens[1:])

    def _new(self, batch: int, length: int) -> Any:
        params = self._genai.GeneratorParams(self._model)
        params.set_search_options(batch_size=batch, max_length=length, min_length=length)
        return self._genai.Generator(self._model, params)


class LlamaCpp:
    """Its C interface, as its own server drives it: a sequence for each client, batched."""

    _CLIENTS, _ROWS = 8, 4096

    def __init__(self, file: str) -> None:
        import llama_cpp

        self._api = api = llama_cpp
        api._logger.set_verbose(False)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(file.encode(), api.llama_model_default_params())
        params = api.llama_context_default_params()
        params.n_threads = params.n_threads_batch = THREADS
        params.n_seq_max, params.n_batch, params.n_ctx = self._CLIENTS, self._ROWS, self._ROWS
        self._context = api.llama_init_from_model(model, params)
        self._batch = api.llama_batch_init(self._ROWS, 0, 1)
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self._cached: list[Tokens] = [[] for _ in range(self._CLIENTS)]

    def generate(self, prompt: Tokens, reply: Tokens, persona: int) -> dict[str, Any]:
        return self.crowd([prompt], [reply], persona)

    def crowd(self, prompts: list[Tokens], replies: list[Tokens], persona: int) -> dict[str, Any]:
        watch = Stopwatch()
        for client, prompt in enumerate(prompts):
            self._rewind(client, _reusable(self._cached[client], prompt))
        rests = [
            prompt[len(cached) :] for prompt, cached in zip(prompts, self._cached, strict=False)
        ]
        watch.lap(self._decode(rests).argmax(1))
        for tokens in list(zip(*replies, strict=True))[:-1]:
            self._decode([[token] for token in tokens]).argmax(1)
        return watch.read()

    def score(self, tokens: Tokens) -> list[float]:
        self._rewind(0, 0)
        return _log_probabilities(self._decode([tokens[:-1]], every=True), tokens[1:])

    def _rewind(self, client: int, length: int) -> None:
        self._api.llama_memory_seq_rm(self._api.llama_get_memory(self._context), client, length, -1)
        del self._cached[client][length:]

    def _decode(self, pieces: list[Tokens], every: bool = False) -> np.ndarray:
        batch, row = self._batch, 0
        for client, piece in enumerate(pieces):
            for at, token in enumerate(piece):
                batch.token[row], batch.pos[row] = token, len(self._cached[client]) + at
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, client
                batch.logits[row] = every or at == len(piece) - 1
                row += 1
            self._cached[client] += piece
        batch.n_tokens = row
        if self._api.llama_decode(self._context, batch):
            raise RuntimeError("llama_decode failed")
        shape = row if every else len(pieces), self._vocabulary
        return np.ctypeslib.as_array(self._api.llama_get_logits(self._context), shape)


class SentenceTransformers:
    def __init__(self, source: str, prefix: str, options: dict[str, Any]) -> None:
        import torch
        from sentence_transformers import SentenceTransformer

        torch.set_num_threads(THREADS)
        self._model, self._prefix = SentenceTransformer(source, device="cpu", **options), prefix

    def embed(self, texts: list[str], batch: int = 32) -> dict[str, Any]:
        watch = Stopwatch()
        vectors = self._model.encode(texts, prompt=self._prefix, batch_size=batch)
        return watch.read(vectors=vectors[:64].tolist())
