import json
from datetime import datetime

import msgspec
import pytest

from stream.decoding.interactions import InteractionDecoder
from stream.decoding.presets import PRESETS
from stream.decoding.settings import InputSettings
from stream.decoding.ticks import TickDecoder
from stream.records import Outputs, Records

ISO = "2025-06-02T15:00:00.250Z"
US = 1748876400250000
MS = US // 1000


def read(frames, touches=False, **given):
    settings, outputs = msgspec.convert(given, InputSettings), Outputs()
    records = Records.of([json.dumps(frame).encode() for frame in frames])
    records.times_ms = [MS + 1] * len(frames)
    if touches:
        found = InteractionDecoder(settings, None).decode(records, outputs)
        pairs = zip(found.ts_us.tolist(), found.events, strict=True)
        events = [(ts, one.user, one.item, one.action or one.rating, one.id) for ts, one in pairs]
    else:
        events = [tuple(tick.values()) for tick in TickDecoder(settings).understand(records, outputs)]
    assert not outputs.rejected
    return events, dict(outputs.skipped)


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * 10**6


def test_binance():
    trade = {"e": "trade", "E": MS + 9, "s": "SOLUSDT", "t": 41, "p": "150.5", "q": "2", "T": MS}
    quote = {"u": 41, "s": "SOLUSDT", "b": "150", "B": "3", "a": "151", "A": "4"}
    bar = {"T": MS, "c": "152", "v": "7", "x": False}
    frames = [
        trade,
        {"stream": "solusdt@aggTrade", "data": trade | {"e": "aggTrade", "a": 41, "l": 44, "T": US}},
        quote,
        quote | {"e": "bookTicker", "T": MS},
        {"e": "kline", "s": "SOLUSDT", "k": bar},
        {"e": "kline", "s": "SOLUSDT", "k": bar | {"x": True}},
        trade | {"p": "0.000", "X": "NA"},
        {"e": "depthUpdate", "u": 5, "b": [["1", "2"]], "a": []},
        {"result": None, "id": 1},
    ]
    assert read(frames, preset="binance") == (
        [
            (US, "SOLUSDT", 150.5, 2, 41),
            (US, "SOLUSDT", 150.5, 2, 44),
            (US + 1000, "SOLUSDT", 150, 151, 3, 4),
            (US, "SOLUSDT", 150, 151, 3, 4),
            (US, "SOLUSDT", 152, 7),
        ],
        {"open_bar": 1, "zero_price": 1, "order_book": 1, "control": 1},
    )


def test_coinbase_learns_a_trade_once():
    trade = {"trade_id": 8, "product_id": "SOL-USD", "price": "150.5", "size": "2", "time": ISO}
    events = [{"type": "snapshot", "trades": [trade]}, {"type": "update", "trades": [trade | {"trade_id": "9"}]}]
    frames = [
        trade | {"type": "last_match"},
        trade | {"type": "match"},
        trade | {"type": "ticker", "best_bid": "150", "best_ask": "151"},
        {"type": "heartbeat", "product_id": "SOL-USD", "time": ISO},
        {"channel": "market_trades", "events": events},
        {"channel": "market_trades", "events": [{"type": "update", "trades": []}]},
        {"channel": "heartbeats", "events": [{"heartbeat_counter": 1}]},
    ]
    assert read(frames, preset="coinbase") == (
        [(US, "SOL-USD", 150.5, 2, 8), (US, "SOL-USD", 150, 151), (US, "SOL-USD", 150.5, 2, "9")],
        {"snapshot": 2, "heartbeat": 2, "empty": 1},
    )


def test_kraken():
    trade = {"symbol": "SOL/USD", "price": 150, "qty": 0.5, "trade_id": 3, "timestamp": ISO}
    frames = [
        {"channel": "trade", "type": "snapshot", "data": [trade, trade]},
        {"channel": "trade", "type": "update", "data": [trade]},
        {"channel": "ticker", "type": "snapshot", "data": [{"symbol": "SOL/USD", "bid": 1.5, "ask": 2, "last": 9}]},
        {"channel": "status", "data": [{"system": "online"}]},
        {"channel": "heartbeat"},
        {"method": "pong"},
    ]
    assert read(frames, preset="kraken") == (
        [(US, "SOL/USD", 150, 0.5, 3), (US + 1000, "SOL/USD", 1.5, 2)],
        {"snapshot": 2, "control": 2, "heartbeat": 1},
    )


