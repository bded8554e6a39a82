"""Rating prediction: biases, matrix factorization, item KNN, and a blend of them that is learned online."""

from learners.recommend.ratings.rater import PARTS, Rater, RatingSettings

__all__ = ["PARTS", "Rater", "RatingSettings"]
