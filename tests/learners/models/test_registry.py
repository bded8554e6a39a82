import msgspec
import pytest

from learners.models import ModelSettings, RidgeSettings, ZeroSettings, resolve_models


def parse(models):
    return resolve_models(msgspec.convert(models, list[str | ModelSettings]))


def test_names_and_tables_become_settings():
    assert parse(["zero", {"kind": "ridge", "half_life": "5m"}]) == (ZeroSettings(), RidgeSettings(half_life="5m"))


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (["rigde"], "Did you mean 'ridge'"),
        ([], "at least one"),
        ([{"kind": "ridge", "halflife": 5}], "unknown field"),
        ([{"kind": "ridge", "half_life": "soon"}], "not a duration"),
        ([{"kind": "ridge", "shrinkage": -1}], "shrinkage"),
        ([{"kind": "ridge", "solve_every": 0}], "solve_every"),
    ],
)
def test_bad_models_are_explained(models, message):
    with pytest.raises((ValueError, msgspec.ValidationError), match=message):
        parse(models)
