"""Whether a portfolio did better than equal weights, from their returns in each period."""

import numpy as np

from state.arrays import Floats
from stream.report.evidence import mean_with_error
from stream.report.page import Verdict

_FEWEST_PERIODS = 40


def against_equal_weights(own: Floats, equal: Floats, fully_invested: bool, where: str) -> Verdict:
    """A fully invested portfolio is judged on its variance. Any other could win that by holding cash."""
    if len(own) < _FEWEST_PERIODS or not (own.std() > 0 and equal.std() > 0):
        detail = f"A verdict needs returns of both portfolios in at least {_FEWEST_PERIODS} bars{where}."
        return Verdict("unclear", "Too little data to compare with equal weights", detail)
    if fully_invested:
        # The variance of equal weights is uncertain too, so it is the denominator of each batch.
        squares = (equal - equal.mean()) ** 2
        gain, error = mean_with_error(squares - (own - own.mean()) ** 2, np.maximum(squares, 1e-300))
        figure = f"The portfolio's variance is {1 - gain:.1%} ± {1.96 * error:.1%} of that of equal weights"
        better, worse = "Less risk", "More risk"
    else:
        gain, error = mean_with_error(own / own.std() - equal / equal.std(), np.ones(len(own)))
        figure = f"Its Sharpe ratio per period, less that of equal weights, is {gain:.3f} ± {1.96 * error:.3f}"
        better, worse = "More return for its risk", "Less return for its risk"
    detail = f"{figure}, over {len(own):,} periods{where}. The interval is 95%. Both trade a bar late, and pay costs."
    if gain > 1.96 * error:
        return Verdict("better", f"{better} than equal weights{where}", detail)
    if gain < -1.96 * error:
        return Verdict("worse", f"{worse} than equal weights{where}", detail)
    return Verdict("unclear", f"No clear difference from equal weights{where}", detail)
