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


@pytest.mark.parametrize(
    ("change", "finds_it"),
    [({}, True), ({"contrastive_weight": 0}, False), ({"transfer_directions": ["target_to_source"]}, False)],
    ids=str,
)
def test_transfer_finds_what_only_the_source_reveals(change, finds_it):
    settings = {"epochs": 200, "eval_step": 0, "show_progress": False, **only_the_source_tells(), **change}
    recbole_hyper.run(config_files=ROOT / "properties/hcts_strong_transfer.yaml", output="run", **settings)
    tasteful = [f"t{group}_{item}" for group in range(4) for item in range(10)]
    lists = recbole_hyper.recommend("run", [f"u{user}" for user in range(160, 240)], k=5, items=tasteful)
    share = toy.share_in_own_group(lists)
    assert share > 0.8 if finds_it else share < 0.45  # chance is 0.25


def test_both_curvatures_are_learned_unless_they_are_shared():
    settings = toy.pair() | toy.QUICK | {"epochs": 3, "eval_step": 0}
    apart = recbole_hyper.run("HCTS", **settings)["curvature"]
    shared = recbole_hyper.run("HCTS", share_curvature=True, **settings)["curvature"]
    assert len({0.5, round(apart["source"], 5), round(apart["target"], 5)}) == 3
    assert shared["source"] == shared["target"] != pytest.approx(0.5)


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
    assert len({run["history"][-1]["loss"] for run in runs}) == len(variants) == 12
