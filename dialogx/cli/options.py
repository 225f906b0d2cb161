"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from dialogx.core.errors import DialogxError

DEFAULT_CONVERSATION = "me"

Db = Annotated[
    str | None,
    typer.Option(envvar="DIALOGX_DB", help="Database URL or SQLite file. Default: ./dialogx.db"),
]
Model = Annotated[
    Path | None,
    typer.Option(envvar="DIALOGX_MODEL", help="Bundle folder. Default: where export writes."),
]
Device = Annotated[str, typer.Option(envvar="DIALOGX_DEVICE", help="auto, cpu, cuda or tensorrt.")]
Conversation = Annotated[str, typer.Option("--conversation", "-c", help="The conversation's id.")]
AnyConversation = Annotated[str | None, typer.Option("--conversation", "-c", help="Only this one.")]
Encoder = Annotated[str | None, typer.Option(help="A BERT: hub name or folder.")]
Decoder = Annotated[
    str | None,
    typer.Option(help="A GPT-2, DialoGPT or Llama-style chat model: hub name or folder."),
]
Recipe = Annotated[str, typer.Option("--recipe", help="default, or paper: as published.")]
EveryTurn = Annotated[
    bool | None,
    typer.Option("--every-turn/--assistant-turns", help="Whose turns count as replies."),
]
Chats = Annotated[str, typer.Argument(help="Chats, in any format that import reads.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Only this many chats, evenly spread.")]
PerplexityOnly = Annotated[
    bool, typer.Option("--perplexity-only", help="Write no replies, which is far quicker.")
]
StrayLabels = Annotated[
    bool, typer.Option("--allow-stray-labels", help="Go on if labels are outside the schema.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and stop.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise DialogxError(
            f"This command needs {error.name}, which comes with the {extra} extra. "
            f'Run `pip install ".[{extra}]"` in the dialogx folder.'
        ) from error
