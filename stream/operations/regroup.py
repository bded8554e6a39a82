"""Sharing learned state among another set of partitions."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from state.errors import UsageError
from stream.task import Task


def regroup(tasks: Sequence[Task], key_table: str | None, count: int, place: Callable[[str], int]) -> list[Task]:
    """Per-key rows go where their keys will arrive. A model that can't be divided goes whole to every partition."""
    if key_table is None and len(tasks) > 1:
        raise UsageError(f"this kind of state can't be moved from {len(tasks)} partitions to {count}.")
    targets = [Task.restore(tasks[0].copy().as_checkpoint()) for _ in range(count)]
    if key_table is None:
        return targets
    sources = [task.pipeline.tables[key_table] for task in tasks]
    tables = [task.pipeline.tables[key_table] for task in targets]
    for table in tables:
        table.delete(table.live_rows())
    for source in sources:
        moving = defaultdict(list)
        for key in source.rows:
            moving[place(key)].append(key)
        for number, keys in moving.items():
            if tables[number].fitting(keys) < len(keys):
                raise UsageError(f"partition {number} would get more than its limit of {tables[number].limit:,} keys.")
            rows = tables[number].admit(keys)
            for name, column in source.columns.items():
                tables[number].columns[name].put(rows, column.take(source.find(keys)))
    for table in tables:
        table.uses = max(source.uses for source in sources)
        table.evictions = max(source.evictions for source in sources)
    return targets
