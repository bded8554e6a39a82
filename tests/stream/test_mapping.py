import json
import random
from collections import Counter

import msgspec
import pytest

from learners.supervised.settings import SupervisedSettings
from state.errors import UsageError
from stream.decoding import settings as settings_module
from stream.decoding.events import MAX_EVENTS_PER_RECORD, Fields
from stream.decoding.interactions import InteractionDecoder, interaction_fields
from stream.decoding.mapping.paths import parse_path
from stream.decoding.presets import PRESETS
from stream.decoding.rows import RowDecoder
from stream.decoding.settings import InputSettings
from stream.decoding.ticks import TICK_FIELDS, TickDecoder
from stream.kafka.placement import partition_of
from stream.records import MAX_RECORD_BYTES, Outputs, Records
from stream.replay.tally import Tally
from stream.sequencer.envelope import unpack
from stream.sequencer.sorter import as_messages, sort_records
from stream.settings import Definition
from stream.task import Task

MS = 1748876400250
TRADE = {"ev": "T", "sym": "ZED", "i": "1", "p": 2.5, "t": MS}
NESTED = [{"each": ["a", "b"], "fields": {"ts": "^^t", "symbol": "^^s", "price": "p"}}]


def settings(**given):
    return msgspec.convert(given, InputSettings)


def records_of(frames):
    return Records.of([frame if isinstance(frame, bytes) else json.dumps(frame).encode() for frame in frames])


def read(frames, **given):
    outputs = Outputs()
    return TickDecoder(settings(**given)).understand(records_of(frames), outputs), outputs


def test_good_events_proceed_among_bad_ones():
    frames = [b'{"ev":"T","sym":"\xff"}', b'[{"ev":', b"", b"\x00\x01", b"null", [TRADE, TRADE | {"p": "x"}, 3, TRADE]]
    ticks, outputs = read([*frames, TRADE | {"s": float("nan")}, {"ev": "Z"}, [{"ev": "status"}]], preset="polygon")
    assert len(ticks) == 3
    assert sorted((one.offset, one.index, one.reason) for one in outputs.rejected) == [
        *((offset, 0, "malformed") for offset in range(5)),
        (5, 1, "bad_price"),
        (5, 2, "malformed"),
        (7, 0, "unmatched"),
    ]
    assert any("`ev` is 'Z'" in one.detail for one in outputs.rejected)
    tally = Tally()
    tally.add(outputs)
    assert tally.summary()["skipped_by_reason"] == {"control": 1}


def test_the_record_supplies_time_and_key_whatever_the_unit():
    decoder = TickDecoder(settings(time_unit="s", fields={"ts": ["t", "$time"], "symbol": ["s", "$key"]}))
    records = records_of([{"price": 1, "size": "junk"}, {"price": 1, "t": 5, "s": "own"}, {"price": 1}])
    records.keys, records.times_ms, outputs = [b"key"] * 3, [MS, MS, -1], Outputs()
    ticks = decoder.decode(records, outputs)
    assert (ticks.ts_us.tolist(), ticks.symbol) == ([MS * 1000, 5_000_000], ["key", "own"])
    assert "no record time" in outputs.rejected[0].detail


def test_what_a_scale_cannot_read_is_never_taken_unscaled():
    prices = ["250", 250, "2.5e2", "0." + "2" * 50, "x"]
    frames = [{"ts": MS, "symbol": "A", "p": price} for price in prices]
    ticks, outputs = read(frames, fields={"price": {"path": "p", "scale": 0.01}})
    assert ([tick["price"] for tick in ticks], len(outputs.rejected)) == ([2.5] * 3, 2)


def test_names_and_constants_are_never_code():
    odd = "{0}'); raise SystemExit #"
    ticks, _ = read([{"ts": MS, odd: 2}], fields={"price": odd, "symbol": {"value": odd}})
    assert ticks == [{"ts_us": MS * 1000, "symbol": odd, "price": 2}]


def test_given_settings_override_the_preset():
    rules = [{"when": {"sym": "TEST"}, "skip": "test"}]
    ticks, outputs = read([TRADE, TRADE | {"sym": "TEST"}], preset="polygon", rules=rules, fields={"symbol": "i"})
    assert ([tick["symbol"] for tick in ticks], outputs.skipped) == (["1"], {"test": 1})


@pytest.mark.parametrize("preset", PRESETS)
def test_stored_settings_never_read_the_preset_again(preset, monkeypatch):
    needed = {"bar": "1d"} if "risk" in PRESETS[preset] else {}
    definition = Definition.of(PRESETS[preset][-1], {"input": {"preset": preset}, **needed})
    wanted = settings(preset=preset)
    monkeypatch.delattr(settings_module, "read_preset")
    assert definition.settings().input == wanted


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"preset": "../binance"}, "no preset"),
        ({"preset": "movielens"}, "no `symbol`"),
        ({"fields": {"prise": "p"}}, "no field 'prise'"),
        ({"fields": {"price": "a..b"}}, "not a path"),
        ({"fields": {"price": "^p"}}, "climbs"),
        ({"rules": [{"when": {"a": 1}}]}, "`fields` or `skip`"),
    ],
)
def test_a_wrong_mapping_is_explained(given, cause):
    with pytest.raises((UsageError, msgspec.ValidationError), match=cause):
        read([], **given)


