"""The tables that the recommenders share, and the events that they read."""

from typing import NamedTuple

from learners.jit import helper
from state.arrays import Bools, Floats, Ints
from state.table import Table

TOUCH, REQUEST, FOLLOW, UNFOLLOW, LINK, UNLINK, WITHDRAW, RESTORE = range(8)
"""What an event does. A request, and only a request, must change nothing at all."""

_ROW_BITS = 26
MAX_ROWS = 1 << _ROW_BITS


class Interactions(NamedTuple):
    """Parallel arrays of events. Rows are ABSENT where an event has no such field, or a request names a stranger."""

    kind: Ints
    scope: Ints
    user: Ints
    item: Ints
    target: Ints
    """The user who is followed, or the item that `item` is linked to."""
    weight: Floats
    """Of a touch: 1 for a plain positive, 0 if it only counts as seen, and below 0 for a dislike."""
    rating: Floats
    """NaN for none."""
    ts_us: Ints
    """Never earlier than the scope's previous event."""


class Identity(NamedTuple):
    handle: Ints
    """Rows are used again, so one row refers to another by its handle. It is never 0, and a free row has 0."""
    scope: Ints


class Roster(NamedTuple):
    """A table as a kernel needs it. Set `changed` for each row written, other than the event's own."""

    handle: Ints
    scope: Ints
    changed: Bools


class Members:
    """The users or the items."""

    def __init__(self, limit: int) -> None:
        self.table = Table(limit)
        self._identity = self.table.declare("identity", Identity)

    @property
    def roster(self) -> Roster:
        return Roster(*self._identity.arrays, self.table.changed)

    def admit(self, keys: list[str], scopes: Ints) -> Ints:
        """The keys must fit."""
        first_use, rows = self.table.uses + 1, self.table.admit(keys)
        handle, scope = self._identity.arrays
        new = (handle[rows] == 0).nonzero()[0][::-1]  # Backwards, so that a key's first event is the one that counts.
        handle[rows[new]], scope[rows[new]] = (first_use + new) % (1 << 36) << _ROW_BITS | rows[new], scopes[new]
        return rows


class Catalog:
    """Each scope is a model of its own. Whatever belongs to a whole model lives in its row of `scopes`.

    A batch's users and items are admitted before a kernel sees its first event, and rows are shared out among scopes.
    So no result may depend on a row's number, a handle's value, or a row that no earlier event has touched.
    """

    def __init__(self, max_users: int, max_items: int, max_scopes: int) -> None:
        self.users, self.items, self.scopes = Members(max_users), Members(max_items), Table(max_scopes)
        self.tables = {"users": self.users.table, "items": self.items.table, "scopes": self.scopes}


@helper
def place_of(handle: int) -> int:
    """The row that a handle was made for, whoever has it now."""
    return handle & (MAX_ROWS - 1)


@helper
def row_of(roster: Roster, handle: int) -> int:
    """The row that a handle refers to, or -1 if it is 0 or that row has since been evicted or erased."""
    row = place_of(handle)
    return row if handle != 0 and row < len(roster.handle) and roster.handle[row] == handle else -1
