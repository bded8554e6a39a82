"""The recommender as a task's pipeline."""

from itertools import compress
from typing import Any, ClassVar

import msgspec
import numpy as np

from learners.recommend.catalog import REQUEST, TOUCH
from learners.recommend.recommender import Recommender
from state.table import ABSENT
from stream.decoding.events import Fields
from stream.decoding.interactions import NEEDED, Decoded, InteractionDecoder, interaction_fields
from stream.decoding.settings import InputSettings
from stream.pipelines import Needs, Reading, Routes, latest_by_key
from stream.pipelines.recommend.admission import key_prefix
from stream.pipelines.recommend.batch import Batch, names
from stream.pipelines.recommend.messages import Fallback, Recommendation
from stream.pipelines.recommend.settings import KINDS, PipelineSettings
from stream.records import LATEST, Clock, Lookups, Outputs, Records

_SPAN = 1024
_SHOWN = 10
_READINGS = {
    "rmse": "Root mean square error of recent predicted ratings.",
    "hit_rate": "Share of recent new items that were in the user's top 10 just before.",
    "ndcg": "The same, discounted by the item's place.",
    "trending_hit_rate": "The hit rate that trending alone would have had.",
    "trending_ndcg": "The NDCG that trending alone would have had.",
    "cold_user_share": "Share of recent events that were their user's first.",
}


class RecommendPipeline:
    Settings: ClassVar[type[msgspec.Struct]] = PipelineSettings

    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self.model = Recommender(settings)
        self._catalog = self.model.catalog
        self.tables = self._catalog.tables
        self._decoder = InteractionDecoder(settings.input, settings.scope)

    def process(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        for start in range(0, len(records), _SPAN):
            part = records[start : start + _SPAN]
            decoded = self._within_scope_limit(part, self._decoder.decode(part, outputs), outputs)
            if decoded.events:
                kinds = np.array([KINDS.get(event.action, TOUCH) for event in decoded.events])
                if learning := list(compress(decoded.scopes, kinds != REQUEST)):
                    self._catalog.scopes.admit(learning)
                Batch(self.model, self._settings, decoded, kinds, catch_up).run(outputs)
                outputs.causes.append((part, decoded.record))

    def _within_scope_limit(self, records: Records, decoded: Decoded, outputs: Outputs) -> Decoded:
        """A scope is a whole model, which stray values of the field must not push out."""
        scopes = self._catalog.scopes
        if scopes.fitting(decoded.scopes) == len(decoded.scopes):
            return decoded
        held, keep = set(scopes.rows), np.ones(len(decoded.scopes), np.bool_)
        for place, (event, scope) in enumerate(zip(decoded.events, decoded.scopes, strict=True)):
            if KINDS.get(event.action) != REQUEST and scope not in held:
                if len(held) < scopes.limit:
                    held.add(scope)
                    continue
                keep[place], detail = False, f"this partition already has `max_scopes` ({scopes.limit}) scopes"
                outputs.reject(
                    records, int(decoded.record[place]), int(decoded.place[place]), "too_many_scopes", detail
                )
        return decoded.where(keep)

    def advance(self, clock: Clock, outputs: Outputs, catch_up: bool) -> None:
        """Nothing waits on time alone."""

    def erase(self, key: str) -> None:
        """A user, in every scope; or in one, as SCOPE/USER."""
        for user in self._user_keys(key):
            self._catalog.users.table.erase(user)

    def _user_keys(self, key: str) -> list[str]:
        keys = dict.fromkeys([key, *(key_prefix(scope) + key for scope in self._catalog.scopes.rows)])
        return [key for key in keys if key in self._catalog.users.table.rows]

    def lookups(self, outputs: Outputs) -> Lookups:
        """A request's list may be filtered, so only the list after an event is stored."""
        lists = [one for one in outputs.predictions if isinstance(one, Recommendation) and one.action != "request"]
        own = [one for one in lists if one.user is not None and "user" in NEEDED.get(one.action or "", ("user",))]
        keys = [f"{key_prefix(one.scope or '')}{one.user}" for one in own]
        fallbacks: dict[str, Any] = {scope: Fallback(self._list(scope)) for scope in {one.scope or "" for one in lists}}
        withdrawn = {
            key_prefix(one.scope or "") + key: one if one.action == "withdraw" else None
            for key, one in zip(outputs.prediction_keys, outputs.predictions, strict=True)
            if isinstance(one, Recommendation) and one.action in ("withdraw", "restore")
        }
        items = self._catalog.items.table
        return {
            "withdrawn": dict.fromkeys(items.departed or ()) | withdrawn,
            LATEST: latest_by_key(self._catalog.users.table, keys, own),
            "fallback": {scope or "all": fallback for scope, fallback in fallbacks.items()},
        }

    def _list(self, scope: str, user: int = ABSENT) -> list[str]:
        row = self._catalog.scopes.rows[scope]
        rows = self.model.ask(row, user, self.model.clock.now_us(row), self._settings.list_length)
        return names(self._catalog.items, rows, key_prefix(scope))

    def readings(self) -> list[Reading]:
        figures = self.model.scores.pooled(recent=True).items()
        return [
            Reading(f"recommend_{name}", _READINGS[name], {}, value) for name, value in figures if value is not None
        ]

    def summary(self) -> dict[str, Any]:
        sizes = {name: len(table) for name, table in self.tables.items()}
        evictions = sum(table.evictions for table in self.tables.values())
        return sizes | {"evictions": evictions} | self.model.scores.pooled(recent=False)

    def explain(self, key: str) -> dict[str, Any]:
        catalog, ranker, facts = self._catalog, self.model.ranker, {}
        for scope in catalog.scopes.rows:
            prefix = key_prefix(scope)
            full = key if key.startswith(prefix) else prefix + key
            if (user := catalog.users.table.rows.get(full)) is not None:
                history = names(catalog.items, ranker.history(user), prefix)
                lists = {"history": history[-_SHOWN:], "recommended": self._list(scope, user)}
                facts[f"user {full}"] = {"items_seen": len(history)} | lists
            if (item := catalog.items.table.rows.get(full)) is not None:
                similar = names(catalog.items, ranker.similar_items(item, _SHOWN)[0], prefix)
                facts[f"item {full}"] = {"similar_items": similar}
        if not facts:
            raise KeyError(key)
        return facts

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        decoded = self._decoder.decode(records, outputs)
        return [
            {"ts_us": ts_us} | {name: value for name, value in msgspec.structs.asdict(event).items() if name != "ts"}
            for ts_us, event in zip(decoded.ts_us.tolist(), decoded.events, strict=True)
        ]

    def route(self, records: Records, outputs: Outputs) -> Routes:
        decoded = self._decoder.decode(records, outputs)
        return Routes(decoded.record, decoded.place, decoded.ts_us, decoded.scopes)

    @classmethod
    def needs(cls, settings: PipelineSettings) -> Needs:
        return Needs(merged=True, spread=settings.scope is not None)

    @classmethod
    def fields(cls, settings: PipelineSettings) -> Fields:
        return interaction_fields(settings.scope)

    @classmethod
    def warm_up(cls, settings: PipelineSettings) -> None:
        pipeline = cls(msgspec.structs.replace(settings, input=InputSettings(), scope=None))
        actions = ("view", "request", "similar_items", "similar_users", "cluster")
        events = [{"ts": 1700000000, "user": "u", "item": "i", "rating": 1, "action": action} for action in actions]
        pipeline.process(Records.of(list(map(msgspec.json.encode, events))), Outputs(), False)
