import numpy as np
import pytest

from state import checkpoint, journal
from state.checkpoint import Checkpoint, Manifest
from state.columns import Fixed, Lists, Objects
from state.errors import CheckpointError, StoreConflictError
from state.journal import Journal, complete_copy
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
    monkeypatch.setattr(journal, "CHUNK_BYTES", 2000)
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
    monkeypatch.setattr(journal, "CHUNK_BYTES", 20_000)
    random, model = np.random.default_rng(0), Model(limit=20_000)
    model.learn(range(20_000))
    model.journal.changes({})
    for _ in range(400):
        model.learn(random.integers(20_000, size=200))
        changes = model.journal.changes({})
        assert sum(len(chunk.keys) for chunk in changes.added) < 1000
        assert sum(entry.rows for entry in changes.manifest.chunks) < 2 * 20_000
    assert model.journal.changes({}).added == []


@pytest.mark.parametrize("seed", range(2))
def test_drafts_hold_the_tables_as_they_are_at_the_last_call(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "CHUNK_BYTES", 1000)
    monkeypatch.setattr("os.fsync", lambda _: None)
    random, store, model, finished = np.random.default_rng(seed), FolderStore(tmp_path), Model(), []

    def check(stored, kind):
        restored = Model()
        restored.journal.load(stored)
        assert restored.content() == model.content()
        finished.append(kind)

    for turn in range(300):
        model.learn(random.integers(400, size=400 if turn % 40 == 0 else 3))
        if random.random() < 0.02:
            model.table.erase(str(random.integers(400)))
            model.journal.start_over()
        if changes := model.journal.draft_changes({}, 2000):
            store.save(changes)
            check(store.load(), "changes")
        if copy := model.journal.draft_copy({}, 2000):
            check(copy.as_checkpoint(), "copy")
    assert 3 < finished.count("copy") < finished.count("changes") < 250


@pytest.mark.parametrize("keys_a_turn", [0, 10, 300, 3000])
def test_a_draft_ends_under_any_load_and_each_slice_follows_its_turn(keys_a_turn, monkeypatch):
    monkeypatch.setattr(journal, "CHUNK_BYTES", 2000)
    random, model, copied = np.random.default_rng(0), Model(limit=2000), [0]
    model.learn(range(2000))
    take = model.sums.take
    monkeypatch.setattr(model.sums, "take", lambda rows: copied.append(copied.pop() + len(rows)) or take(rows))
    while not model.journal.draft_changes({}, 1):
        model.learn(random.integers(2000, size=keys_a_turn))
        copied.append(0)
    assert max(copied) <= 2.2 * keys_a_turn + 10
    assert 2000 <= sum(copied) <= 4400


def test_a_draft_ends_though_it_is_abandoned_at_every_turn(monkeypatch):
    monkeypatch.setattr(journal, "CHUNK_BYTES", 2000)
    model = Model()
    model.learn(range(300))
    assert any(model.journal.start_over() or model.journal.draft_changes({}, 2000) for _ in range(10))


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
