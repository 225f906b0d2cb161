"""`dialogx export`: build the graphs, check them, and publish the folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dialogx.agent.decoder import Decoder
from dialogx.agent.devices import NAMES, obstacle
from dialogx.agent.encoder import Encoder
from dialogx.agent.prompter import Prompter
from dialogx.agent.relevance import Relevance
from dialogx.agent.scoring import Scorer
from dialogx.agent.tracking.tracker import Tracker
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import (
    DECODER,
    DEFAULT_DECODER,
    ENCODER,
    RELEVANCE,
    TRACKER,
    Manifest,
    checksum,
    write_manifest,
)
from dialogx.core.progress import progress
from dialogx.core.settings import UNTOLD
from dialogx.export import checks
from dialogx.export.calibration import Activations
from dialogx.export.decoder import decoder_spec, export_decoder
from dialogx.export.drafts import export_drafts
from dialogx.export.encoder import export_encoder
from dialogx.export.families import FAMILIES, describe
from dialogx.export.layout import layout_and_defaults
from dialogx.export.publish import check_destination, staged
from dialogx.export.relevance import export_prefix, export_relevance
from dialogx.export.samples import CALIBRATION, CHECK, sample_chats, sample_prompts
from dialogx.export.target import check_target, choose_target
from dialogx.export.tokenizer import save_decoder_tokenizer
from dialogx.export.tracker import check_tracker, export_tracker, tracker_in
from dialogx.models.adapter import merge, shipped_adapter
from dialogx.models.decoder import PrefixedDecoder, load_tuned, read_tuning
from dialogx.models.pretrained import load_decoder, load_encoder, read_config
from dialogx.models.relevance import WEIGHTS, load_relevance, trained_encoder, weights_identity


def export_bundle(
    out: Path,
    encoder: str | None = None,
    decoder: str | None = None,
    checkpoint: Path | None = None,
    device: str = "auto",
    precision: str | None = None,
    say: Callable[[str], None] = print,
    as_published: bool = False,
    default_decoder: str = DEFAULT_DECODER,
    schema: Sequence[Path] = (),
) -> None:
    """The models default to the checkpoint's; the precision to 8 bits for a CPU, else fp16.

    `as_published` gives the paper's layout and settings to a decoder that was not fine-tuned.
    """
    check_target(device, precision)
    check_destination(out)
    tracking = tracker_in(checkpoint, schema)
    tuning = read_tuning(checkpoint)
    if tuning and as_published and not tuning.as_published:
        raise DialogxError(
            f"The decoder in {checkpoint} was not trained with the paper's layout. "
            "Leave --recipe out."
        )
    as_published = tuning.as_published if tuning else as_published
    if checkpoint and tracking and not tuning and not (checkpoint / WEIGHTS).exists():
        checkpoint = None  # it holds the tracker alone
    encoder = encoder or trained_encoder(checkpoint)
    decoder = decoder or (tuning.source if tuning else default_decoder)
    read_config(encoder, "encoder", ["bert"])
    read_config(decoder, "decoder", FAMILIES)
    bert, bert_tokenizer = load_encoder(encoder)
    gru, encoder_spec = load_relevance(checkpoint, encoder, weights_identity(bert))

    with staged(out) as folder, progress("Exporting", 6, "step") as bar:
        export_relevance(gru, folder)
        target = choose_target(device, precision, folder)
        precision, absent = target.precision, obstacle(target.device, folder)
        device = "cpu" if absent else target.device  # where the checks run
        language_model, tokenizer = load_decoder(decoder)
        parts = describe(language_model)
        layout, defaults = layout_and_defaults(parts.family, tokenizer, decoder, as_published)
        adapter = shipped_adapter(language_model) if layout.quotes and not tuning else {}
        layout = replace(layout, adapted=bool(adapter))
        model = PrefixedDecoder(language_model, gru.spec.size if tuning and tuning.z else None)
        if checkpoint and tuning:
            load_tuned(model, checkpoint)
            defaults = replace(defaults, top_k=tuning.top_k, last_m=max(tuning.last_m, 1))
        elif layout.quotes:  # a fine-tuned decoder may have learnt the answers
            defaults = replace(defaults, untold=UNTOLD)
        bar.update()

        export_encoder(bert, bert_tokenizer, encoder_spec, folder, target)
        bar.update()
        save_decoder_tokenizer(tokenizer, folder, as_published)
        served = Encoder(folder, encoder_spec, device)
        scorer = Scorer(served, Relevance(folder, gru.spec, device))
        prompter = Prompter(folder, layout, parts.window)
        prompting, activations = (scorer, prompter, defaults.persona), None
        if target.quantised:
            activations = Activations(model, sample_prompts(CALIBRATION, *prompting))
        if defaults.beams == 1:
            export_drafts(prompter, folder)
        bar.update()
        export_decoder(parts, folder, target, activations, adapter)
        if model.prefix:
            export_prefix(model.prefix, folder)
        bar.update()

        vectors = np.array([e.vector for e in served.turns(sample_chats(CHECK)[0].messages)])
        results = checks.check_encoder(served, bert, bert_tokenizer, precision)
        results += checks.check_relevance(scorer.relevance, gru, vectors)
        if tracking:
            export_tracker(*tracking, folder, target)
            results += check_tracker(Tracker(folder, device), tracking[0], precision)
        bar.update()
        spec = decoder_spec(parts, target, bool(model.prefix))
        samples = sample_prompts(CHECK, *prompting)
        graph = Decoder(folder, spec, device)
        results += checks.check_decoder(graph, model, samples, precision)
        if precision == "fp16":
            results += checks.check_range(model, samples[:4])
        if adapter:
            merge(adapter)
            results += checks.check_decoder(graph, model, samples[:2], precision, adapted=True)
        bar.close()
        if absent:
            say(f"The bundle is for {NAMES[target.device]}, which cannot be used here: {absent}.")
        say("\n".join([f"Checked against PyTorch ({precision} on {device}):", *map(str, results)]))
        if not all(result.passed for result in results):
            fix = "Choose another model." if precision == "fp32" else "Try --precision fp32."
            raise DialogxError(f"The graphs differ from PyTorch, so nothing was written. {fix}")

        sources = {ENCODER: encoder, RELEVANCE: str(checkpoint or "dialogx"), DECODER: decoder}
        sources |= {DECODER: f"{decoder}, fine-tuned in {checkpoint}"} if tuning else {}
        sources |= {TRACKER: f"{tracking[2].source}, fine-tuned"} if tracking else {}
        files = {path.name: checksum(path) for path in sorted(folder.iterdir())}
        write_manifest(
            folder,
            Manifest(precision, sources, encoder_spec, gru.spec, spec, layout, defaults, files),
        )
