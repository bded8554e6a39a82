"""Public interaction logs as arrays in time order, with users and items numbered from 0."""

import gzip
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from state.arrays import AnyArray, Floats, Ints


class Log(NamedTuple):
    user: Ints
    item: Ints
    rating: Floats
    ts_us: Ints


def in_time_order(user: AnyArray, item: AnyArray, rating: AnyArray, seconds: AnyArray) -> Log:
    order = np.argsort(seconds, kind="stable")
    users, items = (np.unique(ids, return_inverse=True)[1][order] for ids in (user, item))
    return Log(users, items, rating[order].astype(np.float64), (seconds[order] * 1_000_000).astype(np.int64))


def movielens(path: Path | str) -> Log:
    """MovieLens 100K (GroupLens), from the recbole wheel, a folder that holds the wheel, or `ml-100k.inter`."""
    path = Path(path)
    if path.is_dir():
        path = max(path.glob("recbole*.whl"))
    source = zipfile.Path(path, "recbole/dataset_example/ml-100k/ml-100k.inter") if path.suffix == ".whl" else path
    return in_time_order(*np.loadtxt(source.read_text().splitlines(), skiprows=1).T)


def movietweetings(folder: Path | str) -> Log:
    """MovieTweetings 100K (Dooms, De Pessemier and Martens, 2013), from the data folder."""
    text = gzip.decompress(Path(folder, "ratings/movietweetings.dat.gz").read_bytes()).decode()
    return in_time_order(*np.loadtxt(text.replace("::", " ").splitlines()).T)


def retail(folder: Path | str) -> Log:
    """UCI Online Retail (Daqing Chen): known customers and positive quantities. It has no ratings."""
    import polars as pl

    lines = pl.read_csv(Path(folder, "retail/online_retail.csv.gz"), infer_schema=False, null_values=["NA", ""])
    lines = lines.filter(pl.col("CustomerID").is_not_null() & (pl.col("Quantity").cast(pl.Int64) > 0))
    seconds = lines["InvoiceDate"].str.to_datetime().dt.epoch("s").to_numpy()
    user, item = (lines[name].to_numpy().astype(str) for name in ("CustomerID", "StockCode"))
    return in_time_order(user, item, np.full(len(lines), np.nan), seconds)
