"""`dialogx export`: build the three graphs, check them, and publish the folder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dialogx.agent.decoder import Decoder
from dialogx.agent.encoder import Encoder
from dialogx.agent.relevance import Relevance
from dialogx.agent.runtime import choose_device, open_tokenizer
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DECODER, ENCODER, RELEVANCE, Manifest, checksum, write_manifest
from dialogx.core.progress import progress
from dialogx.core.prompt import Prompt, PromptBuilder
from dialogx.core.turns import Hit, Message
from dialogx.export import checks
from dialogx.export.calibration import Activations
from dialogx.export.decoder import decoder_spec, export_decoder
from dialogx.export.encoder import export_encoder
from dialogx.export.families import FAMILIES, describe
from dialogx.export.layout import layout_and_defaults
from dialogx.export.publish import check_destination, staged
from dialogx.export.relevance import export_relevance
from dialogx.export.samples import CALIBRATION, CHECK, sample_chats
from dialogx.export.tokenizer import save_blank_tokens, save_tokenizer
from dialogx.models.pretrained import load_decoder, load_encoder, read_config
from dialogx.models.relevance import encoder_identity, load_relevance

PRECISIONS = ("int8", "fp32")


def export_bundle(
    out: Path,
    encoder: str,
    decoder: str,
    checkpoint: Path | None = None,
    device: str = "auto",
    precision: str | None = None,
    say: Callable[[str], None] = print,
) -> None:
    """The default precision is 8-bit for the CPU and fp32 for CUDA."""
    if precision not in (None, *PRECISIONS):
        raise DialogxError(f"Unknown precision {precision!r}. Use {' or '.join(PRECISIONS)}.")
    check_destination(out)
    read_config(encoder, "encoder", ["bert"])
    read_config(decoder, "decoder", FAMILIES)
    bert, bert_tokenizer = load_encoder(encoder)
    gru, encoder_spec = load_relevance(checkpoint, encoder, encoder_identity(bert))

    with staged(out) as folder, progress("Exporting", 6, "step") as bar:
        export_relevance(gru, folder)
        device = choose_device(device, folder / f"{RELEVANCE}.onnx").name
        precision = precision or ("int8" if device == "cpu" else "fp32")
        int8 = precision == "int8"
        model, tokenizer = load_decoder(decoder)
        parts = describe(model)
        layout, defaults = layout_and_defaults(parts.family, tokenizer, decoder)
        bar.update()

        export_encoder(bert, bert_tokenizer, encoder_spec, folder, int8)
        bar.update()
        save_tokenizer(tokenizer, folder, DECODER)
        save_blank_tokens(tokenizer, folder)
        prompts = PromptBuilder(layout, open_tokenizer(folder, DECODER))

        def samples(half: slice) -> list[Prompt]:
            contexts = (_as_context(chat.messages) for chat in sample_chats(half))
            return [prompts.build(c, defaults.persona, parts.window) for c in contexts]

        activations = Activations(model, [p.tokens for p in samples(CALIBRATION)]) if int8 else None
        bar.update()
        export_decoder(parts, folder, activations)
        bar.update()

        served = Encoder(folder, encoder_spec, device)
        vectors = np.array([e.vector for e in served.turns(sample_chats(CHECK)[0].messages)])
        results = checks.check_encoder(served, bert, bert_tokenizer, int8)
        results += checks.check_relevance(Relevance(folder, gru.spec, device), gru, vectors)
        bar.update()
        spec = decoder_spec(parts)
        results += checks.check_decoder(Decoder(folder, spec, device), model, samples(CHECK), int8)
        bar.close()
        say("\n".join([f"Checked against PyTorch ({precision} on {device}):", *map(str, results)]))
        if not all(result.passed for result in results):
            fix = "Try --precision fp32." if int8 else "Choose another model."
            raise DialogxError(f"The graphs differ from PyTorch, so nothing was written. {fix}")

        sources = {ENCODER: encoder, RELEVANCE: str(checkpoint or "dialogx"), DECODER: decoder}
        files = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        write_manifest(
            folder,
            Manifest(precision, sources, encoder_spec, gru.spec, spec, layout, defaults, files),
        )


def _as_context(messages: list[Message]) -> list[Hit]:
    return [
        Hit(**vars(message), position=at, score=0, parts={}, excerpt=message.text, reason="recent")
        for at, message in enumerate(messages, 1)
    ]
