import math

import pytest

from learners.decay import Decay, parse_duration_us


@pytest.mark.parametrize(
    ("text", "us"), [("7us", 7), ("250ms", 250_000), ("1.1s", 1_100_000), ("5 m", 300_000_000), ("1d", 86_400_000_000)]
)
def test_durations(text, us):
    assert parse_duration_us(text) == us


@pytest.mark.parametrize("text", ["", "5", "s", "-1s", "0s", "0.1us", "5 parsecs", "1M", "nans", "99999999d"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration_us(text)


def test_a_factor_and_a_half_life_agree():
    assert Decay.of(half_life=math.log(0.5) / math.log(0.97)) == pytest.approx(Decay.of(decay=0.97))


@pytest.mark.parametrize(
    "given", [{"decay": 0}, {"decay": 1.1}, {"half_life": 0}, {"half_life": math.nan}, {"half_life": 5, "decay": 0.9}]
)
def test_bad_decay(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        Decay.of(**given)
