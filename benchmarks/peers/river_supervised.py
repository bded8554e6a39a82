"""A scaled linear regression for each shop, with a Gaussian band."""

from collections import defaultdict
from math import sqrt
from typing import Any

import msgspec
from river.linear_model import LinearRegression
from river.preprocessing import StandardScaler

FEATURES = [f"x{column}" for column in range(10)]
GAUSSIAN_90 = 1.645
decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


class Predictor:
    """Scales each row once, which is quicker than River's pipeline."""

    def __init__(self) -> None:
        self.scaler, self.model = StandardScaler(), LinearRegression()
        self.error_variance = 0.0

    def step(self, features: dict[Any, float], label: float) -> tuple[float, float]:
        self.scaler.learn_one(features)
        scaled = self.scaler.transform_one(features)
        prediction, margin = self.model.predict_one(scaled), GAUSSIAN_90 * sqrt(self.error_variance)
        self.model.learn_one(scaled, label)
        self.error_variance += 0.03 * ((label - prediction) ** 2 - self.error_variance)
        return prediction, margin


predictors: defaultdict[str, Predictor] = defaultdict(Predictor)


def answer(message: bytes) -> bytes:
    row = decode(message)
    shop, label = row.pop("shop"), row.pop("y")
    prediction, margin = predictors[shop].step(row, label)
    return encode({"key": shop, "prediction": prediction, "lower": prediction - margin, "upper": prediction + margin})
