from datetime import datetime, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.dates import nearness_to_date

DATES = ["2023-04-20", "2023-05-03", "2023-05-06", "2023-07-20", "2024-05-03"]
DAYS = np.array(
    [datetime.fromisoformat(d).replace(tzinfo=timezone.utc).timestamp() / 86400 for d in DATES]
    + [np.nan]
)


@pytest.mark.parametrize("date", ["3 May 2023", "May 3rd, 2023", "the 3rd of may 2023"])
def test_a_day_favours_itself_and_the_days_after(date):
    nearness, is_day = nearness_to_date(f"What did I order on {date}?", DAYS)
    assert is_day
    assert nearness.round(1).tolist() == [0, 1, 0.8, 0, 0, 0]


def test_a_month_without_a_year_is_any_years():
    nearness, is_day = nearness_to_date("Where was I in May?", DAYS)
    assert not is_day
    assert nearness.round(1).tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("text", ["May I try it on?", "What did April say?", "We march at noon."])
def test_a_months_name_alone_is_no_date(text):
    assert nearness_to_date(text, DAYS) is None


@given(st.lists(st.sampled_from(["in", "May", "39", "0", "2099", "1900", "february", "31st"])))
def test_any_date_gives_shares(pieces):
    found = nearness_to_date(" ".join(pieces), DAYS)
    assert found is None or ((found[0] >= 0) & (found[0] <= 1)).all()
