"""The messages of the forecast peers."""

import msgspec


class Quote(msgspec.Struct, gc=False):
    ts: int
    symbol: str
    bid: float
    ask: float
    bid_size: float
    ask_size: float
    id: int


class Forecast(msgspec.Struct, gc=False):
    event_id: int
    ts_us: int
    symbol: str
    horizon: int
    ready: bool
    forecast: float
    volatility: float
    lower: float
    upper: float


HORIZON = 10
decode_quote = msgspec.json.Decoder(Quote).decode
encode = msgspec.json.Encoder().encode


def empty_forecast(message: bytes) -> bytes:
    """A bare loop's answer. Its numbers are as long as a real forecast's, so that the outputs weigh the same."""
    quote = decode_quote(message)
    return encode(Forecast(quote.id, quote.ts, quote.symbol, HORIZON, True, 1e-5 / 3, 1e-3 / 3, -2e-3 / 3, 2e-3 / 3))
