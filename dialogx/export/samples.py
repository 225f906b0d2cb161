"""Model-written dialogues: one half calibrates a bundle and the other half checks it."""

from pathlib import Path

import numpy as np

from dialogx.agent.prompter import Prompter
from dialogx.agent.replay import Strategy, replay
from dialogx.agent.scoring import Scorer
from dialogx.core.prompt import Prompt
from dialogx.core.settings import Settings
from dialogx.core.turns import Chat, Message
from dialogx.corpora import read_chats

CALIBRATION, CHECK = slice(0, None, 2), slice(1, None, 2)

Sample = tuple[Prompt, np.ndarray]  # with what Z is made of


def sample_chats(half: slice) -> list[Chat]:
    return list(read_chats(Path(__file__).with_name("dialogues.jsonl")))[half]


def sample_texts(half: slice) -> list[str]:
    return [message.text for chat in sample_chats(half) for message in chat.messages]


def sample_prompts(
    half: slice, scorer: Scorer, prompter: Prompter, persona: str | None
) -> list[Sample]:
    """Each whole chat, as if the assistant were to speak next."""
    samples, settings = [], Settings(persona=persona, min_tokens=1, max_tokens=1)
    for chat in sample_chats(half):
        turns = [*chat.messages, Message(role="assistant", text="")]
        encoded = scorer.encoder.turns(chat.messages)
        (moment,) = replay(scorer, turns, encoded, settings.weights, [len(turns)])
        prompt = prompter.build(moment.context(Strategy(0, len(turns), True)), settings)
        samples.append((prompt, moment.scores.summary()))
    return samples
