"""Decoding speed beside transformers and CTranslate2: interleaved, on equal prompts and lengths."""

import argparse
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from dialogx import Agent
from dialogx.agent.decoder import Decoder
from dialogx.agent.search import Rules, search
from dialogx.core.manifest import DEFAULT_DECODER, DEFAULT_ENCODER, read_manifest
from dialogx.core.settings import Settings
from dialogx.db.audit import Audit
from dialogx.export.bundle import export_bundle

FILLER = Path(__file__).parent / "cases" / "filler.jsonl"
TURNS = [
    text for line in FILLER.read_text("utf-8").splitlines() for text in json.loads(line).values()
]


def timed(times: list[float], work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    time.sleep(0.1)  # the last contender's threads stop spinning
    start = time.perf_counter()
    result = work(*arguments, **options)
    times.append(1000 * (time.perf_counter() - start))
    return result


def report(title: str, times: dict[str, list[float]], ours: str) -> None:
    print(f"\n{title}; median of {len(times[ours]) - 1} runs after one to warm up")
    medians = {name: statistics.median(values[1:]) for name, values in times.items()}
    for name, median in medians.items():
        print(f"  {name:32} {median:7.0f} ms  {median / medians[ours]:5.1f}x")


def generate(model: Any, prompt: list[int], tokens: int, **options: Any) -> list[int]:
    ids = torch.tensor([prompt])
    options |= {"min_new_tokens": tokens, "max_new_tokens": tokens, "do_sample": False}
    output = model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **options)
    return output[0, len(prompt) :].tolist()


def beam_search(source: str, runs: int, scratch: Path, tokens: int = 20) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(source), _load(source)
    ctranslate2.converters.TransformersConverter(source).convert(
        str(scratch / "ct2"), quantization="int8", force=True
    )
    peer = ctranslate2.Generator(str(scratch / "ct2"), intra_threads=torch.get_num_threads())
    decoders = {}
    for precision in ("fp32", "int8"):
        folder = scratch / precision
        export_bundle(folder, DEFAULT_ENCODER, source, device="cpu", precision=precision)
        decoders[precision] = Decoder(folder, read_manifest(folder).decoder, "cpu")
    settings = Settings(beams=5, min_tokens=tokens, max_tokens=tokens)

    def ours(precision: str, prompt: list[int]) -> list[int]:
        tree = decoders[precision].start(prompt, room=settings.beams * tokens)
        return list(search(tree, settings, Rules(settings, [tokenizer.eos_token_id])))

    times: dict[str, list[float]] = defaultdict(list)
    equal, lengths = 0, []
    for run in range(runs + 1):
        turns = TURNS[4 * run : 4 * run + 4]
        prompt = tokenizer.encode("".join(turn + tokenizer.eos_token for turn in turns))
        lengths.append(len(prompt))
        theirs = timed(times["transformers fp32"], generate, model, prompt, tokens, num_beams=5)
        (result,) = timed(
            times["CTranslate2 int8"],
            peer.generate_batch,
            [tokenizer.convert_ids_to_tokens(prompt)],
            beam_size=5,
            min_length=tokens,
            max_length=tokens,
            include_prompt_in_result=False,  # runs the prompt in one pass
        )
        equal += timed(times["dialogx fp32"], ours, "fp32", prompt) == theirs
        written = timed(times["dialogx int8"], ours, "int8", prompt)
        assert len(written) == len(theirs) == len(result.sequences_ids[0]) == tokens
    title = f"{source}, beam 5, {statistics.median(lengths):.0f} prompt tokens, {tokens} new"
    report(title, times, "dialogx int8")
    print(f"  fp32 tokens equal transformers' in {equal} of {runs + 1} runs")


def whole_reply(bundle: str | None, runs: int, scratch: Path, tokens: int = 32) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(DEFAULT_DECODER), _load(DEFAULT_DECODER)
    times: dict[str, list[float]] = defaultdict(list)
    lengths = []
    with Agent(scratch / "speed.db", bundle, "cpu", min_tokens=tokens, max_tokens=tokens) as agent:
        for index, text in enumerate(TURNS[:200]):
            agent.add("speed", text, role=("user", "assistant")[index % 2])
        for text in TURNS[200::2][: runs + 1]:
            reply = timed(times["dialogx int8, whole reply()"], agent.reply, "speed", text)
            prompt = tokenizer.encode(Audit(agent.database).why(reply.id)["prompt"])
            lengths.append(len(prompt))
            timed(times["transformers fp32, generate()"], generate, model, prompt, tokens)
    title = (
        f"{DEFAULT_DECODER}, greedy, {statistics.median(lengths):.0f} prompt tokens, {tokens} new"
    )
    report(title, times, "dialogx int8, whole reply()")


def _load(source: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="the default decoder's bundle")
    parser.add_argument("--gpt2", nargs="*", default=["gpt2", "gpt2-medium"])
    parser.add_argument("--runs", type=int, default=11)
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for source in args.gpt2:
            beam_search(source, args.runs, Path(scratch))
        whole_reply(args.model, args.runs, Path(scratch))


if __name__ == "__main__":
    main()
