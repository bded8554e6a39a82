import math

import numpy as np
import pytest

from learners.trading import Simulator, Trade, TradeSimulator


def test_agrees_with_a_hand_computed_example():
    # Buy 10 at 100, sell 10 at 99. Each fill pays 0.1% of half spread and 0.1% of fee: 2 and 1.98.
    simulator = TradeSimulator([Trade(1, "X", 10), Trade(3, "X", -10), Trade(5, "X", 1)], fee_bps=10)
    simulator.run([1, 2, 3, 4, 5], "X", [50, 100, 110, 99, 120], spread=0.002)
    curve = simulator.account.strategy()
    assert 1000 * curve.equity() == pytest.approx([1000, 998, 1098, 986.02, 986.02])
    result, returns = curve.performance(), np.array([-2 / 1000, 100 / 998, -111.98 / 1098, 0])
    assert result.total_return == pytest.approx(-0.01398)
    assert result.drawdown == pytest.approx(111.98 / 1098)
    assert result.turnover == pytest.approx(1 + 990 / 1098)
    assert result.sharpe == pytest.approx(2 * returns.mean() / returns.std(ddof=1))
    assert math.isnan(result.annual_sharpe)
    assert simulator.account.buy_and_hold().performance().total_return == pytest.approx(0.198)
    assert simulator.counts() == (2, 1)


def test_weights_fill_after_their_signal_and_compound():
    simulator = Simulator("portfolio")
    simulator.run([1, 1, 2, 2, 3, 3, 4, 4], ["A", "B"] * 4, [1, 1, 10, 10, 20, 10, 10, 10], 0.5)
    assert simulator.strategy().equity() == pytest.approx([1, 1, 1.5, 1.125])
    assert simulator.buy_and_hold().equity() == pytest.approx([1, 1, 1.5, 1])


def test_a_bad_price_is_refused():
    with pytest.raises(ValueError, match="price"):
        Simulator().run([1], "X", [0], [1])
