import json
from contextlib import closing

import pytest

from stream.kafka.client import Messages
from stream.kafka.placement import partition_of
from tests.servers.harness import wait_for
from tests.stream.test_forecast import START_S
from tests.stream.test_risk import gappy_pair


def test_a_live_partition_thirty_seconds_behind_gives_the_true_beta(deploy):
    deployment = deploy(partitions=2, kind="risk", bar="1s", market="I")
    topic, client = deployment.pipeline.topic, deployment.client
    index_key, stock_key = (
        next(key for key in (b"%d" % n for n in range(99)) if partition_of(key, 2) == p) for p in (0, 1)
    )
    client.create(topic, 2)
    service, events, sent = deployment.start(), gappy_pair(240), 0
    with closing(client.producer()) as producer:
        # Each round is read before the next is sent, so the merge can't put the two partitions back in step.
        for second in range(0, 270, 30):
            due = [tick for tick in events if 0 <= tick["ts"] - START_S + 30 * (tick["symbol"] == "S") - second < 30]
            keys = [index_key if tick["symbol"] == "I" else stock_key for tick in due]
            producer.send(Messages(topic, keys, [json.dumps(tick).encode() for tick in due]))
            producer.confirm()
            sent += len(due)
            service.wait_until("events_total", sent)

    def stock():
        return [json.loads(value) for key, value in zip(*deployment.read(), strict=True) if key == b"S"]

    wait_for(lambda: len(stock()) > 220, "the stock's bars")
    assert stock()[-1]["beta"] == pytest.approx(1.5, abs=0.01)
    assert not deployment.read("rejected")[0]
