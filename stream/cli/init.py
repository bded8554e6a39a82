"""`driftline init`."""

import shlex
from pathlib import Path

from state.errors import UsageError
from stream.cli.terminal import say

_SERVERS = """\
# A line such as `#name = value` is a setting to switch on. `${NAME}` in a text reads an environment variable.
# `replay` needs none of the servers.

[kafka]
bootstrap = "127.0.0.1:9092"  # Brokers, separated by commas.

[redis]
url = "redis://127.0.0.1:6379/0"  # Holds the models' checkpoints. rediss:// uses TLS.

[metrics]
host = "127.0.0.1"  # In a container, "0.0.0.0".
port = 9464         # Serves /metrics, /healthz and /readyz.

[logs]
format = "plain"  # Or "json".

"""
PIPELINES = {
    "forecast": """\
# Forecasts each symbol's return, and writes to the topic prices.predictions. It reads trades or quotes:
#   {"ts": 1772461800, "symbol": "ABC", "price": 101.5, "size": 20}
#   {"ts": 1772461801, "symbol": "ABC", "bid": 101.4, "ask": 101.6, "bid_size": 300, "ask_size": 200}
[pipelines.prices]
kind = "forecast"
topic = "ticks"
horizon = 10  # Ticks of each symbol. Or a duration, "5s", or a list, [10, "5s"].
#input.fields = { ts = "time", symbol = "ticker" }  # Where your names differ.
""",
    "risk": """\
# Estimates volatilities, betas and weights for each bar, and writes to the topic book.predictions. It reads ticks:
#   {"ts": 1772461800, "symbol": "ABC", "price": 101.5, "size": 20}
[pipelines.book]
kind = "risk"
topic = "ticks"
bar = "1m"  # Or "1d" for daily prices.
#market = "SPY"  # Without it, betas are to the equal-weighted universe.
#capital = 10e6  # With it, weights keep within each symbol's position cap.
#input.fields = { ts = "time", symbol = "ticker" }  # Where your names differ.
""",
    "recommend": """\
# Recommends items, and writes to the topic shop.predictions. It reads what users do, and requests:
#   {"ts": 1772461800, "user": "u1", "item": "p9", "action": "view"}
#   {"ts": 1772461801, "user": "u1", "action": "request", "count": 5}
[pipelines.shop]
kind = "recommend"
topic = "shop-events"
#actions = { wishlist = 2, returned = -1 }  # Weights. Any other action is a positive of weight 1.
#input.fields = { user = "customer", item = "sku" }  # Where your names differ.
""",
    "supervised": """\
# Predicts each row's label before it learns it, and writes to the topic deliveries.predictions. It reads rows:
#   {"distance_km": 4.2, "parcels": 3, "depot": "north", "minutes": 27}
[pipelines.deliveries]
kind = "supervised"
topic = "orders"
task = "regression"  # Or "classification".
label = "minutes"    # The field to predict.
features = ["distance_km", "parcels"]  # Only what is known when the prediction is wanted.
categories = ["depot"]                 # Codes and names.
#label_topic = "outcomes"  # For labels that come later. They find their rows by `id`.
#label_timeout = "2h"      # How long a row waits for its label.
""",
}


def write_config(kind: str, path: Path) -> None:
    text = _SERVERS + PIPELINES[kind]
    if str(path) == "-":
        print(text, end="")
        return
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists, and was left as it is. Name a new file: driftline init {kind} FILE") from None
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None
    name = shlex.quote(str(path))
    say(f"Wrote {path}. Edit it, and then:")
    say(f"  driftline check {name} FILE   shows how a file of your events is understood")
    say(f"  driftline check {name}        tests Kafka and Redis")
