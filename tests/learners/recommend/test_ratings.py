import math
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from learners.recommend.catalog import FOLLOW, REQUEST, TOUCH, Catalog, Interactions
from learners.recommend.ratings import PARTS, Rater, RatingSettings, factors, neighbours
from state.journal import Journal, complete_copy
from state.table import ABSENT

BLEND, BIASES, FACTORIZATION, NEIGHBOURS = range(1 + len(PARTS))


class Model:
    def __init__(self, **settings):
        self.catalog = Catalog(10_000, 10_000, 4)
        self.rater = Rater(self.catalog, RatingSettings(**settings))

    def run(self, events, kind=TOUCH):
        """Events are (scope, user, item, rating)."""
        catalog, count = self.catalog, len(events)
        scopes, ratings = [event[0] for event in events], np.array([event[3] for event in events], float)
        users, items = ([f"{event[0]}/{event[field]}" for event in events] for field in (1, 2))
        if kind == REQUEST:
            rows = catalog.scopes.find(scopes), catalog.users.table.find(users), catalog.items.table.find(items)
        else:
            scope = catalog.scopes.admit(scopes)
            rows = scope, catalog.users.admit(users, scope), catalog.items.admit(items, scope)
        target, times = np.full(count, ABSENT), np.zeros(count, np.int64)
        return self.rater.run(Interactions(np.full(count, kind), *rows, target, np.ones(count), ratings, times))

    def stored(self):
        return [
            bytes(column.take(table.live_rows()))
            for table in self.catalog.tables.values()
            for column in table.columns.values()
        ]

    def history(self, user):
        lists, row = self.catalog.users.table.columns["ratings.history"], self.catalog.users.table.rows[user]
        return lists.pool[lists.start[row] :][: lists.length[row]]


def two_tastes(count, users=200, items=60, seed=0, scope=""):
    """Half of the users love the even items and the rest love the odd ones, so biases explain nothing."""
    random = np.random.default_rng(seed)
    user, item = random.integers(users, size=count), random.integers(items, size=count)
    rating = np.where((user + item) % 2, 2.0, 4.0) + random.normal(0, 0.3, count)
    return [(scope, *event) for event in zip(user.tolist(), item.tolist(), rating.tolist(), strict=True)]


def late_rmse(out, events):
    return np.sqrt(np.mean((out[-1000:].T - [event[3] for event in events[-1000:]]) ** 2, axis=1))


def slow_biases_and_knn(events, nearest):
    bias, variance, history = defaultdict(float), {}, defaultdict(dict)
    coratings, seen = defaultdict(list), []
    for _, user, item_id, rating in events:
        item, near = f"item {item_id}", []
        for other, score in history[user].items():
            if other != item and coratings[item, other]:
                x, y = np.array(coratings[item, other]).T
                if x @ y > 0:
                    shrunk = x @ y / math.sqrt((x @ x) * (y @ y)) * len(x) / (len(x) + neighbours.SHRINKAGE)
                    near.append((shrunk, score - bias[user]))
        near = sorted(near, reverse=True)[:nearest]
        baseline = bias[user] + bias[item]
        knn = baseline + sum(w * r for w, r in near) / (neighbours.BASELINE_WEIGHT + sum(w for w, _ in near))
        scores = np.array([baseline, knn])
        yield np.clip(np.mean(seen) + np.std(seen) * scores, min(seen), max(seen)) if seen else scores * np.nan

        seen.append(rating)
        score = (rating - np.mean(seen)) / (np.std(seen) or 1)
        total = factors.NOISE + variance.setdefault(user, factors.USER_BIAS_PRIOR)
        total += variance.setdefault(item, factors.ITEM_BIAS_PRIOR)
        for key, drift in (user, factors.USER_BIAS_DRIFT), (item, factors.ITEM_BIAS_DRIFT):
            bias[key] += variance[key] / total * (score - baseline)
            variance[key] += drift - variance[key] ** 2 / total
        if item not in history[user]:
            for other, earlier in history[user].items():
                pair = (score - bias[item] - bias[user], earlier - bias[user])
                coratings[item, other].append(pair)
                coratings[other, item].append(pair[::-1])
        history[user][item] = score - bias[item]


def test_biases_and_knn_match_a_slow_reference():
    events = two_tastes(900, users=60, items=9)
    out = Model(nearest=3).run(events)
    np.testing.assert_allclose(out[:, [BIASES, NEIGHBOURS]], list(slow_biases_and_knn(events, 3)), atol=1e-4)


def test_factorization_matches_a_filter_with_diagonal_covariance():
    random = np.random.default_rng(0)
    user, item = random.uniform(0.05, 0.5, (2, factors.profile_width(3))).astype(np.float32)
    model = Model(factors=3)
    model.run([("", 0, 0, 1.0), ("", 1, 1, 3.0)])
    profiles = [table.columns["ratings.profile"] for table in (model.catalog.users.table, model.catalog.items.table)]
    views = [lists.pool[lists.start[0] :][: lists.length[0]][-len(user) :] for lists in profiles]
    views[0][:], views[1][:] = user, item

    def means():
        return np.concatenate([views[0][[0, 2, 4, 6, 7, 8]], views[1][[0, 6, 7, 8]]])

    before, variances = means(), np.concatenate([user[[1, 3, 5, 9, 10, 11]], item[[1, 9, 10, 11]]])
    slopes = np.array([1, item[0], item[3], *item[6:9], 1, *user[6:9]])
    error = 0 - (before[:6] @ slopes[:6] + item[0])  # A rating of 2 is the mean.
    model.run([("", 0, 0, 2.0)])
    gain = variances * slopes / (factors.NOISE + variances @ slopes**2)
    np.testing.assert_allclose(means(), before + gain * error, atol=1e-6)


