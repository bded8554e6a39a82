"""Scores and times rating prediction: `python -m benchmarks.quality.ratings MOVIELENS DATA_FOLDER`.

Ratings go in time order. Each is predicted, then learned, and all are scored. Times are CPU time, the best of several
rounds that take turns, each with a new model.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from river import reco

from benchmarks.quality.interactions import movielens, movietweetings
from learners.estimators import Factorization, RatingBlend
from learners.recommend.catalog import TOUCH, Catalog, Interactions
from learners.recommend.ratings import PARTS, Rater, RatingSettings

ROUNDS = 5


def every_part(users, items, ratings):
    catalog = Catalog(len(ratings), len(ratings), 1)
    rater = Rater(catalog, RatingSettings())
    scope = catalog.scopes.admit([""] * len(ratings))
    user, item = catalog.users.admit(list(map(str, users)), scope), catalog.items.admit(list(map(str, items)), scope)
    kind, ones = np.full(len(ratings), TOUCH), np.ones(len(ratings))
    # The first rating has no prediction. River answers 0 there, so it counts as 0 here too.
    predictions = np.nan_to_num(rater.run(Interactions(kind, scope, user, item, scope, ones, ratings, scope)))
    return dict(zip(("blend", *PARTS), predictions.T, strict=True))


def one_by_one(build, events):
    model, predictions = build(), []
    for user, item, rating in events:
        predictions.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    return predictions


def learn_only(build, events):
    model = build()
    for user, item, rating in events:
        model.learn_one(user, item, rating)


def report(name, users, items, ratings):
    events = list(zip(users.tolist(), items.tolist(), ratings.tolist(), strict=True))
    river = partial(reco.BiasedMF, seed=0)
    print(name)
    for part, predictions in (every_part(users, items, ratings) | {"River": one_by_one(river, events)}).items():
        print(f"  {part:<32} RMSE {np.sqrt(np.mean((ratings - predictions) ** 2)):.4f}")
    jobs = {
        "River, predict and learn": lambda: one_by_one(river, events),
        "River, learn only": lambda: learn_only(river, events),
        "Factorization, arrays": lambda: Factorization().predict_learn(users, items, ratings),
        "Factorization, one by one": lambda: one_by_one(Factorization, events),
        "RatingBlend, arrays": lambda: RatingBlend().predict_learn(users, items, ratings),
    }
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(ROUNDS):
        for job, run in jobs.items():
            start = time.process_time()
            run()
            best[job] = min(best[job], (time.process_time() - start) / len(events) * 1e6)
    for job, micros in best.items():
        print(f"  {job:<32} {micros:7.3f} µs an event, {best['River, predict and learn'] / micros:6.1f}x River")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movielens", type=Path)
    parser.add_argument("data_folder", type=Path)
    paths = parser.parse_args()
    for name, log in (
        ("MovieLens 100K", movielens(paths.movielens)),
        ("MovieTweetings", movietweetings(paths.data_folder)),
    ):
        report(name, log.user, log.item, log.rating)


if __name__ == "__main__":
    main()
