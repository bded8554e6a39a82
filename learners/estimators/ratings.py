"""Rating prediction as River recommenders, with an array interface."""

import math
import struct
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from river import base

from learners.estimators import inputs
from learners.estimators.ids import check_id, numbered, read_ids
from learners.limits import LARGEST
from learners.recommend.catalog import MAX_ROWS, REQUEST, TOUCH, Catalog, Interactions
from learners.recommend.ratings import PARTS, Rater, RatingSettings
from learners.recommend.ratings.alone import ITEM, RATING, USER, factorize
from learners.recommend.ratings.factors import profile_width
from learners.recommend.ratings.scale import SCALE
from state.arrays import Floats, Floats2
from state.checkpoint import Checkpoint
from state.journal import Journal, complete_copy

_DEFAULT = RatingSettings()
_STRANGER = 0  # The number that answers for ids never learned.
_MOST_WAITING = 256
_LINE = struct.Struct("3d")
_LINE_BYTES = _LINE.size
_pack: Callable[..., None] = _LINE.pack_into  # Several times quicker than numpy at writing three numbers.


class _Recommender(base.Estimator):
    """Entering a kernel costs more than its work, so single ratings wait for the call that next needs the model."""

    def __init__(self, **settings: int) -> None:
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()}
        try:
            self._settings = msgspec.convert(plain, RatingSettings)
        except msgspec.ValidationError as error:
            raise ValueError(f"{type(self).__name__}: {error}") from None
        self._users: dict[Hashable, int] = {}
        self._items: dict[Hashable, int] = {}
        self._lines, self._waiting = np.zeros((_MOST_WAITING + 1, 3)), 0

    def _run(self, lines: Floats2, count: int) -> None:
        """As `factorize`."""
        raise NotImplementedError

    def _catch_up(self) -> None:
        if self._waiting:
            count, self._waiting = self._waiting, 0
            self._run(self._lines, count)

    def learn_one(self, user: Hashable, item: Hashable, y: float, context: Any = None) -> None:
        """Ids are anything hashable. `context` is accepted as in River, and ignored."""
        if type(y) is not float or not -LARGEST < y < LARGEST:
            y = inputs.number(y, "y")
        users, items = self._users, self._items
        user_number, item_number = users.get(user), items.get(item)
        if user_number is None or item_number is None:
            check_id(user, "user")
            check_id(item, "item")
            user_number, item_number = users.setdefault(user, len(users) + 1), items.setdefault(item, len(items) + 1)
        _pack(self._lines, self._waiting * _LINE_BYTES, user_number, item_number, y)
        self._waiting += 1
        if self._waiting == _MOST_WAITING:
            self._catch_up()

    def predict_one(self, user: Hashable, item: Hashable, context: Any = None) -> float:
        """Changes nothing. Until the first rating has been learned, the answer is 0."""
        line, lines, self._waiting = self._waiting, self._lines, 0
        _pack(lines, line * _LINE_BYTES, self._users.get(user, _STRANGER), self._items.get(item, _STRANGER), math.nan)
        self._run(lines, line + 1)
        return lines.item(line, RATING) if self._users else 0.0

    def rank(self, user: Hashable, items: Iterable[Hashable], context: Any = None) -> list[Hashable]:
        """The items, highest predicted rating first. Ties keep their order."""
        self._catch_up()
        candidates = list(items)
        lines = np.full((len(candidates), 3), np.nan)
        lines[:, USER] = self._users.get(user, _STRANGER)
        lines[:, ITEM] = [self._items.get(item, _STRANGER) for item in candidates]
        self._run(lines, len(lines))
        return [candidates[place] for place in np.argsort(-lines[:, RATING], kind="stable").tolist()]

    def predict_learn(self, users: ArrayLike, items: ArrayLike, y: ArrayLike) -> Floats:
        """Each event's prediction, made before it was learned: the same as `predict_one`, then `learn_one`."""
        ratings = inputs.numbers(y, "y")
        count, untaught = len(ratings), not self._users
        (user_ids, user_places), (item_ids, item_places) = (
            read_ids(users, "users", count),
            read_ids(items, "items", count),
        )
        self._catch_up()
        lines = np.empty((count, 3))
        lines[:, USER] = numbered(self._users, user_ids)[user_places]
        lines[:, ITEM] = numbered(self._items, item_ids)[item_places]
        lines[:, RATING] = ratings
        self._run(lines, count)
        if untaught:
            lines[:1, RATING] = 0.0
        return lines[:, RATING].copy()


