"""Time dialogx beside its peers, interleaved, with equal threads and reply lengths."""

import argparse
from pathlib import Path

import platformdirs

from benchmarks.speed import decoding, embedding, growth
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import plot

PARTS = {
    "replies": decoding.replies,
    "beams": decoding.beams,
    "embedding": embedding.embedding,
    "recall": growth.recall,
    "start": growth.start,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, cache = parser.add_argument, platformdirs.user_cache_path("dialogx")
    add("data", type=Path, nargs="?", help="with dailydialog, locomo and multiwoz21 inside")
    add("--parts", nargs="+", choices=PARTS, help="default: all that the data and device allow")
    add("--split", choices=["dev", "test"], default="test")
    add("--chats", type=int, default=3, choices=range(1, 6), help="of each kind")
    add("--device", choices=["cpu", "cuda", "tensorrt"], default="cpu")
    add("--rasa", help="the python of Rasa's environment, to time its older onnxruntime too")
    add("--work", type=Path, default=cache / "benchmark", help="for converted models; 12 GB")
    add("--plot", type=Path, help="a PNG file to write")
    args = parser.parse_args()
    allowed = list(PARTS)[: None if args.device == "cpu" else 2] if args.data else ["beams"]
    if refused := set(args.parts or ()) - set(allowed):
        parser.error(f"{', '.join(sorted(refused))} cannot run on this device or without data")
    inputs, tables = args.data and Inputs(args.data, args.split), []
    for part in args.parts or allowed:
        for table in PARTS[part](args, inputs):
            print(table, end="\n\n", flush=True)
            tables.append(table)
    if args.plot:
        plot(tables, args.plot)


if __name__ == "__main__":
    main()
