"""Each family's prompt layout and default settings."""

from dataclasses import replace
from typing import Any

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.prompt import Layout
from dialogx.core.settings import PARTS, Settings

_PERSONA = "You are a friendly assistant. Reply to the user in one or two short sentences."
_QUOTES = {
    "block": ["Here is what I told you earlier:\n", "\nUsing this, answer me: "],
    "user": ["- ", "\n"],
    "assistant": ["- You replied: ", "\n"],
}


def layout_and_defaults(
    family: str, tokenizer: Any, source: str, as_published: bool = False
) -> tuple[Layout, Settings]:
    layout, defaults = _of_family(family, tokenizer, source)
    if as_published:  # section 4.2 and appendix A.1
        return replace(layout, quotes=None, turn_tokens=64), Settings(paper_search=True)
    return layout, defaults


def _of_family(family: str, tokenizer: Any, source: str) -> tuple[Layout, Settings]:
    paper = Settings(weights=dict.fromkeys(PARTS, 1.0), no_repeat=4)
    if family == "gpt2":  # DialoGPT: each turn is followed by the end-of-text token
        roles = {role: ["", tokenizer.eos_token] for role in ("system", "user", "assistant")}
        return Layout(start="", roles=roles, reply=""), paper
    chat = replace(
        paper,
        top_k=3,
        last_m=3,
        beams=1,
        min_tokens=1,
        max_tokens=96,
        no_repeat=6,
        grounding=4.0,
        whole_sentences=True,
        persona=_PERSONA,
    )
    return _chat_layout(tokenizer, source), chat


def _chat_layout(tokenizer: Any, source: str) -> Layout:
    """Read the markup off one rendering of the chat template, so that serving runs no template."""
    roles = ["system", "user", "assistant", "user"]
    messages = [{"role": role, "content": f"§{index}§"} for index, role in enumerate(roles)]
    try:
        whole = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        closed = tokenizer.apply_chat_template(messages[:3], tokenize=False)
        gaps = []
        for message in messages:
            gap, whole = whole.split(message["content"])
            gaps.append(gap)
        after_assistant = closed.split(messages[2]["content"])[1]
        if not gaps[3].startswith(after_assistant):
            raise ValueError("a turn's markup depends on its place")
    except Exception as error:  # a template may raise anything
        raise DialogxError(
            f"The decoder {source!r} has no chat template for system, user and assistant turns "
            f"({first_line(error)}). Choose its instruction-tuned variant."
        ) from error
    before_user = gaps[3].removeprefix(after_assistant)
    if not gaps[1].endswith(before_user):  # as in Llama 2, whose system text is in the first turn
        raise DialogxError(
            f"The chat template of {source!r} has no separate system turn. Choose another decoder."
        )
    start = tokenizer.bos_token or ""
    if not gaps[0].startswith(start) or before_user.startswith(start):
        start = ""  # ChatML's first token opens every turn, not the text as a whole
    after_user = after_assistant if gaps[2].startswith(after_assistant) else ""
    return Layout(
        start=start,
        roles={
            "system": [gaps[0].removeprefix(start), gaps[1].removesuffix(before_user)],
            "user": [before_user, after_user],
            "assistant": [gaps[2].removeprefix(after_user), after_assistant],
        },
        reply=whole.removeprefix(after_user),
        quotes=_QUOTES,
    )
