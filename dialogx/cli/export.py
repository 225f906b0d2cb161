"""`dialogx export`."""

from pathlib import Path
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say
from dialogx.core.errors import DialogxError
from dialogx.core.zoo import WEIGHTS
from dialogx.training.recipes import recipe_named


def export(
    out: Annotated[
        Path | None,
        typer.Argument(envvar="DIALOGX_MODEL", help="The folder. Default: where chat looks."),
    ] = None,
    encoder: options.Encoder = None,
    decoder: options.Decoder = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A folder that `dialogx train` wrote.")
    ] = None,
    schema: Annotated[
        list[Path] | None, typer.Option(help="Other slots for the checkpoint's tracker to track.")
    ] = None,
    recipe_name: options.Recipe = "default",
    device: options.Device = "auto",
    precision: Annotated[
        str | None, typer.Option(help="int8, int4 or fp32 for a CPU; fp16 or fp32 for a GPU.")
    ] = None,
    if_missing: Annotated[
        bool, typer.Option("--if-missing", help="Do nothing if a bundle is there.")
    ] = False,
) -> None:
    """Write a model bundle: ONNX graphs, each checked against PyTorch."""
    from dialogx.core.manifest import MANIFEST, ZOO_MANIFEST, bundle_folder

    from_zoo = checkpoint is not None and (checkpoint / WEIGHTS).exists()
    if from_zoo and out is None:
        raise DialogxError(
            "A zoo model would replace the default bundle. Name a folder: "
            f"`dialogx export zoo-bundle --checkpoint {checkpoint}`."
        )
    if from_zoo and (encoder or decoder or schema or precision not in (None, "fp32")):
        raise DialogxError("A zoo model is exported whole, in fp32. Give --checkpoint alone.")
    out, recipe = bundle_folder(out), recipe_named(recipe_name)
    if if_missing and (out / (ZOO_MANIFEST if from_zoo else MANIFEST)).exists():
        return
    with options.needs_extra("export"):
        if checkpoint and from_zoo:
            from dialogx.export.zoo import export_zoo

            export_zoo(checkpoint, out, say)
        else:
            from dialogx.export.bundle import export_bundle

            how = device, precision, say, recipe.as_published, recipe.decoder, schema or ()
            export_bundle(out, encoder, decoder, checkpoint, *how)
    say(f"Wrote {out} ({sum(path.stat().st_size for path in out.iterdir()) / 1e6:,.0f} MB).")
