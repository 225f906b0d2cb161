"""Training the state tracker."""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from dialogx.agent.tracking.inputs import Inputs
from dialogx.core.slots import KINDS, Slot
from dialogx.core.turns import numbered
from dialogx.corpora.labels import read_labelled
from dialogx.models.pretrained import located
from dialogx.models.relevance import weights_identity
from dialogx.models.tracker import NEVER, TrackerModel
from dialogx.models.tracker_files import Trained, new_tracker, save_tracker
from dialogx.training.checkpoint import digest
from dialogx.training.data import Sources
from dialogx.training.mentions import learn_spellings
from dialogx.training.small_talk import interrupted
from dialogx.training.tracker_examples import Example, Examples

EPOCHS, LEAST_BATCHES, RATE = 4, 1500, 4e-4
_BATCH_TOKENS = 600  # a batch closes once it has this many: about three chats
_HIDDEN_WORDS = 0.04  # so that a value is found by the words around it, too


class TrackerLosses(nn.Module):
    def __init__(self, tracker: TrackerModel, unknown: int) -> None:
        super().__init__()
        self.tracker, self._unknown = tracker, unknown

    def forward(self, rows: Tensor, *rest: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """A label's probability is the sum over every way to reach it."""
        *inputs, plain, spans, lenders, choices = rest
        if self.training:
            rows = rows.clone()
            hidden = torch.rand(rows.shape[:2], device=rows.device) < _HIDDEN_WORDS
            rows[..., 0].masked_fill_(hidden, self._unknown)
        kinds, starts, ends, others, listed = self.tracker(rows, *inputs)
        unworded, span, slot, choice = kinds.split([KINDS.index("span"), 1, 1, 1], -1)
        first, last = spans.clamp(min=0).unbind(-1)
        ways = [
            unworded,
            span + starts.gather(2, first) + ends.gather(2, last),
            slot + others,
            choice + listed.gather(2, choices.clamp(min=0)[..., None]),
        ]
        right = torch.cat([plain, spans[..., 0] >= 0, lenders, choices[..., None] >= 0], -1)
        log_p = torch.cat(ways, -1).masked_fill(~right, NEVER).logsumexp(-1)
        log_p = log_p * right.any(-1)  # a label that nothing shown gives teaches nothing
        missed = (log_p.exp() < 0.5).any(-1).float().mean()
        return {"loss": -log_p.sum(-1).mean(), "missed": missed}, torch.tensor(len(log_p))


class TrackerTask:
    name = "tracker"

    def __init__(
        self, source: str, slots: Sequence[Slot], sources: Sources, strict: bool = True
    ) -> None:
        chats = {split: read_labelled(given, slots, strict) for split, given in sources.items()}
        spellings = learn_spellings(chats["train"], slots)
        tracker, tokenizer = new_tracker(source, slots)
        self.identity = digest(weights_identity(tracker.bert), slots, chats)
        tracker.bert.embeddings.word_embeddings.requires_grad_(False)  # rare words keep their place
        for module in tracker.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0  # on a CPU it costs a quarter of the speed
        self.model = TrackerLosses(tracker, tokenizer.unk_token_id)
        # The share of turns with a slot missed has no gradient. It picks the model to keep.
        self.loss_weights = {"loss": 1.0, "missed": 20.0}
        self.paces = {"tracker.bert": 0.3}
        self._tracker, self._about = tracker, Trained(located(source), list(slots), spellings)
        taught = {name for chat in chats["train"] for each in chat for name in each.state or {}}
        self._examples = Examples(Inputs(tokenizer.backend_tokenizer, slots), spellings, taught)
        chance, self.batches = random.Random(0), {}
        for split, found in chats.items():
            told = (interrupted(c, chance) if split == "train" else numbered(c) for c in found)
            self.batches[split] = _batches([e for chat in told for e in self._examples.of(chat)])

    def collate(self, batch: Sequence[Example]) -> list[Tensor]:
        chance = random.Random(int(torch.randint(2**62, ()))) if self.model.training else None
        return list(map(torch.from_numpy, self._examples.arrays(batch, chance)))

    def save(self, out: Path) -> None:
        save_tracker(self._tracker, self._about, out)


def _batches(examples: list[Example]) -> list[list[Example]]:
    random.Random(0).shuffle(examples)  # files are often in order of topic
    batches: list[list[Example]] = []
    for example in examples:
        if not batches or sum(each.tokens for each in batches[-1]) >= _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    return batches