def test_polygon():
    trade = {"ev": "T", "sym": "ZED", "x": 4, "i": "07", "p": 20.5, "s": 10, "c": [14], "t": MS, "q": 99}
    quote = {"ev": "Q", "sym": "YAK", "bp": 5, "bs": 1, "ap": 6, "as": 2, "c": 2, "i": [1], "t": MS}
    frames = [[trade, quote, trade | {"x": 5}, trade | {"c": [12, 2]}, quote | {"bp": 0.0}], [{"ev": "status"}]]
    assert read(frames, preset="polygon") == (
        [(US, "ZED", 20.5, 10, "07:4:"), (US, "YAK", 5, 6, 1, 2), (US, "ZED", 20.5, 10, "07:5:")],
        {"off_market": 1, "one_sided": 1, "control": 1},
    )


def test_alpaca_learns_no_cancel():
    trade = {"T": "t", "S": "ZED", "i": 7, "x": "D", "p": 20.5, "s": 10, "c": ["@"], "t": ISO}
    quote = {"T": "q", "S": "ZED", "bp": 5, "bs": 1, "ap": 6, "as": 2, "c": ["R"], "t": ISO}
    bar = {"T": "b", "S": "ZED", "c": 21, "v": 5, "t": ISO}
    frames = [[trade, trade | {"T": "x"}, quote, quote | {"ap": 0}, bar], [{"T": "success"}]]
    assert read(frames, preset="alpaca") == (
        [(US, "ZED", 20.5, 10, "7:D"), (US, "ZED", 5, 6, 1, 2), (US + 60_000_000, "ZED", 21, 5)],
        {"correction": 1, "one_sided": 1, "control": 1},
    )


def test_databento():
    head = {"ts_recv": f"{US}999", "hd": {"ts_event": f"{US - 1}999", "instrument_id": 12}}
    trade = head | {"action": "T", "price": "20500000000", "size": 3}
    level = {"bid_px": "5000000000", "ask_px": "6000000000", "bid_sz": 1, "ask_sz": 2**32 - 1}
    frames = [
        trade,
        trade | {"ts_recv": ISO, "price": "20.500000000", "symbol": "ZED"},
        trade | {"ts_recv": str(2**64 - 1)},
        trade | {"price": str(2**63 - 1)},
        trade | {"price": None},
        trade | {"action": "A", "levels": [level]},
        trade | {"action": "C", "levels": [level | {"ask_px": str(2**63 - 1)}]},
        {"ts_recv": ISO, "instrument_id": "12", "action": "A", "bid_px_00": "5.000000000", "ask_px_00": "6000000000"},
    ]
    trades = [(US, "12", 20.5, 3), (US, "ZED", 20.5, 3), (US - 1, "12", 20.5, 3)]
    assert read(frames, preset="databento") == (
        [*trades, (US, "12", 5, 6, 1), (US, "12", 5, 6)],
        {"no_price": 2, "one_sided": 1},
    )


def test_yahoo_bars_are_known_at_the_close():
    row = {"Date": "2025-03-09", "Close": "11", "Adj Close": "10", "Volume": "5", "symbol": "ZED"}
    frames = [
        row,
        row | {"Close": "null", "Adj Close": "null"},
        {"Price": "2025-01-06", "Close": "11", "symbol": "ZED"},
        {"Price": "2025-01-06 14:30:00+00:00", "Close": "11", "symbol": "ZED"},
    ]
    assert read(frames, preset="yahoo") == (
        [
            (at("2025-03-09T20:00Z"), "ZED", 10, 5),
            (at("2025-01-06T21:00Z"), "ZED", 11),
            (at("2025-01-06T14:30Z"), "ZED", 11),
        ],
        {"no_price": 1},
    )
    assert read([row], preset="yahoo", time_zone="UTC")[0][0][0] == at("2025-03-09T16:00Z")


def test_segment():
    call = {"type": "track", "messageId": "m", "userId": None, "anonymousId": "anon", "timestamp": ISO}
    view = call | {"event": "Product Viewed", "properties": {"product_id": "007"}}
    order = call | {"event": "Order Completed", "userId": "kim"}
    order["properties"] = {"products": [{"product_id": "a"}, {"id": "b"}]}
    assert read([view, {"batch": [call | {"type": "page"}, order]}], True, preset="segment") == (
        [(US, "anon", "007", "view", "m"), (US, "kim", "a", "purchase", "m:0"), (US, "kim", "b", "purchase", "m:1")],
        {"other_call": 1},
    )


