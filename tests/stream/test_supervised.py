import json
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from state.errors import UsageError
from stream.files import read_records
from stream.records import Clock, Kind, Records
from stream.settings import Definition
from stream.task import Task

BASE = {"task": "regression", "label": "y", "features": ["x"], "models": ["ridge"]}
CLASSIFY = {"task": "classification", "models": ["logistic"]}


def task_of(**settings):
    return Task(Definition.of("supervised", BASE | settings))


def send(task, events, kind=Kind.EVENT):
    lines = [json.dumps(event).encode() for event in events]
    return task.process(Records.of(lines, first=task.stamp.offset, kind=kind))


def predicted(task, events):
    return [answer.prediction for answer in send(task, events).predictions]


def reasons(outputs):
    return [each.reason for each in outputs.rejected]


def content(task):
    return [(chunk.keys, [bytes(column) for column in chunk.columns.values()]) for chunk in task.copy().added]


def shop_rows(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        x, colour, flag = round(random.normal(), 3), random.integers(3), bool(random.integers(2))
        y = round(3 * x + (0, 10, -5)[colour] + 2 * flag + random.normal(0, 0.1), 3)
        yield {"x": x, "colour": ("red", "green", None)[colour], "flag": flag, "y": y}


def tangled(count, classify):
    """Rows whose labels come in the row, late, early, twice or never."""
    random, events = np.random.default_rng(1), []
    for serial, row in enumerate(shop_rows(count)):
        row |= {"id": serial, "shop": f"s{random.integers(4)}", "w": int(random.integers(3))}
        label = {"id": serial, "shop": row["shop"], "y": int(row["y"] // 6) if classify else row["y"]}
        copies = random.integers(4)
        events.append((serial, row | {"y": label["y"] if copies == 3 else None}))
        events += [(serial + random.uniform(-3, 15), label) for _ in range(copies % 3)]
    return [event | {"ts": 1_700_000_000 + int(at)} for at, event in sorted(events, key=lambda pair: pair[0])]


def test_numbers_categories_booleans_and_gaps_need_no_settings_and_read_alike_from_csv(tmp_path):
    rows, features = list(shop_rows(2000)), ["x", "colour", "flag"]
    answers = send(task_of(features=features), rows).predictions
    assert np.std([answer.prediction - row["y"] for answer, row in zip(answers, rows, strict=True)][1000:]) < 0.2
    assert 0.86 < np.mean([a.lower <= row["y"] <= a.upper for a, row in zip(answers, rows, strict=True)][500:]) < 0.94
    lines = ["x,colour,flag,y", *(f"{row['x']},{row['colour'] or ''},{row['flag']},{row['y']}" for row in rows)]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    task = task_of(features=features)
    batches = [task.process(records) for records in read_records([tmp_path / "rows.csv"], task.definition)]
    assert msgspec.json.encode([a for batch in batches for a in batch.predictions]) == msgspec.json.encode(answers)


def test_classes_come_back_as_spelled():
    spelled = {"a": 7, "b": "seven", "c": True, "d": [1, 2]}
    rows = [{"x": "abcd"[at], "y": spelled["abcd"[at]]} for at in np.random.default_rng(0).integers(4, size=600)]
    answers = send(task_of(**CLASSIFY), rows).predictions
    assert (answers[0].prediction, answers[0].probabilities) == (None, {})
    assert json.dumps([a.prediction for a in answers[-50:]]) == json.dumps([row["y"] for row in rows[-50:]])
    assert answers[-1].probabilities.keys() == {"7", "seven", "true", "[1,2]"}
    assert sum(answers[-1].probabilities.values()) == pytest.approx(1)


def test_a_class_past_the_limit_is_refused():
    outputs = send(task_of(**CLASSIFY, max_classes=2), [{"x": 1, "y": y} for y in (1, "1.0", 0, 2, 1)])
    assert [each.offset for each in outputs.rejected] == [3]
    assert outputs.predictions[-1].probabilities.keys() == {"0", "1"}


def test_words_and_forced_categories_are_learned():
    random = np.random.default_rng(0)
    rows = [
        {"x": 9000 + int(code), "note": f"w{random.integers(50)} {'Urgent!' * int(hot)}", "y": int(code % 2 + 2 * hot)}
        for code, hot in random.integers([20, 2], size=(2000, 2))
    ]
    task = task_of(categories=["x"], text=["note"])
    assert predicted(task, rows)[-50:] == pytest.approx([row["y"] for row in rows[-50:]], abs=0.25)


def test_late_labels_match_a_plain_reference():
    events, task = tangled(300, classify=False), task_of(models=["mean"], weight="w")
    served, early, done, learned, errors, expected = {}, {}, set(), [], [], []
    for event in events:
        name = event["id"]
        if "x" in event:
            total = sum(weight for _, weight in learned)
            expected.append(sum(y * weight for y, weight in learned) / total if total else 0.0)
            served[name] = expected[-1], event["w"]
        if event["y"] is not None:
            early.setdefault(name, event["y"])
        if name in served and name in early and name not in done and served[name][1]:
            done.add(name)
            learned.append((early[name], served[name][1]))
            errors.append(early[name] - served[name][0])
    outputs = send(task, events)
    assert [answer.prediction for answer in outputs.predictions] == pytest.approx(expected)
    assert set(reasons(outputs)) == {"duplicate"}
    assert task.pipeline.summary()["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_a_late_label_teaches_the_features_that_were_served():
    task = task_of()
    send(task, [{"id": at, "x": at % 7} for at in range(200)])
    send(task, [{"id": str(at), "y": 2 * (at % 7), "x": -1} for at in range(200)], Kind.LABEL)
    assert predicted(task, [{"x": 10}]) == pytest.approx([20], rel=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"models": ["ridge", "mean"], "target": "residual", "costs": {"under": 3}, "history": {"x": [3], "y": [1, 5]}},
        {"key": "shop", "max_keys": 3, "target": "change", "shadow": ["last"], "label_timeout": 6},
        {"key": "shop", "labels_carry_key": True, "label_timeout": "8s", "default_label": 0, "combine": "gate"},
        CLASSIFY | {"models": None, "costs": {"1": 4}, "max_classes": 4, "label_timeout": "5s", "default_label": 0},
    ],
)
def test_any_batching_and_restore_give_the_same_bytes(settings):
    settings = {"features": ["x", "colour"], "weight": "w", "max_pending": 12, "report_every": 2} | settings
    events = tangled(300, "task" in settings)

    def run(cuts):
        task, batches = task_of(**settings), []
        for start, stop in pairwise(cuts):
            batches.append(send(task, events[start:stop]))
            if stop % 7 == 0:
                task = Task.restore(task.copy().as_checkpoint())
        streams = [[m for b in batches for m in getattr(b, name)] for name in ("predictions", "drift", "rejected")]
        assert all(streams)
        return msgspec.json.encode(streams), content(task)

    cuts = sorted({0, len(events), *np.random.default_rng(0).integers(len(events), size=200).tolist()})
    assert run(cuts) == run([0, len(events)])


def test_unlabelled_rows_take_the_default_but_not_for_one_stray_time():
    task = task_of(models=["mean"], label_timeout="10s", default_label=4)
    send(task, [{"id": at, "x": 1, "ts": ts} for at, ts in enumerate((1000, 1001, 90_000, 1002))])
    assert task.pipeline.summary()["labels"] == 0
    send(task, [{"id": 0, "y": 1}], Kind.LABEL)
    send(task, [msgspec.to_builtins(Clock(1020 * 10**6))], Kind.CLOCK)
    assert predicted(task, [{"x": 1, "ts": 1020}]) == pytest.approx([3])
    assert reasons(send(task, [{"id": 1, "y": 1}, {"id": 0, "y": 1}])) == ["late", "duplicate"]


def test_rows_whose_labels_never_come_are_bounded_and_counted():
    task = task_of(max_pending=50)
    send(task, [{"id": at, "x": 1} for at in range(1000)])
    assert len(task.pipeline.tables["pending"]) == 50
    assert task.pipeline.summary()["pending"] == {"waiting": 50, "expired": 0, "dropped": 950, "unmatched": 0}


def test_costs_move_the_answer():
    draws = np.random.default_rng(0).random(3000)
    cautious = task_of(task="classification", models=["mean"], costs={"true": 9})
    assert predicted(cautious, [{"x": 1, "y": bool(draw < 0.2)} for draw in draws])[-1] is True
    generous = task_of(models=["mean"], costs={"under": 4})
    assert np.mean(predicted(generous, [{"x": 1, "y": draw} for draw in draws])[-500:]) == pytest.approx(0.8, abs=0.05)


def test_change_and_history_follow_each_key():
    rows = [{"k": k, "x": at % 5, "y": 100 * k + at} for at in range(100) for k in (1, 2)]
    assert predicted(task_of(key="k", models=["mean"], target="change"), rows)[-2:] == pytest.approx([199, 299])
    assert predicted(task_of(key="k", history={"y": [1]}), rows)[-2:] == pytest.approx([199, 299], abs=0.5)


def test_shadows_are_scored_not_served_and_drift_is_reported():
    noise = np.random.default_rng(0).normal(size=(3000, 2)).tolist()
    rows = [{"x": x + 4 * (at > 2000), "y": y + 5 * (at > 2000)} for at, (x, y) in enumerate(noise)]
    outputs = send(task_of(models=["mean"], shadow=["ridge"]), rows)
    assert [answer.prediction for answer in outputs.predictions] == predicted(task_of(models=["mean"]), rows)
    assert outputs.alarms.keys() == {"error", "feature"}
    report = outputs.drift[-1]
    assert report.shadow["ridge"]["rmse"] < report.rmse == pytest.approx(report.baselines["mean"]["rmse"])


def test_bad_rows_are_rejected_and_teach_nothing():
    bad = [{"x": 1, "y": y} for y in ("inf", 1e200, True, "many")] + [{"x": [1], "y": 1}, {"y": 1}, {"x": 1, "ts": "?"}]
    task, clean, good = task_of(), task_of(), list(shop_rows(20))
    assert reasons(send(task, bad + good)) == ["bad_value"] * 5 + ["missing_field", "bad_time"]
    send(clean, good)
    assert content(task) == content(clean)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"features": ["y"]}, "leak"), ({"default_label": 0}, "label_timeout"), ({"history": {"z": [2]}}, "'z'")],
)
def test_wrong_settings_name_the_cause(settings, message):
    with pytest.raises(UsageError, match=message):
        task_of(**settings)


def test_an_early_label_may_carry_a_key_that_is_also_a_feature():
    task = task_of(key="shop", features=["x", "shop"], models=["mean"])
    events = [{"id": 1, "shop": "a", "y": 5}, {"id": 1, "shop": "a", "x": 1}, {"shop": "a", "x": 1}]
    assert predicted(task, events) == [0, 5]