def test_each_part_finds_planted_tastes_and_the_blend_follows():
    events, model = two_tastes(10_000), Model()
    rmse = late_rmse(model.run(events), events)
    assert rmse[BIASES] > 1
    assert rmse[FACTORIZATION] < 0.4
    assert rmse[NEIGHBOURS] < 0.5
    assert rmse[BLEND] < 1.02 * rmse[1:].min()
    weights = model.rater.weights(0)
    assert weights["factorization"] + weights["neighbours"] > 0.9 > 0.2 > weights["biases"]


@pytest.mark.parametrize(("times", "plus"), [(20, 0), (1e-6, 0), (1, -1000)])
def test_any_scale_gives_the_same_predictions(times, plus):
    events = two_tastes(1000)
    scaled = Model().run([(*event[:3], event[3] * times + plus) for event in events])
    np.testing.assert_allclose((scaled - plus) / times, Model().run(events), atol=1e-3)


def test_batches_and_restores_change_no_bit():
    events, settings = two_tastes(3000, users=30, items=150), {"history": 40, "neighbours": 32}
    whole, split = Model(**settings), Model(**settings)
    expected, lines = whole.run(events), []
    cuts = [0, 1, 2, *sorted(np.random.default_rng(1).integers(3, 3000, 30)), 3000]
    for batch, (start, stop) in enumerate(pairwise(cuts)):
        lines.append(split.run(events[start:stop]))
        if batch % 3 == 0:
            checkpoint, split = complete_copy(split.catalog.tables, {}).as_checkpoint(), Model(**settings)
            Journal(split.catalog.tables).load(checkpoint)
    assert np.concatenate(lines).tobytes() == expected.tobytes()
    assert split.stored() == whole.stored()
    assert len(whole.history("/0")) == 40
    assert whole.catalog.items.table.columns["ratings.neighbours"].length.max() == 32


def test_a_request_is_answered_like_a_rating_and_changes_nothing():
    model = Model()
    model.run(two_tastes(2000))
    before = model.stored()
    out = model.run(
        [("", 1, 2, 5), ("", "new", 2, 5), ("", 1, "new", 5), ("", "new", "new", 5), ("x", 1, 2, 5)], REQUEST
    )
    assert model.stored() == before
    assert np.isfinite(out[:4]).all()
    assert np.isnan(out[4]).all()
    assert model.run([("", 1, 2, 5)]).tobytes() == out[0].tobytes()


def test_events_without_ratings_are_skipped_and_take_no_room():
    model = Model()
    assert np.isnan(model.run([("", 1, 2, np.nan), ("", 1, 3, np.inf)])).all()
    assert np.isnan(model.run([("", 1, 2, 4.0)], FOLLOW)).all()
    for members in model.catalog.users, model.catalog.items:
        assert not any(len(column.pool) for name, column in members.table.columns.items() if "ratings" in name)


def test_scopes_are_independent():
    ours = two_tastes(2000, items=200, scope="a")
    theirs = [(*event[:3], 50 * event[3]) for event in two_tastes(2000, seed=1, scope="b")]
    mixed = Model().run([event for pair in zip(theirs, ours, strict=True) for event in pair])
    assert mixed[1::2].tobytes() == Model().run(ours).tobytes()


def test_a_new_rating_replaces_the_old_one():
    model = Model()
    model.run([("", 0, "a", 1), ("", 0, "b", 3), ("", 0, "a", 5)])
    assert model.history("/0")["serial"].tolist() == [2, 1]
    assert model.history("/0")["score"][1] > 0


def test_an_evicted_item_is_never_a_neighbour_again():
    model = Model()
    model.run([*two_tastes(4000, items=10), ("", "fan", 0, 5)])
    question, items = [("", "fan", 2, 0)], model.catalog.items.table
    out = model.run(question, REQUEST)[0]
    assert out[NEIGHBOURS] > out[BIASES]
    row = items.rows["/0"]
    items.evict(np.array([row]))
    model.run([("", user, item, 2 + 2 * (user % 2)) for user in range(300, 350) for item in ("heir", 2)])
    assert items.rows["/heir"] == row
    out = model.run(question, REQUEST)[0]
    assert out[NEIGHBOURS] == out[BIASES]
    model.run([("", "fan", 4, 5)])
    assert len(model.history("/fan")) == 1


def test_an_erased_user_starts_afresh():
    model = Model()
    model.run(two_tastes(2000))
    model.catalog.users.table.erase("/1")
    stranger = model.run([("", "stranger", 2, 0)], REQUEST)
    assert model.run([("", 1, 2, 5)]).tobytes() == stranger.tobytes()


def test_hostile_ratings_leave_everything_finite():
    wild = np.random.default_rng(0).choice([1e308, -1e308, 5e-324, 0, 1, 1e-200, 1e30], 5000)
    events = [(*event[:3], rating) for event, rating in zip(two_tastes(5000, 5, 5), wild, strict=True)]
    assert np.isfinite(Model().run(events)[1:]).all()
    assert (Model().run([("", 0, 0, 3.0)] * 5000)[1:] == 3).all()


@pytest.mark.parametrize("position", [0, 5, 3000])
def test_one_wild_rating_does_no_lasting_harm(position):
    events = two_tastes(10_000)
    events[position] = ("", 0, 0, 1e12)
    assert late_rmse(Model().run(events), events)[BLEND] < 0.4
