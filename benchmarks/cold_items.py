"""Items with no rows. A tenth of Beauty's lose theirs, and each of their test rows is ranked among them.

python benchmarks/cold_items.py [--data_path dataset] [--seeds 0 1 2]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import recbole_hyper
from recbole_hyper.reading.public import locate


def ndcg(ranks: np.ndarray) -> float:
    return float(np.mean((ranks <= 10) / np.log2(ranks + 1)))


def ranks_by_tags(
    history: pd.DataFrame, test: pd.DataFrame, items: pd.DataFrame, cold: pd.Index
) -> np.ndarray:
    """By the cosine between an item's IDF-weighted tags and a history's, whose kth latest item weighs 1/k."""
    tags = MultiLabelBinarizer().fit_transform(items["tag_seq"].str.split())
    vectors = pd.DataFrame(normalize(tags * np.log(len(tags) / tags.sum(0))), items["item"])
    history = history[history["user"].isin(test["user"])]
    places = history.groupby("user")["timestamp"].rank(ascending=False).to_numpy()
    profiles = (vectors.loc[history["item"]] / places[:, None]).groupby(history["user"].to_numpy()).sum()
    scores = profiles.loc[test["user"]].to_numpy() @ vectors.loc[cold].to_numpy().T
    scores += 1e-9 * np.random.default_rng(0).random(scores.shape)  # ties are worth chance
    return (scores >= scores[np.arange(len(test)), cold.get_indexer(test["item"]), None]).sum(1)


def scores_of(seed: int, data_path: Path) -> tuple[float, float]:
    rows, items = (
        pd.read_csv(
            locate("beauty-s3rec", data_path, ending),
            sep="\t",
            header=0,
            names=names,
            converters={0: str, 1: str},
        )
        for ending, names in (("inter", ["user", "item", "timestamp"]), ("item", ["item", "tag_seq"]))
    )
    cold = pd.Index(items["item"].sample(frac=0.1, random_state=seed))
    to_go, is_cold = rows.groupby("user").cumcount(ascending=False), rows["item"].isin(cold)
    train, valid, test = (
        rows[(to_go > 1) & ~is_cold],
        rows[(to_go == 1) & ~is_cold],
        rows[(to_go == 0) & is_cold],
    )
    test = test[test["user"].isin(train["user"])]
    result = recbole_hyper.run(
        data=train,
        valid_data=valid,
        test_data=test,
        item_data=items,
        protocol="next_item",
        seed=seed,
        show_progress=False,
    )
    lists = recbole_hyper.recommend(result["output"], test["user"], items=list(cold))
    ranks = test.merge(lists, "left", ["user", "item"])["rank"].fillna(np.inf).to_numpy()
    return ndcg(ranks), ndcg(ranks_by_tags(pd.concat([train, valid]), test, items, cold))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--data_path", type=Path, default=Path("dataset"))
    given = parser.parse_args()
    ours, cosine = np.mean([scores_of(seed, given.data_path) for seed in given.seeds], axis=0)
    print(f"NDCG@10: PolarAE {ours:.4f}, cosine of tags {cosine:.4f}, ratio {ours / cosine:.2f}")
