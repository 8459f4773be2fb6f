import numpy as np
import pandas as pd
import pytest
import torch

import recbole_hyper
from recbole_hyper.integration.cross_domain import CDR_INSTALLED, StandInRecommender
from recbole_hyper.settings.yaml_files import read_yaml
from tests import toy
from tests.files import ROOT


def only_the_source_tells():
    """Users from 160 on have only items that everyone has in the target. Their taste shows in the source."""
    random = np.random.default_rng(0)
    neutral = [
        (f"u{user}", f"n_{item}") for user in range(240) for item in random.choice(6, 3, replace=False)
    ]
    target = pd.concat(
        [
            toy.tastes("t", range(160), per_group=10, per_user=5),
            pd.DataFrame(neutral, columns=["user_id", "item_id"]),
        ]
    )
    test = toy.tastes("t", range(160, 240), per_group=10, per_user=2, seed=2)
    return {"data": target, "source_data": toy.tastes("s", range(240), seed=1), "test_data": test}


# The contrastive tasks work through users' own embeddings, and carry the answer only with much more weight.
CONTRAST_ALONE = {
    "fold_in_weight": 0, "contrastive_weight": 0.05, "epochs": 200, "degree_exponents": [0.5, 0.5],
    "layer_weights": [0.5, 1, 0.2, 3.5], "init_std": 0.003, "radius": "free", "embedding_size": 64,
    "curvature": 0.5, "margin": 0.3, "row_balance": 0.5, "user_balance": 0.8, "train_batch_size": 4096,
}  # fmt: skip


@pytest.mark.parametrize(
    ("change", "finds_it"),
    [
        ({}, True),
        ({"use_sources": False}, False),
        (CONTRAST_ALONE, True),
        (CONTRAST_ALONE | {"transfer_directions": ["target_to_source"]}, False),
    ],
    ids=["defaults", "no source", "contrast alone", "contrast the wrong way"],
)
def test_transfer_finds_what_only_the_source_reveals(change, finds_it):
    settings = {"eval_step": 0, "show_progress": False, **only_the_source_tells(), **change}
    recbole_hyper.run("HCTS", output="run", **settings)
    tasteful = [f"t{group}_{item}" for group in range(4) for item in range(10)]
    lists = recbole_hyper.recommend("run", [f"u{user}" for user in range(160, 240)], k=5, items=tasteful)
    share = toy.share_in_own_group(lists)
    assert share > 0.8 if finds_it else share < 0.45  # chance is 0.25


def test_both_curvatures_are_learned_unless_they_are_shared():
    settings = toy.pair() | toy.QUICK | {"epochs": 3, "eval_step": 0}
    apart = recbole_hyper.run("HCTS", **settings)["curvature"]
    shared = recbole_hyper.run("HCTS", share_curvature=True, **settings)["curvature"]
    assert len({1.0, round(apart["source"], 5), round(apart["target"], 5)}) == 3
    assert shared["source"] == shared["target"] != pytest.approx(1.0)


@pytest.mark.parametrize(
    ("phase", "trained"),
    [
        ("SOURCE", {"source"}),
        ("TARGET", {"target"}),
        ("OVERLAP", {"source", "target", "source_to_target", "target_to_source"}),
    ],
)
def test_each_phase_trains_its_own_part(phase, trained):
    _, model, train, *_ = toy.untrained("HCTS")
    train.set_mode(phase)
    model.calculate_loss(next(iter(train))).backward()
    assert {name.split(".")[0] for name, each in model.named_parameters() if each.grad is not None} == trained


def test_one_shared_user_is_enough_for_a_finite_loss():
    _, model, train, *_ = toy.untrained("HCTS", source_data=toy.tastes("s", range(119, 140)))
    loss = model.calculate_loss(next(iter(train)))
    assert abs(loss.item()) < 100
    assert all(each.isfinite().all() for each in torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.skipif(not CDR_INSTALLED, reason="needs recbole-cdr")
def test_it_subclasses_recbole_cdr_whose_attributes_the_stand_in_has_too():
    from recbole_cdr.model.crossdomain_recommender import CrossDomainRecommender

    config, model, train, *_ = toy.untrained("HCTS")
    assert isinstance(model, CrossDomainRecommender)
    assert vars(StandInRecommender(config, train.dataset)) == vars(
        CrossDomainRecommender(config, train.dataset)
    )


@pytest.mark.slow
def test_every_shipped_ablation_trains_and_differs_from_all_others():
    variants = read_yaml(ROOT / "properties/hcts_paper.yaml")["variants"].values()
    variants = [{key: value for key, value in each.items() if key != "tuned_as"} for each in variants]
    variants += [{}, read_yaml(ROOT / "properties/hcts_literal.yaml")]
    runs = [
        recbole_hyper.run(**toy.pair() | toy.QUICK | {"model": "HCTS", "epochs": 4} | each)
        for each in variants
    ]
    assert len({(run["history"][-1]["loss"], run["test"]["ndcg@10"]) for run in runs}) == len(variants) == 13


def test_the_fewer_target_rows_a_user_has_the_more_they_lean_on_the_source():
    model = recbole_hyper.fit(**toy.pair(), model="HCTS", fold_in_weight=1.5, **toy.QUICK | {"epochs": 8})

    def share_of_the_sources_taste(n_rows):
        history, source = [f"t0_{n}" for n in range(n_rows)], [f"s1_{n}" for n in range(5)]
        return (
            model.recommend(history=history, source_history=source, k=5)["item"].str.startswith("t1").mean()
        )

    assert (share_of_the_sources_taste(1), share_of_the_sources_taste(9)) == (1, 0)
