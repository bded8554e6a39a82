"""Biases and matrix factorization, learned by a Kalman filter that keeps a variance for each parameter.

The variances make a newcomer learn fast and a veteran slowly, with no learning rate. Latent factors need many ratings
before they mean anything, so two of an item's factors are known from the start: its bias and its fame (the log of
its count of ratings). A user's first few ratings then tell how far they follow the crowd and favour the famous.

A profile is the slots named below, then the latent factors, then their variances. The model of biases alone has just
the first two slots. All zeros is a profile that has learned nothing. Variances are shares of the ratings' own.
"""

import math
from typing import Any

import numpy as np

from learners.jit import helper
from learners.recommend.singles import Singles

BIAS, _BIAS_VARIANCE = 0, 1
_CONFORMITY, _CONFORMITY_VARIANCE, _TASTE_FOR_FAME, _TASTE_VARIANCE = 2, 3, 4, 5  # A user's.
_RATINGS, _FAME = 2, 3  # An item's.
BIASES_WIDTH, _LATENT = 2, 6

NOISE = 0.55
USER_BIAS_PRIOR, ITEM_BIAS_PRIOR = 0.18, 0.25
USER_BIAS_DRIFT, ITEM_BIAS_DRIFT = 2.5e-3, 1e-4
_CONFORMITY_PRIOR, _TASTE_PRIOR = 0.1, 0.007
_USER_FACTOR_PRIOR, _ITEM_FACTOR_PRIOR = 0.1, 0.2
_DRIFT = 1e-4
"""Each rating gives back this share of a factor's prior variance, so that learning never stops."""
_FIRST_SIZE = 0.09
_FAME_MEMORY = 1000


def profile_width(factors: int) -> int:
    return _LATENT + 2 * factors


@helper
def scramble(key: int) -> int:
    """A hash of 32 bits."""
    once = (np.int64(key) * 0x2C1B3C6D) & 0xFFFFFFFF
    twice = ((once ^ once >> 15) * 0x297A2D39) & 0xFFFFFFFF
    return int(twice ^ twice >> 15)


@helper
def is_new(profile: Singles) -> bool:
    return bool(profile[_BIAS_VARIANCE] == 0)


@helper
def predict_biases(user: Singles, item: Singles) -> float:
    return np.float64(user[BIAS] + item[BIAS])


@helper
def _bias_uncertainty(user: Singles, item: Singles) -> float:
    if is_new(user):
        user[_BIAS_VARIANCE] = USER_BIAS_PRIOR
    if is_new(item):
        item[_BIAS_VARIANCE] = ITEM_BIAS_PRIOR
    return float(NOISE + user[_BIAS_VARIANCE] + item[_BIAS_VARIANCE])


@helper
def _correct(profile: Singles, slot: int, slope: float, error: float, precision: float, drift: float) -> None:
    """Kalman's step for a parameter whose variance is in the next slot."""
    gain = profile[slot + 1] * slope
    profile[slot] += gain * precision * error
    profile[slot + 1] += drift - gain * gain * precision


@helper
def _correct_biases(user: Singles, item: Singles, error: float, precision: float) -> None:
    _correct(user, BIAS, 1.0, error, precision, USER_BIAS_DRIFT)
    _correct(item, BIAS, 1.0, error, precision, ITEM_BIAS_DRIFT)


@helper
def learn_biases(user: Singles, item: Singles, error: float) -> None:
    _correct_biases(user, item, error, 1 / _bias_uncertainty(user, item))


@helper
def relative_fame(scale: Any, item: Singles) -> float:
    return float(item[_FAME] - scale.fame)


@helper
def predict_factors(scale: Any, user: Singles, item: Singles) -> float:
    latent = np.float32(0)
    for factor in range((len(user) - _LATENT) // 2):
        latent += user[_LATENT + factor] * item[_LATENT + factor]
    known = user[_CONFORMITY] * item[BIAS] + user[_TASTE_FOR_FAME] * relative_fame(scale, item)
    return float(predict_biases(user, item) + known + latent)


@helper
def learn_factors(scale: Any, user: Singles, item: Singles, error: float) -> None:
    """A new item takes the scope's next serial number, which seeds its factors."""
    factors = (len(user) - _LATENT) // 2
    tastes, taste_variances = user[_LATENT:], user[_LATENT + factors :]
    traits, trait_variances = item[_LATENT:], item[_LATENT + factors :]
    if is_new(user):
        user[_CONFORMITY_VARIANCE], user[_TASTE_VARIANCE] = _CONFORMITY_PRIOR, _TASTE_PRIOR
        for factor in range(factors):
            taste_variances[factor] = _USER_FACTOR_PRIOR
    if is_new(item):
        scale.serial = scale.serial % 0xFFFFFFFF + 1
        for factor in range(factors):
            traits[factor] = _FIRST_SIZE * (scramble(scramble(scale.serial) + factor) / 2**31 - 1)
            trait_variances[factor] = _ITEM_FACTOR_PRIOR

    bias, fame, latent = item[BIAS], relative_fame(scale, item), np.float32(0)
    for factor in range(factors):
        taste, trait = tastes[factor], traits[factor]
        latent += taste_variances[factor] * trait * trait + trait_variances[factor] * taste * taste
    known = user[_CONFORMITY_VARIANCE] * bias * bias + user[_TASTE_VARIANCE] * fame * fame
    precision = 1 / (_bias_uncertainty(user, item) + known + latent)

    step, shrink = np.float32(error * precision), np.float32(precision)
    for factor in range(factors):
        user_gain, item_gain = taste_variances[factor] * traits[factor], trait_variances[factor] * tastes[factor]
        tastes[factor] += user_gain * step
        traits[factor] += item_gain * step
        taste_variances[factor] += np.float32(_DRIFT * _USER_FACTOR_PRIOR) - user_gain * user_gain * shrink
        trait_variances[factor] += np.float32(_DRIFT * _ITEM_FACTOR_PRIOR) - item_gain * item_gain * shrink
    _correct(user, _CONFORMITY, bias, error, precision, _DRIFT * _CONFORMITY_PRIOR)
    _correct(user, _TASTE_FOR_FAME, fame, error, precision, _DRIFT * _TASTE_PRIOR)
    _correct_biases(user, item, error, precision)
    scale.fame += fame / _FAME_MEMORY
    item[_RATINGS] += 1
    item[_FAME] = math.log(np.float32(1) + item[_RATINGS])
