"""Tiny models with random weights, taken through the real training and export code."""

import json
import re
import shutil
import string
import sys
from functools import partial
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from dialogx.corpora.schemas import read_schema
from dialogx.export import samples
from dialogx.export.bundle import export_bundle
from dialogx.training.loop import Schedule, train
from dialogx.training.relevance import RelevanceTask
from dialogx.training.tracker import TrackerTask
from tests import bookings

DIALOGUES = Path(samples.__file__).with_name("dialogues.jsonl")
DATA = {"train": [DIALOGUES], "valid": [DIALOGUES]}
TEXTS = [
    m["content"]
    for line in DIALOGUES.read_text("utf-8").splitlines()
    for m in json.loads(line)["messages"]
]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def write_chats(path, part=slice(3)):
    path.write_text("\n".join(DIALOGUES.read_text("utf-8").splitlines()[part]), encoding="utf-8")
    return path


def make_bert(folder, seed=0, size=64):
    folder.mkdir(parents=True)
    # A trainer would choose other pieces each time, and so give another model.
    words = sorted(set(re.findall(r"\w+", " ".join([*TEXTS, *bookings.TEXTS]).lower())))
    characters = string.ascii_lowercase + string.digits
    pieces = [*string.punctuation, *characters, *(f"##{each}" for each in characters), *words]
    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces])
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    transformers.BertTokenizerFast(str(folder / "vocab.txt")).save_pretrained(folder)
    torch.manual_seed(seed)
    config = transformers.BertConfig(
        len(vocabulary), size, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64
    )
    bert = transformers.BertModel(config)
    bert.embeddings.position_embeddings.weight.data *= 0.1  # so that a word looks like itself
    bert.save_pretrained(folder)


def make_decoder(folder, family, size=64):
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(TEXTS, vocab_size=800, special_tokens=SPECIAL, show_progress=False)
    eos = 0 if family == "gpt2" else 2
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer,
        eos_token=SPECIAL[eos],
        chat_template=None if family == "gpt2" else CHATML,
    ).save_pretrained(folder)
    shape = {"num_key_value_heads": 2, "intermediate_size": 96} if family != "gpt2" else {}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=bpe.get_vocab_size(),
        hidden_size=size,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=512,
        initializer_range=0.1,
        bos_token_id=eos,
        eos_token_id=eos,
        **shape,
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # zero biases and unit gains would hide mistakes
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)


def make_tracker(sources):
    """Processors round differently, and a run may stall. So it goes on until one has learnt all."""
    data = {"train": [bookings.write(sources / "train.jsonl", 600)]}
    data["valid"] = [bookings.write(sources / "valid.jsonl", 40, seed=1)]

    def make_task():
        task = TrackerTask(str(sources / "bert"), read_schema([bookings.SCHEMA]), data)
        task.paces = {}  # this BERT has everything to learn
        return task

    for seed in range(4):
        shutil.rmtree(sources / "tracker", ignore_errors=True)
        out = shutil.copytree(sources / "bert-gru", sources / "tracker")
        losses = train(make_task, Schedule(1, 3e-3, seed, least_batches=1000), out, print)["valid"]
        if not losses["missed"]:
            break


def build(root):
    """root/sources holds the PyTorch models, and each other folder is a bundle."""
    sources = root / "sources"
    for seed, name in enumerate(["bert", "other-bert"]):
        make_bert(sources / name, seed)
        out = sources / f"{name}-gru"
        train(
            partial(RelevanceTask, str(sources / name), DATA, out, 1), Schedule(2, 1e-3), out, print
        )
    make_tracker(sources)
    for family in ("gpt2", "llama"):
        make_decoder(sources / family, family)
    for bundle, encoder, checkpoint, decoder, *target in [
        ("gpt2", "bert", "bert-gru", "gpt2", "cpu", "fp32"),
        ("llama", "bert", "bert-gru", "llama", "cpu", "fp32"),
        ("tracker", "bert", "tracker", "llama", "cpu", "fp32"),
        ("cuda", "bert", "tracker", "llama", "cuda", "fp16"),
        ("tensorrt", "bert", "bert-gru", "gpt2", "tensorrt", "fp16"),
        ("int8", "other-bert", "other-bert-gru", "llama", "cpu", "int8"),
    ]:
        models = str(sources / encoder), str(sources / decoder), sources / checkpoint
        export_bundle(root / bundle, *models, *target)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
