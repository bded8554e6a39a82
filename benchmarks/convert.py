"""Convert public market data to JSON Lines with driftline's field names."""

import argparse
import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

Event = dict[str, Any]


def binance_quotes(capture: Path) -> Iterator[Event]:
    """The best bids and asks of a capture named `MARKET_PAIR_DATE.gz`, whose lines are `<receive ns> <message>`."""
    market = capture.name.split("_")[0]
    with gzip.open(capture) as lines:
        for line in lines:
            if b"@bookTicker" not in line:
                continue
            received_ns, message = line.split(b" ", 1)
            quote = msgspec.json.decode(message)["data"]
            yield {
                # Spot quotes carry no event time.
                "ts": quote["E"] * 1000 if "E" in quote else int(received_ns) // 1000,
                "symbol": f"{quote['s']}.{market}",
                "bid": float(quote["b"]),
                "ask": float(quote["a"]),
                "bid_size": float(quote["B"]),
                "ask_size": float(quote["A"]),
                "id": quote["u"],
            }


def daily_prices(prices: Any) -> Iterator[Event]:
    """A pandas frame of closes, one column per symbol, in date order."""
    for day, closes in prices.iterrows():
        for symbol, price in closes.dropna().items():
            yield {"ts": f"{day:%Y-%m-%d}T00:00:00Z", "symbol": symbol, "price": float(price)}


def write(path: Path, events: Iterable[Event]) -> None:
    rows = list(events)
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    print(f"{len(rows):>9,} events  {path}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.convert", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with the captures in binance/")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    captures = sorted(options.data.glob("binance/*.gz"))
    if not captures:
        parser.error(f"no captures (*.gz) in {options.data / 'binance'}; docs/benchmarks.md says where to get them")
    options.out.mkdir(parents=True, exist_ok=True)
    for capture in captures:
        write(options.out / f"{capture.stem}.jsonl", binance_quotes(capture))

    from skfolio import datasets

    write(options.out / "stocks_daily.jsonl", daily_prices(datasets.load_sp500_dataset()))
    write(options.out / "index_daily.jsonl", daily_prices(datasets.load_sp500_index()))


if __name__ == "__main__":
    main()
