import numpy as np
import pytest

from dialogx import DialogxError
from dialogx.core.settings import Settings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"topk": 1}, "Did you mean 'top_k'"),
        ({"colour": 1}, "Choose from top_k"),
        ({"top_k": -1}, "from 0 to 64"),
        ({"last_m": 0}, "from 1 to 64"),
        ({"beams": 2.5}, "whole number"),
        ({"beams": True}, "whole number"),
        ({"beams": 10**400}, "whole number"),
        ({"max_tokens": "9"}, "whole number"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"temperature": 1, "beams": 3}, "temperature=0 or beams=1"),
        ({"min_tokens": 9, "max_tokens": 3}, "above max_tokens"),
        ({"persona": 3}, "must be a string"),
        ({"seed": -1}, "seed must be"),
        ({"whole_sentences": "no"}, "True or False"),
        ({"weights": {"word": 1}}, "Did you mean 'words'"),
        ({"weights": {"words": -1}}, "weight of words"),
        ({"weights": [1]}, "must map parts"),
    ],
)
def test_bad_settings_name_the_fix(given, message):
    with pytest.raises(DialogxError, match=message):
        Settings().override(given)


def test_a_default_gives_way_to_what_the_user_set():
    paper = Settings()
    assert paper.override({"temperature": 0.7}).beams == 1
    assert paper.override({"max_tokens": 5}).min_tokens == 5
    assert paper.override({"min_tokens": 90}).max_tokens == 90
    assert paper.override({"temperature": 1}).override({"beams": 4}).temperature == 0


def test_numpy_numbers_become_plain_ones_that_the_log_can_hold():
    assert type(Settings().override({"top_k": np.int64(3)}).top_k) is int