def test_retailrocket():
    row = {"timestamp": str(MS), "visitorid": "1", "event": "transaction", "itemid": "02", "transactionid": "3"}
    assert read([row], True, preset="retailrocket")[0] == [(US, "1", "02", "transaction", None)]


def test_movielens():
    row = {"userId": "1", "movieId": "002", "rating": "4.5", "timestamp": "900000000"}
    assert read([row], True, preset="movielens")[0] == [(9 * 10**14, "1", "002", 4.5, None)]


def test_every_preset_has_a_test():
    assert all(any(name.startswith(f"test_{preset}") for name in globals()) for preset in PRESETS)


def test_snowplow_can_be_expressed():
    fields = {"ts": "derived_tstamp", "user": ["user_id", "domain_userid"], "item": "unstruct_event.data.data.sku"}
    rules = [{"when": {"event": "page_ping"}, "skip": "ping"}, {"fields": fields}]
    row = {"derived_tstamp": "2025-06-02 15:00:00.250", "user_id": "", "domain_userid": "d", "event": "unstruct"}
    row["unstruct_event"] = json.dumps({"data": {"data": {"sku": "s"}}})
    assert read([row, {"event": "page_ping"}], True, rules=rules) == ([(US, "d", "s", None, None)], {"ping": 1})


def test_ga4_can_be_expressed():
    session = "^event_params[key=ga_session_id].value.int_value"
    fields = {"ts": "^event_timestamp", "user": ["^user_id", "^user_pseudo_id"], "item": "item_id"}
    fields |= {"action": "^event_name", "id": {"join": [session, "$index"]}}
    rules = [
        {"each": "items", "when": {"item_id": "(not set)"}, "skip": "no_item"},
        {"each": "items", "fields": fields},
    ]
    event = {"event_timestamp": str(US), "event_name": "view_item", "user_pseudo_id": 12.1234567890123}
    event["event_params"] = [{"key": "page", "value": {}}, {"key": "ga_session_id", "value": {"int_value": "77"}}]
    frames = [event | {"items": [{"item_id": "(not set)"}, {"item_id": "a"}]}, event | {"items": []}]
    assert read(frames, True, rules=rules) == (
        [(US, "12.1234567890123", "a", "view_item", "77:1")],
        {"no_item": 1, "empty": 1},
    )


STOOQ = {"ts": {"join": ["<DATE>", "<TIME>"], "offset": "16h"}, "symbol": "<TICKER>", "price": "<CLOSE>"}
NASDAQ = {"ts": {"path": "Date", "offset": "16h"}, "price": {"path": "Close/Last", "remove": "$,"}}


@pytest.mark.parametrize(
    ("row", "fields", "time_format"),
    [
        ({"<TICKER>": "ZED", "<DATE>": "20250602", "<TIME>": "000000", "<CLOSE>": "1200.5"}, STOOQ, "%Y%m%d:%H%M%S"),
        ({"Date": "06/02/2025", "Close/Last": "$1,200.50", "symbol": "ZED"}, NASDAQ, "%m/%d/%Y"),
    ],
)
def test_stooq_and_nasdaq_can_be_expressed(row, fields, time_format):
    events, _ = read([row], fields=fields, time_format=time_format, time_zone="America/New_York")
    assert events == [(at("2025-06-02T20:00Z"), "ZED", 1200.5)]


def test_binance_archives_can_be_expressed():
    row = {"id": "5", "price": "1.5", "qty": "2", "time": str(MS), "symbol": "SOLUSDT"}
    events, _ = read([row, row | {"time": str(US)}], fields={"ts": "time", "size": "qty"})
    assert events == [(US, "SOLUSDT", 1.5, 2, "5")] * 2


def test_a_message_can_be_read_by_position():
    rules = [{"each": "[1]", "when": {"^[-2]": "trade"}, "fields": {"ts": "[2]", "symbol": "^[-1]", "price": "[0]"}}]
    rules.append({"has": "event", "skip": "control"})
    frames = [[0, [["1.5", "2", "1748876400.25"]], "trade", "SOL/USD"], {"event": "heartbeat"}]
    assert read(frames, rules=rules) == ([(US, "SOL/USD", 1.5)], {"control": 1})
