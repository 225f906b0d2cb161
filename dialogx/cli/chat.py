"""`dialogx chat`."""

import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import aside, note, one_line, say, say_json
from dialogx.core.errors import DialogxError
from dialogx.core.turns import MAX_TEXT_CHARS, check_conversation

if TYPE_CHECKING:
    from dialogx.agent.agent import Agent
    from dialogx.agent.zoo_agent import ZooAgent

_QUIT = {"/quit", "/exit", "/stop"}


def chat(
    conversation: options.Conversation = options.DEFAULT_CONVERSATION,
    as_json: options.Json = False,
    persona: Annotated[str | None, typer.Option(help="Who the assistant is.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Relevant turns to recall.")] = None,
    last_m: Annotated[int | None, typer.Option(help="Latest turns, the new one included.")] = None,
    beams: Annotated[int | None, typer.Option(help="1 is greedy search.")] = None,
    min_tokens: Annotated[int | None, typer.Option(help="The shortest reply.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest reply.")] = None,
    temperature: Annotated[float | None, typer.Option(help="Above 0, sample.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Talk, or resume talking. With piped input: one message a line, one reply a line."""
    from dialogx.agent.agent import Agent
    from dialogx.agent.zoo_agent import ZooAgent
    from dialogx.core.manifest import bundle_folder
    from dialogx.core.zoo_manifest import is_zoo

    given = {
        "persona": persona,
        "top_k": top_k,
        "last_m": last_m,
        "beams": beams,
        "min_tokens": min_tokens,
        "max_tokens": max_tokens,
        "temperature": temperature,
        "seed": seed,
    }
    check_conversation(conversation)
    kind = ZooAgent if is_zoo(bundle_folder(model)) else Agent
    with kind(db, model, device, **{k: v for k, v in given.items() if v is not None}) as agent:
        if isinstance(agent, Agent):
            agent.prepare()
        if device == "auto":
            note(f"Running on {agent.device}: {agent.device_reason}.")
        if sys.stdin.isatty() and not as_json:
            _interactive(agent, conversation)
        else:
            _piped(agent, conversation, as_json)


def _piped(agent: "Agent | ZooAgent", conversation: str, as_json: bool) -> None:
    # Bytes that are not UTF-8 become surrogates, which the Agent refuses by name.
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")  # type: ignore[union-attr]
    for line in iter(lambda: sys.stdin.readline(MAX_TEXT_CHARS + 1), ""):
        if line.strip():
            reply = agent.reply(conversation, line.rstrip("\r\n"))
            if as_json:
                say_json(reply)
            else:
                say(one_line(reply.text))


def _interactive(agent: "Agent | ZooAgent", conversation: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing, and lines past 4,096 bytes)
    turns = agent.length(conversation)
    opening = (
        f"Resuming {conversation!r} after {turns:,} turns"
        if turns
        else f"Starting {conversation!r}"
    )
    aside(f"{opening}, in {agent.database.name}. Ctrl-D or /quit ends the chat.")
    while True:
        try:
            text = input("you> ")
        except (EOFError, KeyboardInterrupt):
            say()
            return
        if text.strip() in _QUIT:
            return
        try:
            _answer(agent, conversation, text)
        except DialogxError as error:
            note(f"Error: {error}")
        except KeyboardInterrupt:
            aside(" (interrupted)")


def _answer(agent: "Agent | ZooAgent", conversation: str, text: str) -> None:
    with closing(agent.stream(conversation, text)) as stream:
        for hit in stream.context:
            if hit.reason == "relevant":
                excerpt = one_line(hit.excerpt, 50)
                aside(f"     recalled turn {hit.position} ({hit.score:.1f}): {excerpt}")
        say("bot> ", end="")
        for piece in stream:
            say(piece, end="")
        say()
