"""Packed outputs are the plain ones, grouped by input message and key, however the input is batched."""

import json
from dataclasses import replace
from itertools import count, islice, pairwise
from random import Random

import pytest

from stream.records import Kind, Records
from stream.sequencer import envelope, sorter
from stream.service import packing
from stream.service.commit import as_messages
from stream.task import Task
from tests.simulation import workloads
from tests.simulation.world import EPOCH_S

KINDS = {
    "forecast": (workloads.SMALL_FORECAST | {"horizon": [1, 2], "max_keys": 3}, workloads.ticks),
    "bars": (workloads.SMALL_FORECAST | {"bar": "2s", "horizon": 1}, workloads.ticks),
    "risk": (workloads.SMALL_RISK, workloads.ticks),
    "recommend": (workloads.SMALL_RECOMMEND, workloads.visits),
    "supervised": (workloads.SMALL_SUPERVISED, workloads.orders),
}


def pipeline_of(settings, pack_outputs=True):
    return workloads.config_of(settings | {"pack_outputs": pack_outputs}).pipeline()


def arrays(events, messages=40, most=30):
    random, steps = Random(1), count()
    values = (value for *_, value in events(random, lambda: next(steps) / 4) if value.endswith(b"}"))
    return Records.of([b"[%b]" % b",".join(islice(values, random.randint(0, most))) for _ in range(messages)])


def cut(records, places):
    return [records[start:stop] for start, stop in pairwise([0, *places, len(records)])]


def predictions(pipeline, batches):
    outputs = list(map(Task(pipeline.definition).process, batches))
    found = [one for one in as_messages(pipeline, *outputs) if one.topic == pipeline.output_topic("predictions")]
    return [pair for one in found for pair in zip(one.keys, one.values, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_message_gives_each_key_one_array_however_it_is_batched(kind):
    settings, events = KINDS[kind]
    records = arrays(events)
    clock = json.dumps({"ts_us": int(EPOCH_S + 1000) * 10**6}).encode()
    records = replace(Records.of([*records.values, clock]), kinds=records.kinds + bytes([Kind.CLOCK]))
    task, expected = Task(pipeline_of(settings).definition), []
    for record in cut(records, range(1, len(records))):
        by_key = {}
        for one in as_messages(pipeline_of(settings, False), task.process(record)):
            for key, value in zip(one.keys, one.values, strict=True) if one.topic == "p.predictions" else ():
                by_key.setdefault(key, []).append(value)
        expected += [(key, b"[%b]" % b",".join(values)) for key, values in by_key.items()]
    assert max(len(json.loads(value)) for _, value in expected) > 1
    for places in ([], [7, 8, 31], range(1, len(records))):
        assert predictions(pipeline_of(settings), cut(records, places)) == expected


def test_packing_leaves_the_model_as_it_is():
    settings = workloads.SMALL_FORECAST
    assert pipeline_of(settings).definition.fingerprint() == pipeline_of(settings, False).definition.fingerprint()


def test_a_large_array_is_halved_until_it_fits_and_unpacks_to_the_plain_feed():
    ticks = [{"ts": 1_700_000_000 + n, "symbol": "A", "price": 100 + n % 7 / 100} for n in range(10_000)]
    records = Records.of([json.dumps(ticks).encode()])
    values = [value for _, value in predictions(pipeline_of(workloads.SMALL_FORECAST), [records])]
    assert len(values) == 8
    assert max(map(len, values)) <= packing.MAX_PACKED_BYTES
    plain = [value for _, value in predictions(pipeline_of(workloads.SMALL_FORECAST, False), [records])]
    assert packing.unpacked(Records.of([*values, plain[0]])).values == [*plain, plain[0]]


@pytest.mark.parametrize("envelope_bytes", [400_000, 3000])
def test_the_sequencers_own_batches_do_not_show(envelope_bytes, monkeypatch):
    monkeypatch.setattr(envelope, "_MAX_BYTES", envelope_bytes)
    pipeline, records = pipeline_of(workloads.SMALL_FORECAST), arrays(workloads.ticks)
    router = Task(pipeline.definition).pipeline

    def through_sequencer(places):
        sorted_batches = (sorter.sort_records(router, batch, 2, 0)[0] for batch in cut(records, places))
        sent = [one for batch in sorted_batches for one in sorter.as_messages("sequenced", batch, False)]
        logs = [Records.of([v for one in sent if one.partition == place for v in one.values]) for place in range(2)]
        assert all(logs)
        batches = (map(envelope.unpack, cut(log, range(1, len(log)) if places else [])) for log in logs)
        return [pair for each in batches for pair in predictions(pipeline, each)]

    whole = through_sequencer([])
    assert whole == through_sequencer([3, 20]) == through_sequencer(range(1, len(records)))
    if envelope_bytes > 3000:
        assert sorted(whole) == sorted(predictions(pipeline, [records]))
