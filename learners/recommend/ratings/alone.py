"""The factorization by itself, on plain matrices: what the Python estimator runs."""

import math

from learners.jit import kernel
from learners.recommend.ratings.factors import learn_factors, predict_factors
from learners.recommend.ratings.scale import Scales, as_rating, learn_scale
from learners.recommend.singles import Singles2
from state.arrays import Floats2

USER, ITEM, RATING = range(3)


@kernel
def factorize(lines: Floats2, count: int, scales: Scales, users: Singles2, items: Singles2) -> None:
    """Replace the rating in each of the first lines with its prediction, and learn it unless it is NaN."""
    scale = scales[0]
    for line in range(count):
        user, item, rating = users[int(lines[line, USER])], items[int(lines[line, ITEM])], lines[line, RATING]
        predicted = predict_factors(scale, user, item)
        lines[line, RATING] = as_rating(scale, predicted)
        if not math.isnan(rating):
            learn_factors(scale, user, item, learn_scale(scale, rating) - predicted)
