import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream.decoding.settings import InputSettings
from stream.decoding.ticks import NUMBER_FIELDS, TickDecoder
from stream.records import MAX_RECORD_BYTES, Outputs, Records

MOMENT_US = 1772461800123456


def tick(**fields):
    members = {"ts": "1772461800", "symbol": '"A"', "price": "1.5"} | fields
    return ("{" + ",".join(f'"{name}":{value}' for name, value in members.items()) + "}").encode()


def decode(*values, **options):
    outputs = Outputs()
    return TickDecoder(InputSettings(**options)).decode(Records.of(values), outputs), outputs.rejected


@pytest.mark.parametrize("field", ["price", "ts"])
@pytest.mark.parametrize("bad", ["NaN", '"NaN"', '"inf"', "1e999", "1e200", "null", '""', "true", "[1]"])
def test_a_bad_required_field_costs_only_its_event(field, bad):
    ticks, rejected = decode(tick(), b"[%b,%b]" % (tick(**{field: bad}), tick(price='"2"')), tick(**{field: bad}))
    assert (ticks.price.tolist(), ticks.record.tolist(), ticks.index.tolist()) == ([1.5, 2], [0, 1], [0, 1])
    assert [(each.offset, each.index) for each in rejected] == [(1, 0), (2, 0)]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "malformed"),
        (b"\xff\x00", "malformed"),
        (tick()[:-3], "malformed"),
        (tick().replace(b"A", b"\xff"), "bad_key"),
        (tick(price='"0"'), "bad_price"),
        (tick(price="null", bid="1"), "missing_field"),
        (tick(ts='"02/03/2026"'), "bad_time"),
        (tick(ts=2**63 - 1), "bad_time"),
        (tick(symbol=json.dumps("A" * 257)), "bad_key"),
        (tick(x="[" * 64 + "]" * 64), "too_large"),
        (tick(x='{"a":' * 64 + "1" + "}" * 64), "too_large"),
        (tick() + b" " * MAX_RECORD_BYTES, "too_large"),
    ],
    ids=lambda value: repr(value)[:60],
)
def test_reasons(value, reason):
    ticks, rejected = decode(tick(), value, tick())
    assert (ticks.record.tolist(), [each.reason for each in rejected]) == ([0, 2], [reason])


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize(
    "ts",
    [
        "1772461800.123456",
        "1772461800123.456",
        "1772461800123456",
        "1772461800123456999",
        "1772461800123456999.0",
        '"1772461800123456999"',
        '"2026-03-02T14:30:00.123456999Z"',
        '"2026-03-02 15:30:00.123456+01:00"',
        '"Mar 2, 2026 2:30:00.123456 PM UTC"',
    ],
)
def test_times_are_exact(ts, count):
    assert decode(*[tick(ts=ts)] * count)[0].ts_us.tolist() == [MOMENT_US] * count


def test_declared_unit_zone_and_format():
    assert decode(tick(ts=5), time_unit="ms")[0].ts_us[0] == 5000
    ticks, _ = decode(tick(ts='"02/03/2026 09:30"'), time_zone="America/New_York", time_format="%d/%m/%Y %H:%M")
    assert ticks.ts_us[0] == 1772461800_000000


def test_ids_keep_their_form_and_hash_by_their_text():
    ticks, _ = decode(tick(id=7), tick(id='"7"'), tick(id='"07"'), tick(id=0), tick())
    assert ticks.event_id == [7, "7", "07", 0, None]
    number, text, padded, zero, none = ticks.id_hash.tolist()
    assert number == text == decode(tick(id=7))[0].id_hash[0]
    assert none == 0
    assert len({number, padded, zero, none}) == 4


def test_an_unusable_size_is_absent():
    assert all(map(math.isnan, decode(tick(size="NaN"), tick(size=-1), tick(size='"x"'))[0].size))


scalars = st.integers() | st.integers(0, 10**19).map(str) | st.floats() | st.text(max_size=5) | st.none()
ticks_of = st.fixed_dictionaries({"ts": scalars, "symbol": st.just("A"), "price": st.just(1) | scalars, "id": scalars})
values = (ticks_of | st.lists(ticks_of, max_size=3)).map(lambda each: json.dumps(each).encode()) | st.binary()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(values, max_size=6), st.sampled_from([1, 10]))
def test_a_record_does_not_depend_on_its_neighbours(records, copies):
    def rows(*values):
        ticks, rejected = decode(*values)
        columns = (getattr(ticks, name).tolist() for name in ("index", "ts_us", "id_hash", *NUMBER_FIELDS))
        return list(map(repr, zip(*columns, ticks.event_id, strict=True))), [each.detail for each in rejected]

    alone = [rows(record) for record in records] * copies
    events, details = rows(*records * copies)
    assert events == [event for found, _ in alone for event in found]
    assert sorted(details) == sorted(detail for _, refused in alone for detail in refused)


@pytest.mark.parametrize("width", [1, 100])
@pytest.mark.parametrize(("depth", "reasons"), [(62, []), (63, ["too_large"])])
def test_a_wide_array_has_the_same_limit_on_nesting(width, depth, reasons):
    record = b"[%b]" % b",".join([tick()] * (width - 1) + [tick(extra='{"a":' * depth + "1" + "}" * depth)])
    for before in ([], [tick()]):
        ticks, rejected = decode(*before, record)
        assert [one.reason for one in rejected] == reasons
        assert len(ticks) == len(before) + (0 if reasons else width)


def test_a_batch_that_begins_with_an_array_decodes_as_any_other():
    records = [b"[%b,7,%b]" % (tick(), tick()), tick(), b"[]", b"{", b" [%b]" % tick(), b"[%b,%b]" % (tick(), tick())]
    for before in ([], [tick()]):
        ticks, rejected = decode(*before, *records)
        places = list(zip(ticks.record - len(before), ticks.index, strict=True))[len(before) :]
        assert places == [(0, 0), (0, 2), (1, 0), (4, 0), (5, 0), (5, 1)]
        assert [(one.offset - len(before), one.index) for one in rejected] == [(0, 1), (3, 0)]
