"""A River peer in Quix Streams, exactly once. Its models are in memory, or for forecasts in Quix's state."""

import argparse
import pickle
from importlib import import_module

from quixstreams import Application, State

from benchmarks.peers import tune_collector
from benchmarks.peers.quotes import decode_quote, encode
from benchmarks.peers.river_forecast import Forecaster, forecasters

last_written: dict[str, bytes] = {}


def forecast_in_state(message: bytes, state: State) -> bytes:
    quote = decode_quote(message)
    stored = state.get_bytes("forecaster")
    # Quix's state is the truth, but unpickling is needed only when it differs from what this process last wrote.
    if stored != last_written.get(quote.symbol):
        forecasters[quote.symbol] = pickle.loads(stored) if stored else Forecaster()
    forecaster = forecasters[quote.symbol]
    output = forecaster.step(quote)
    last_written[quote.symbol] = pickle.dumps(forecaster, pickle.HIGHEST_PROTOCOL)
    state.set_bytes("forecaster", last_written[quote.symbol])
    return encode(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("peer", "bootstrap", "group", "source", "target"):
        parser.add_argument(name)
    parser.add_argument("--commit-interval", type=float, required=True, help="seconds")
    parser.add_argument("--state", help="the folder for Quix's state; without it a crash loses the models")
    options = parser.parse_args()
    app = Application(
        broker_address=options.bootstrap,
        consumer_group=options.group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=options.commit_interval,
        consumer_poll_timeout=options.commit_interval,
        # By default a full fetch queue stops fetching for a second, which can starve a quick job.
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        state_dir=options.state,
        loglevel="WARNING",
    )
    frame = app.dataframe(app.topic(options.source, value_deserializer="bytes"))
    if options.state:
        frame = frame.apply(forecast_in_state, stateful=True)
    else:
        peer = import_module(options.peer)
        frame = frame.apply(peer.answers, expand=True) if hasattr(peer, "answers") else frame.apply(peer.answer)
    frame.to_topic(app.topic(options.target, value_serializer="bytes"))
    tune_collector()
    app.run()


if __name__ == "__main__":
    main()
