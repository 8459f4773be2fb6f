"""How far `similar_to` leans to blockbusters on ml-100k, beside the plain cosine of a model's vectors."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import recbole
import torch
from timing import print_table

import recbole_hyper

FILMS = Path(recbole.__file__).parent / "dataset_example/ml-100k/ml-100k.item"
FEWEST_ROWS, LENGTH = 10, 10
# What follows the name of a series in a title.
AFTER_THE_NAME = re.compile(r":.*|, The| (Part )?[IVX2-9]+\b.*| Returns| Forever")


def measures(lists: pd.DataFrame, titles: pd.Series, counts: pd.Series) -> tuple[str, ...]:
    series = titles.str.replace(AFTER_THE_NAME, "", regex=True).str.strip()
    has_a_sequel = titles.groupby(series).transform("nunique") > 1
    lists = lists[lists["user"].map(counts) >= FEWEST_ROWS]
    is_sequel = (lists["user"].map(series) == lists["item"].map(series)) & (
        lists["user"].map(titles) != lists["item"].map(titles)
    )
    reciprocal_ranks = (
        (is_sequel / lists["rank"])[lists["user"].map(has_a_sequel)].groupby(lists["user"]).max()
    )
    hits = counts.nlargest(len(counts) // 100).index
    of_hits = lists[lists["user"].isin(counts.nlargest(len(counts) // 10).index)]
    first = lists["item"][lists["user"].map(titles) == "Godfather, The"].iloc[0]
    return f"{reciprocal_ranks.mean():.2f}", f"{of_hits['item'].isin(hits).mean():.0%}", titles[first]


def by_cosine(model: recbole_hyper.Recommender) -> pd.DataFrame:
    trained = model.shelf.trained
    directions, ids = (
        torch.nn.functional.normalize(trained.model.item_tangents()[1:]),
        trained.learned.items.names[1:],
    )
    nearest = (directions @ directions.T).fill_diagonal_(-1).topk(LENGTH).indices.flatten().numpy()
    return pd.DataFrame(
        {"user": ids.repeat(LENGTH), "item": ids[nearest], "rank": np.arange(len(nearest)) % LENGTH + 1}
    )


if __name__ == "__main__":
    titles = pd.read_csv(FILMS, sep="\t", dtype=str, index_col=0).iloc[:, 0].rename(index=str)
    lines = []
    for name in ("PolarAE", "HGCF", "HAE", "iALS", "CrossKNN"):
        model = recbole_hyper.fit(model=name, dataset="ml-100k", protocol="random", show_progress=False)
        rows = model.shelf.trained.learned.target
        counts = pd.Series(rows.matrix().getnnz(axis=0), rows.items.names)
        if name != "CrossKNN":
            lines.append((name, "cosine", *measures(by_cosine(model), titles, counts)))
        lines.append(
            (name, "`similar_to`", *measures(model.recommend(similar_to=model.items), titles, counts))
        )
    print_table(("model", "by", "sequels", "blockbusters", "nearest to The Godfather"), lines)
