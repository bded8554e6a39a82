import doctest
import pickle

import numpy as np
import pytest

from learners.estimators import Factorization, ItemKNN, RatingBlend, ratings
from learners.recommend.ratings import PARTS

every_model = pytest.mark.parametrize("build", [Factorization, ItemKNN, RatingBlend])
RANDOM = np.random.default_rng(0)
USERS, ITEMS = RANDOM.integers(-20, 20, 600) << 40, RANDOM.integers(30, size=600)
Y = 1.0 + ITEMS % 4 + RANDOM.random(600)


@every_model
def test_single_events_arrays_and_text_ids_agree(build):
    model, predictions = build(), []
    for user, item, y in zip(USERS, ITEMS, Y, strict=True):
        predictions.append(model.predict_one(user, item))
        model.learn_one(user, item, y)
    assert build().predict_learn(USERS, ITEMS, Y).tolist() == predictions
    assert build().predict_learn(USERS.astype(str), ITEMS.tolist(), Y).tolist() == predictions


@every_model
def test_a_pickle_carries_on_with_ratings_that_were_waiting(build):
    model = build()
    for event in zip(USERS[:300], ITEMS[:300], Y[:300], strict=True):
        model.learn_one(*event)
    later = pickle.loads(pickle.dumps(model)).predict_learn(USERS[300:], ITEMS[300:], Y[300:])
    assert later.tolist() == model.clone().predict_learn(USERS, ITEMS, Y)[300:].tolist()


@every_model
def test_rank_puts_the_best_first(build):
    model = build()
    assert model.rank("anyone", [0, 3]) == [0, 3]
    model.predict_learn(USERS, ITEMS, Y)
    assert model.rank(0, [0, 3, "unknown"]) == [3, "unknown", 0]
    assert model.rank(0, []) == []


def test_the_factorization_alone_is_the_blends_own():
    class Part(RatingBlend):
        _column = 1 + PARTS.index("factorization")

    assert Part().predict_learn(USERS, ITEMS, Y).tolist() == Factorization().predict_learn(USERS, ITEMS, Y).tolist()


@every_model
def test_bad_input_is_refused_and_teaches_nothing(build):
    model = build()
    with pytest.raises(ValueError, match="`y` must be a finite"):
        model.learn_one(1, 2, float("nan"))
    with pytest.raises(ValueError, match="`item` has a missing id"):
        model.learn_one(1, None, 3)
    with pytest.raises(ValueError, match="`items` has a missing id"):
        model.predict_learn([1, 2], np.array([1, np.nan]), [3, 4])
    with pytest.raises(ValueError, match="`users` must have shape"):
        model.predict_learn([1], [1, 2], [3, 4])
    assert model.predict_one(1, 2) == 0


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="factors"):
        Factorization(factors=0)


def test_the_example_runs():
    result = doctest.testmod(ratings)
    assert result.attempted
    assert not result.failed
