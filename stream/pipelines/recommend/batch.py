"""One batch's way through the recommender, cut wherever something must see the model between two events."""

import zlib
from collections.abc import Iterable
from math import nan

import msgspec
import numpy as np

from learners.monitoring.drift import CHANGES
from learners.recommend.catalog import REQUEST, Interactions, Members
from learners.recommend.ranking import Asks
from learners.recommend.recommender import WATCHED, Recommender
from state.arrays import Ints
from state.table import ABSENT
from stream.decoding.interactions import NEEDED, Decoded
from stream.pipelines.recommend.admission import Admission, key_prefix
from stream.pipelines.recommend.messages import Alarm, Neighbours, Recommendation, Report
from stream.pipelines.recommend.settings import LOOKUPS, PipelineSettings
from stream.records import Outputs

_Head = tuple[str, int, str | None, str | None, str | None]


def names(members: Members, rows: Iterable[int], prefix: str) -> list[str]:
    keys, start = members.table.keys, len(prefix)
    return [keys[row][start:] for row in rows]  # type: ignore[index]


class Batch:
    def __init__(self, model: Recommender, settings: PipelineSettings, decoded: Decoded, kinds: Ints, catch_up: bool):
        self._model, self._settings, self._decoded, self._kinds = model, settings, decoded, kinds
        self._catch_up, self._ts_us = catch_up, decoded.ts_us.tolist()
        self._prefixes = list(map(key_prefix, decoded.scopes))
        self._scopes = model.catalog.scopes.find(decoded.scopes)
        self._times = model.clock.run(kinds, self._scopes, decoded.ts_us)
        self._scopes[self._times.serial == 0] = ABSENT  # A request that comes before its scope's first event.
        self._serials = self._times.serial.tolist()
        self._admission = Admission(model, settings, decoded.events, self._prefixes, kinds, self._scopes, self._times)

    def run(self, outputs: Outputs) -> None:
        times, events = self._times, self._decoded.events
        reports = (self._kinds != REQUEST) & (times.serial % self._settings.report_every == 0)
        cuts = reports | times.new_period | [event.action in LOOKUPS for event in events]
        cuts[-1], start = True, 0
        for last in np.flatnonzero(cuts).tolist():
            for span, rows, asks in self._admission.spans(start, last + 1):
                self._answer(span, rows, asks, outputs)
            scope, start = int(self._scopes[last]), last + 1
            if events[last].action in LOOKUPS:
                outputs.predictions[-1] = self._look_up(last, int(rows.user[-1]), int(rows.item[-1]))
            if times.new_period[last]:
                self._model.forget_idle(scope, int(times.ts_us[last]))
            if reports[last]:
                figures = self._model.report(scope, self._serials[last])
                self._note(Report(*self._drift_head(last, "report"), self._serials[last], **figures), outputs)
        outputs.accepted += len(events)

    def _answer(self, span: slice, rows: Interactions, asks: Asks, outputs: Outputs) -> None:
        ranked, ratings, alarms = self._model.run(rows, asks)
        items = self._model.catalog.items
        lines = ranked.items.tolist(), ranked.count.tolist(), ranked.scores.tolist(), ranked.because.tolist()
        answers = zip(*lines, ranked.fallback.tolist(), ratings[:, 0].tolist(), strict=True)
        for place, (listed, count, scored, reasons, fallback, rating) in enumerate(answers, span.start):
            event, prefix, keys = self._decoded.events[place], self._prefixes[place], items.table.keys
            because = [None if row == ABSENT else keys[row][len(prefix) :] for row in reasons[:count]]
            best = names(items, listed[:count], prefix)
            answer = Recommendation(
                *self._head(place), best, event.id, self._catch_up, scored[:count], because, fallback, rating
            )
            if asks.restricted[place - span.start]:
                for stranger in self._admission.strangers(place)[: asks.length[place - span.start] - count]:
                    answer.items.append(stranger)
                    answer.scores.append(nan)
                    answer.because.append(None)
            outputs.predictions.append(answer)
            about_item = "user" not in NEEDED.get(event.action, ("user",))
            outputs.prediction_keys.append(f"{event.item if about_item else event.user}")
        for line, column, change, before, after in zip(*(array.tolist() for array in alarms), strict=True):
            head = self._drift_head(span.start + line, WATCHED[column])
            self._note(Alarm(*head, WATCHED[column], CHANGES[change], before, after), outputs)
            outputs.alarms[WATCHED[column]] += 1

    def _head(self, place: int) -> _Head:
        event, ts_us = self._decoded.events[place], self._ts_us[place]
        name = f"{self._prefixes[place]}{ts_us}:{self._serials[place]}"
        if self._kinds[place] == REQUEST:  # Requests aren't counted, so that they change no other output's id.
            name += f":{zlib.crc32(msgspec.json.encode(event)):08x}"
        user = None if event.user is None else f"{event.user}"
        return name, ts_us, self._decoded.scopes[place] or None, user, event.action

    def _drift_head(self, place: int, what: str) -> tuple[str, int, str | None, bool]:
        name, ts_us, scope, *_ = self._head(place)
        return f"{name}:{what}", ts_us, scope, self._catch_up

    def _note(self, record: Alarm | Report, outputs: Outputs) -> None:
        outputs.drift.append(record)
        outputs.drift_keys.append(record.scope or "")

    def _look_up(self, place: int, user: int, item: int) -> Neighbours:
        model, event, prefix = self._model, self._decoded.events[place], self._prefixes[place]
        scope, count = int(self._scopes[place]), self._settings.list_length if event.count is None else event.count
        subject = None if event.item is None else f"{event.item}"
        answer = Neighbours(*self._head(place), [], event.id, self._catch_up, subject, [], [], None)
        if event.action == "similar_users":
            if user != ABSENT:
                rows, scores = model.ranker.similar_users(user, count)
                answer.users, answer.scores = names(model.catalog.users, rows, prefix), scores.tolist()
        elif item != ABSENT:
            answer.cluster = model.clusters.cluster_of(scope, model.ranker.item_factors(np.array([item])))
            if event.action == "similar_items":
                rows, scores = model.ranker.similar_items(item, count)
                answer.items, answer.scores = names(model.catalog.items, rows, prefix), scores.tolist()
            elif answer.cluster is not None:
                members = model.clusters.members(scope, answer.cluster)
                rows = model.ask(scope, ABSENT, int(self._times.ts_us[place]), count, members)
                answer.items = names(model.catalog.items, rows, prefix)
        return answer