def test_a_mapped_row_needs_a_feature():
    model, outputs = SupervisedSettings(task="regression", features=("a", "b"), label="y"), Outputs()
    decoder = RowDecoder(model, settings(fields={"a": "x.a"}))
    rows = decoder.decode(records_of([{"x": {"a": 1.5}, "b": 2, "y": 3}, {"other": 1}]), outputs)
    assert (rows.numbers.tolist(), rows.labels) == ([[1.5, 2]], [3])
    assert [one.reason for one in outputs.rejected] == ["missing_field"]


def test_source_columns():
    assert settings().source_columns(TICK_FIELDS) == [TICK_FIELDS]
    titles = ("timestamp", "userId", "movieId", "rating")
    assert settings(preset="movielens").source_columns(interaction_fields(None)) == [
        Fields(titles, titles[:3], titles[3:])
    ]
    [own] = settings(fields={"price": "Last"}).source_columns(TICK_FIELDS)
    assert own.required == ("ts", "symbol", "Last")


@pytest.mark.parametrize(
    "frame",
    [
        b" " * MAX_RECORD_BYTES + b"{}",
        b'{"a":' * 100 + b"1" + b"}" * 100,
        [{}] * (MAX_EVENTS_PER_RECORD + 1),
        {"a": [{"b": [{}] * 101}] * 100},
        [{"a": [{"b": [{}] * 101}]}] * 100,
        {"s": "x" * 500_000, "t": MS, "a": [{"b": [{"p": 1}] * 9000}]},
    ],
    ids=["size", "nesting", "array", "two levels", "several messages", "a parent's field repeated"],
)
def test_a_mapping_cannot_pass_the_limits(frame):
    ticks, outputs = read([frame], rules=NESTED)
    assert (ticks, [one.reason for one in outputs.rejected]) == ([], ["too_large"])


def test_a_large_record_is_quoted_once():
    _, outputs = read([[{"junk": "x" * 100}] * 2000], preset="polygon")
    assert len(outputs.rejected) == 2000
    assert sum(len(one.content) for one in outputs.rejected) < 1_200_000


def test_the_sequencer_gives_each_event_to_one_partition():
    rng, symbols = random.Random(1), [f"S{number}" for number in range(9)]
    choices = [TRADE | {"sym": symbol} for symbol in symbols] + [{"ev": "status"}, {"ev": "Z"}, TRADE | {"t": "x"}]
    records = records_of([rng.choices(choices, k=rng.randrange(8)) for _ in range(600)])
    router = Task(Definition.of("forecast", {"horizon": "1s", "input": {"preset": "polygon"}})).pipeline

    def found_in(records, outputs):
        routes = router.route(records, outputs)
        offsets = [origin[2] for origin in records.origins] if records.origins else records.offsets
        return list(zip(map(offsets.__getitem__, routes.record), routes.index_in_record, routes.keys, strict=True))

    whole, parts, events = Outputs(), Outputs(), []
    for messages in as_messages("sequenced", sort_records(router, records, 3, 0)[0], False):
        own = found_in(unpack(Records.of(messages.values)), parts)
        assert {partition_of(key.encode(), 3) for *_, key in own} == {messages.partition}
        events += own
    assert sorted(events) == found_in(records, whole)
    assert parts.skipped == whole.skipped
    assert Counter(map(repr, parts.rejected)) == Counter(map(repr, whole.rejected))


@pytest.mark.parametrize("preset", PRESETS)
def test_no_message_crashes_a_preset_or_depends_on_its_batch(preset):
    rng, given = random.Random(preset), settings(preset=preset)
    odd = [None, "", "x" * 300, -1, 0, 2**70, 1e308, True, [], {}, [[]], [{"a": 1}], "{", "[1]", "nan", "\ud800", "²"]

    def put(into, steps, value):
        for step in steps[:-1]:
            into = into.setdefault(step, {}) if isinstance(into.get(step, {}), dict) else {}
        into[steps[-1]] = value

    def frame():
        rule = rng.choice(given.rules)
        arrays = [rule.each] if isinstance(rule.each, str) else rule.each
        levels = [{} for _ in range(len(arrays) + 1)]
        for array, outer, inner in zip(arrays, levels, levels[1:], strict=False):
            put(outer, parse_path(array).steps, [inner, rng.choice(odd)])
        for path in rule.paths():
            value = rule.when.get(path, rng.choice([MS // 1000, "2.5", "2025-01-02"]))
            value = rng.choice(value) if isinstance(value, tuple) else value
            up, steps = parse_path(path)
            put(levels[-1 - up], steps, json.loads(json.dumps(rng.choice(odd))) if rng.random() < 0.15 else value)
        text = bytearray(json.dumps(rng.choice([levels[0], [levels[0]], {"data": levels[0]}])).encode())
        if rng.random() < 0.2:
            text[rng.randrange(len(text))] = rng.randrange(256)
        return bytes(text)

    decoder = TickDecoder(given) if "risk" in PRESETS[preset] else InteractionDecoder(given, None)
    records, together, apart = Records.of([frame() for _ in range(1000)]), Outputs(), Outputs()
    times = decoder.decode(records, together).ts_us.tolist()
    assert times
    assert times == [ts for place in range(1000) for ts in decoder.decode(records[place : place + 1], apart).ts_us]
    assert together.skipped == apart.skipped
    assert Counter(map(repr, together.rejected)) == Counter(map(repr, apart.rejected))
