import gzip

import numpy as np
import pytest

from dialogx.core.errors import DialogxError
from dialogx.corpora.word_vectors import WordVectors
from dialogx.evaluation.embedding import embedding_scores

VECTORS = {"Cat": [9, 9], "cat": [1, 0], "dog": [0, 1], "Not": [-3, 0]}
TEXT = "".join(f"{word} {x} {y}\n" for word, (x, y) in VECTORS.items())
BINARY = b"4 2\n" + b"".join(
    f"{word} ".encode() + np.array(each, "<f").tobytes() + b"\n" for word, each in VECTORS.items()
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", (TEXT + "cat food 5 5\n").encode()),
        ("word2vec.vec", f"\ufeff4 2\n\n{TEXT}".replace("\n", " \r\n").encode()),
        ("tabs.tsv", TEXT.replace(" ", "\t").encode()),
        ("word2vec.bin", BINARY),
        ("word2vec.bin.gz", gzip.compress(BINARY, mtime=0)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_worked_example_from_each_format(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    replies, references = ["Cat not, dog", "cat", "emu"], [["dog"], ["dog", "a cat"], ["cat"]]
    found = embedding_scores(replies, references, WordVectors(tmp_path / name))
    assert found["Average"] == pytest.approx([100 / 5**0.5, 100, 0])  # the sum is (-2, 1)
    assert found["Extrema"] == pytest.approx([100 / 10**0.5, 100, 0])  # (-3, 1), and not (1, 1)
    assert found["Greedy"] == pytest.approx([100 * (1 / 3 + 1) / 2, 100, 0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"just some words\n", "not a file of word vectors"),
        ("a.txt", b"", "no vectors"),
        ("a.txt", b"cat 1 2\ndog 1\n", "differ in length"),
        ("a.bin", BINARY[:12], "ends early"),
        ("a.bin", TEXT.encode(), "not a file of word vectors"),
    ],
)
def test_other_files_are_refused_at_once(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DialogxError, match=cause):
        WordVectors(tmp_path / name)
