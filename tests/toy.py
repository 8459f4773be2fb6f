"""The contract suite's made-up data, and more of the kind."""

import numpy as np
import pandas as pd
import torch

import recbole_hyper
from recbole_hyper.models.catalogue import build_model
from recbole_hyper.testing.toy import GROUPS, QUICK, given_split, pair, share_in_own_group, shop, tastes  # noqa: F401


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