class Factorization(_Recommender):
    """Matrix factorization with biases, for ratings on any scale. The quickest of the three, and needs no tuning.

    >>> model = Factorization()
    >>> for user in range(20):
    ...     model.learn_one(user, "Alien", 5)
    ...     model.learn_one(user, "Cats", 2)
    >>> model.rank("newcomer", ["Cats", "Alien"])
    ['Alien', 'Cats']
    """

    def __init__(self, factors: int = _DEFAULT.factors) -> None:
        super().__init__(factors=factors)
        self.factors = factors
        self._scale = np.zeros(1, SCALE)
        self._user_profiles, self._item_profiles = (np.zeros((1, profile_width(factors)), np.float32) for _ in range(2))

    def _run(self, lines: Floats2, count: int) -> None:
        if len(self._users) >= len(self._user_profiles):
            self._user_profiles = np.pad(self._user_profiles, ((0, len(self._users)), (0, 0)))
        if len(self._items) >= len(self._item_profiles):
            self._item_profiles = np.pad(self._item_profiles, ((0, len(self._items)), (0, 0)))
        factorize.compiled(lines, count, self._scale, self._user_profiles, self._item_profiles)


class _OnCatalog(_Recommender):
    """One column of the service's own rater. An id's number is its row."""

    _column: int

    def __init__(self, **settings: int) -> None:
        super().__init__(**settings)
        self._start()
        self._catalog.scopes.admit([""])

    def _start(self) -> None:
        self._catalog = Catalog(MAX_ROWS, MAX_ROWS, 1)
        self._rater = Rater(self._catalog, self._settings)

    def _run(self, lines: Floats2, count: int) -> None:
        for members, numbers in (self._catalog.users, self._users), (self._catalog.items, self._items):
            if keys := list(map(str, range(len(members.table), len(numbers) + 1))):
                members.admit(keys, np.zeros(len(keys), np.int64))
        user, item = (lines[:count, column].astype(np.int64) for column in (USER, ITEM))
        rating, zeros = lines[:count, RATING].copy(), np.zeros(count, np.int64)
        kind = np.where(np.isnan(rating), REQUEST, TOUCH)
        events = Interactions(kind, zeros, user, item, zeros, np.ones(count), rating, zeros)
        lines[:count, RATING] = self._rater.run(events)[:, self._column]

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("_catalog", "_rater")}
        checkpoint = complete_copy(self._catalog.tables, {}).as_checkpoint()
        return {"plain": plain, "tables": Checkpoint(checkpoint.manifest, list(checkpoint.chunks))}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        vars(self).update(stored["plain"])
        self._start()
        Journal(self._catalog.tables).load(stored["tables"])


class ItemKNN(_OnCatalog):
    """Biases, plus a weighted average over the user's rated items that correlate best with the one asked about."""

    _column = 1 + PARTS.index("neighbours")

    def __init__(
        self, nearest: int = _DEFAULT.nearest, history: int = _DEFAULT.history, neighbours: int = _DEFAULT.neighbours
    ) -> None:
        super().__init__(nearest=nearest, history=history, neighbours=neighbours)
        self.nearest, self.history, self.neighbours = nearest, history, neighbours


class RatingBlend(_OnCatalog):
    """The blend of biases, factorization and KNN that the service publishes. The most accurate of the three."""

    _column = 0

    def __init__(
        self,
        factors: int = _DEFAULT.factors,
        nearest: int = _DEFAULT.nearest,
        history: int = _DEFAULT.history,
        neighbours: int = _DEFAULT.neighbours,
    ) -> None:
        super().__init__(factors=factors, nearest=nearest, history=history, neighbours=neighbours)
        self.factors, self.nearest, self.history, self.neighbours = factors, nearest, history, neighbours

    @property
    def weights(self) -> dict[str, float]:
        self._catch_up()
        return self._rater.weights(0)
