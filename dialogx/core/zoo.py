"""The models of Lan et al. 2020 by name, and their sizes. docs/zoo.md describes each."""

from dataclasses import dataclass, replace

from dialogx.core.errors import DialogxError
from dialogx.core.settings import check_names

WEIGHTS = "zoo.safetensors"  # in a checkpoint folder


@dataclass(frozen=True)
class Variant:
    title: str
    flat: bool = False  # the history is one run of words
    self_attention: bool = False  # over a flat model's words, or else in place of the context GRU
    focus: str = "dynamic"  # or "cosine", or "static" as well as dynamic
    latent: bool = False
    word_attention: bool = False


_PLAIN = {
    "seq2seq": Variant("Seq2Seq+attn", flat=True),
    "seq2seq-trs": Variant("Seq2Seq+trs", flat=True, self_attention=True),
    "hred": Variant("HRED"),
    "wseq": Variant("WSeq", focus="cosine"),
    "vhred": Variant("VHRED", latent=True),
    "dshred": Variant("DSHRED", focus="static"),
    "recosa": Variant("ReCoSa", self_attention=True),
}
WORD_ATTENTION = "+wa"
VARIANTS = _PLAIN | {
    name + WORD_ATTENTION: replace(each, title=f"{each.title}+WA", word_attention=True)
    for name, each in _PLAIN.items()
    if not (each.flat or each.latent)
}
_ALIASES = {"hran": "hred+wa", "seq2seq+attn": "seq2seq", "seq2seq+trs": "seq2seq-trs"}


def arch_named(given: str, word_attention: bool = False) -> str:
    """A key of VARIANTS. The paper's spellings work too."""
    name = given.strip().lower()
    name = _ALIASES.get(name, name)
    base = name.removesuffix(WORD_ATTENTION)
    wanted, base = word_attention or base != name, _ALIASES.get(base, base)
    check_names([base], [*VARIANTS, "hran"], "architecture")
    name = base.removesuffix(WORD_ATTENTION) + WORD_ATTENTION if wanted else base
    if name not in VARIANTS:
        plain = VARIANTS[base]
        cause = "attends over words already" if plain.flat else "draws its latent before any word"
        raise DialogxError(
            f"{plain.title} {cause}, so it takes no word attention. Use {base} as it is, or add "
            "word attention to hred, wseq, dshred or recosa."
        )
    return name


@dataclass(frozen=True)
class Size:
    """The defaults are Table 3's, down to `heads`. The paper leaves the rest open."""

    hidden: int = 512
    embedding: int = 256
    encoder_layers: int = 2
    decoder_layers: int = 2
    attention_layers: int = 3
    dropout: float = 0.3
    heads: int = 8
    latent: int = 100
    annealing: int = 20_000  # updates until the KL term has its full weight
    vocabulary: int = 50_000  # at most
    turns: int = 64  # the latest are read
    words: int = 64  # of a turn, the first are read
    batch: int = 64  # replies


SIZES = {
    "paper": Size(),
    "small": Size(128, 128, 1, 1, 1, 0.0, 4, 32, 500, 6000, 10, 32),
}


def size_named(name: str) -> Size:
    check_names([name], SIZES, "size")
    return SIZES[name]
