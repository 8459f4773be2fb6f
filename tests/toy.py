"""Made-up data whose right answers are known."""

import numpy as np
import pandas as pd
import torch

import recbole_hyper
from recbole_hyper.models.catalogue import build_model

GROUPS = 4
QUICK = {"epochs": 30, "stopping_step": 30, "train_batch_size": 128, "show_progress": False}


def tastes(prefix, users, *, per_group=15, per_user=8, seed=0):
    """User n likes the items of group n mod 4. An item's name holds its group: t2_11 is in group 2."""
    random = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"{prefix}{user % GROUPS}_{item}")
        for user in users
        for item in random.choice(per_group, per_user, replace=False)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def pair():
    """Users 0 to 19 are in the target only, and 120 to 139 in the source only."""
    return {"data": tastes("t", range(120)), "source_data": tastes("s", range(20, 140), seed=1)}


def given_split():
    data = pair()
    place = data["data"].groupby("user_id").cumcount()
    parts = {"data": place > 1, "valid_data": place == 0, "test_data": place == 1}
    return data | {name: data["data"][rows] for name, rows in parts.items()}


def share_in_own_group(lists):
    return (lists["user"].str[1:].astype(int) % GROUPS == lists["item"].str[1].astype(int)).mean()


def untrained(model, **settings):
    """A config, a new model, and the three loaders."""
    config = recbole_hyper.configure(model, **pair() | {"use_gpu": False} | settings)
    train, valid, test = recbole_hyper.load_data(config)
    return config, build_model(config, train.dataset), train, valid, test


def query(model, users):
    return model.everyone[torch.as_tensor(users)]


def write_atomic(rows, name, folder):
    (folder / name).mkdir(parents=True)
    types = {column: "token" if column.endswith("_id") else "float" for column in rows}
    rows.rename(columns=lambda column: f"{column}:{types[column]}").to_csv(
        folder / name / f"{name}.inter", sep="\t", index=False
    )


def tiny_pair():
    """The data of the files in tests/serving/released, so it must never change."""
    shape = {"per_group": 6, "per_user": 4}
    return {
        "data": tastes("t", range(32), **shape),
        "source_data": tastes("s", range(8, 40), **shape, seed=1),
        "remove_twins": False,
    }


def tiny_shop():
    """Like `tiny_pair`, and as fixed, with all that format 1 read in another way than we do now."""
    target = tastes("t", range(32), per_group=6, per_user=4)
    target = target.assign(rating=[5, 4, 1, 3] * 32, timestamp=np.arange(128) * 37 % 128)
    target = pd.concat([target, target[::9].assign(timestamp=200)], ignore_index=True)
    twin = target.query("item_id == 't0_1'").drop_duplicates("user_id").assign(item_id="twin")
    source = tastes("s", range(40), per_group=12, per_user=4, seed=1).assign(rating=2, timestamp=500)
    source = pd.concat([source, twin], ignore_index=True)
    return {"data": target, "source_data": source}


def tiny_links():
    return {"item_link_file_path": pd.DataFrame({"source": ["s0_0", "s1_1"], "target": ["t0_2", "t1_3"]})}
