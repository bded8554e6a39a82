import numpy as np
import pytest

from state import checkpoint
from state.checkpoint import Checkpoint, Journal, Manifest, complete_copy
from state.columns import Fixed, Lists, Objects
from state.errors import CheckpointError, StoreConflictError
from state.stores.folder import FolderStore
from state.table import Table


class Model:
    def __init__(self, width=4, limit=300):
        self.table = Table(limit)
        self.sums = self.table.add("sums", Fixed(np.float64, (width,)))
        self.history = self.table.add("history", Lists(np.int64))
        self.notes = self.table.add("notes", Objects(str.encode, bytes.decode, 8))
        self.journal = Journal({"keys": self.table})

    def learn(self, keys):
        for _, rows in self.table.admit_in_spans([str(key) for key in keys]):
            self.sums.array[rows] += self.table.uses
            rows = np.unique(rows)
            self.history.reserve(rows, self.history.length[rows] + 1)
            self.history.pool[self.history.start[rows] + self.history.length[rows]] = self.table.uses
            self.history.length[rows] += 1
            self.notes.values[rows[0]] = f"é{self.table.uses}"

    def content(self):
        chunks = complete_copy({"keys": self.table}, {}).added
        return self.table.uses, [(c.keys, bytes(c.rows), [bytes(v) for v in c.columns.values()]) for c in chunks]


@pytest.mark.parametrize("seed", range(4))
def test_a_model_restored_from_deltas_goes_on_identically(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "CHUNK_BYTES", 2000)
    monkeypatch.setattr("os.fsync", lambda _: None)
    random, store = np.random.default_rng(seed), FolderStore(tmp_path)
    undisturbed, model = Model(), Model()
    for _ in range(120):
        keys, erased = random.integers(400, size=random.integers(1, 60)), str(random.integers(400))
        for each in (undisturbed, model):
            each.learn(keys)
            each.table.erase(erased)
        store.save(model.journal.changes({}))
        if random.random() < 0.2:
            model = Model()
            model.journal.load(store.load())
        assert model.content() == undisturbed.content()


def test_the_cost_of_a_save_follows_the_changed_rows_and_storage_stays_bounded(monkeypatch):
    monkeypatch.setattr(checkpoint, "CHUNK_BYTES", 20_000)
    random, model = np.random.default_rng(0), Model(limit=20_000)
    model.learn(range(20_000))
    model.journal.changes({})
    for _ in range(400):
        model.learn(random.integers(20_000, size=200))
        changes = model.journal.changes({})
        assert sum(len(chunk.keys) for chunk in changes.added) < 1000
        assert sum(entry.rows for entry in changes.manifest.chunks) < 2 * 20_000
    assert model.journal.changes({}).added == []


def saved():
    model = Model()
    model.learn(range(10))
    changes = model.journal.changes({})
    return changes.manifest, [chunk.encode() for chunk in changes.added]


def test_any_flipped_byte_is_refused():
    manifest, (chunk,) = saved()
    for place in range(len(chunk)):
        damaged = chunk[:place] + bytes([chunk[place] ^ 1]) + chunk[place + 1 :]
        with pytest.raises(CheckpointError):
            Model().journal.load(Checkpoint(manifest, [damaged]))


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        sealed = saved()[0].encode()
    with pytest.raises(CheckpointError, match=r"format 99.*upgrade"):
        Manifest.decode(sealed)


def test_another_layout_is_refused_by_name():
    with pytest.raises(CheckpointError, match=r"keys\.sums"):
        Model(width=5).journal.load(Checkpoint(*saved()))


def test_a_folder_has_one_writer_and_notices_missing_files(tmp_path):
    store, model = FolderStore(tmp_path), Model()
    store.claim()
    with pytest.raises(StoreConflictError):
        FolderStore(tmp_path).claim()
    assert store.load() is None
    model.learn([1])
    store.save(model.journal.changes({}))
    next(tmp_path.glob("*.chunk")).unlink()
    with pytest.raises(CheckpointError, match="missing"):
        store.load()
