"""What replies are judged with."""

from dataclasses import dataclass
from pathlib import Path

from dialogx.core.manifest import DEFAULT_JUDGE
from dialogx.corpora.word_vectors import WordVectors
from dialogx.models.pretrained import encoder_spec
from dialogx.models.ruber import load_ruber


@dataclass(frozen=True)
class Panel:
    """Without `vectors`, words are looked up in the BERT's own table."""

    bert: str = DEFAULT_JUDGE
    vectors: Path | None = None
    ruber: Path | None = None

    def __post_init__(self) -> None:
        """A mistake should show before the work, which may take hours."""
        encoder_spec(self.bert)
        if self.vectors:
            WordVectors(self.vectors)
        if self.ruber:
            load_ruber(self.ruber)
