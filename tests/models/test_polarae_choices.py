"""What PolarAE chooses for itself, on made-up logs whose secrets are known."""

import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer

import recbole_hyper
from recbole_hyper import UserError
from recbole_hyper.experiment.training import Training
from recbole_hyper.models.polar import choices
from recbole_hyper.models.polar.validation import Validation
from tests import toy
from tests.data.test_splits import named, prepared

SMALL = {"embedding_size": 16, "epochs": 8, "show_progress": False}
FIXED = SMALL | {"temperature": 0.2, "smoothing_hops": 1}


def walks(n_users=400, n_items=120, length=7):
    """Item n is always followed by n + 1. Without order, n − 1 would look as likely."""
    starts = np.random.default_rng(0).integers(0, n_items, n_users)
    rows = [
        (f"u{user}", f"i{(start + step) % n_items}", step)
        for user, start in enumerate(starts)
        for step in range(length)
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def pairs(n_users=500):
    """Items come in 300 pairs, which are too many for vectors of two numbers."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"{side}{n}")
        for user in range(n_users)
        for n in random.choice(300, 5, replace=False)
        for side in "ab"
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


def test_links_are_weighed_in_where_the_vectors_miss_them_and_the_run_says_so(caplog):
    blended, alone = (
        recbole_hyper.run(data=pairs(), blend=each, **FIXED | {"embedding_size": 2})
        for each in ("auto", "none")
    )
    assert blended["test"]["ndcg@10"] > 0.7 > 3 * alone["test"]["ndcg@10"]
    assert blended["chosen"]["blend_weights"].keys() & {"links", "any_link"}
    assert "item_links (" in caplog.text
    assert not alone["chosen"]["blend_weights"].keys() & {"links", "any_link", "one_step", "two_steps"}


def test_a_part_that_does_not_help_is_neither_computed_nor_stored(caplog):
    rows = toy.tastes("t", range(400), per_group=40).assign(
        timestamp=np.random.default_rng(0).permutation(3200)
    )
    model = recbole_hyper.fit(rows, **FIXED).saved.trained.model
    assert not {"links", "any_link", "lateness"} & {
        *model.chosen["blend_weights"],
        *model.solution,
        *model.terms.found,
    }
    assert "Left out as no help: item_links, recent_popularity" in caplog.text


@pytest.mark.parametrize(
    "only", [{"blend": "none"}, {"learns_order": False}], ids=["network", "directed links"]
)
def test_order_tells_the_next_item_from_the_one_before(only):
    def first_places(**settings):
        result = recbole_hyper.run(
            data=walks(), protocol="next_item", topk=1, **FIXED | {"epochs": 16} | settings
        )
        return result["test"]["hit@1"]

    assert first_places(**only) > 0.9 > 0.7 > first_places(recency=0)


def test_order_is_learned_across_logs():
    """A user's next target item is told by their latest source item alone."""
    picks = np.array([np.random.default_rng(user).choice(40, 6, replace=False) for user in range(400)])
    log = pd.DataFrame(
        {"user_id": np.arange(2400) // 6, "item_id": picks.ravel(), "timestamp": np.arange(2400) * 2}
    )
    source = log.assign(item_id="s" + log["item_id"].astype(str), timestamp=log["timestamp"] - 1)
    result = recbole_hyper.run(
        data=log,
        source_data=source,
        protocol="next_item",
        remove_twins=False,
        blend="none",
        topk=1,
        **FIXED | {"epochs": 16},
    )
    assert result["test"]["hit@1"] > 0.9


def tagged_items():
    """Those numbered from 15 have no rows."""
    return pd.DataFrame(
        [(f"t{group}_{n}", f"g{group}") for group in range(4) for n in range(18)],
        columns=["item_id", "genre"],
    )


def test_tags_place_items_that_have_no_rows():
    recommender = recbole_hyper.fit(
        toy.pair()["data"], item_data=tagged_items(), blend="none", **FIXED | {"epochs": 32}
    )
    new = [f"t{group}_{n}" for group in range(4) for n in (15, 16, 17)]
    reopened = recbole_hyper.load(recommender.save("model.safetensors"))
    assert toy.share_in_own_group(reopened.recommend(all=True, items=new, k=3)) > 0.95
    assert toy.share_in_own_group(reopened.recommend(history={"u1": ["t1_16"]}, k=5)) == 1


@pytest.mark.parametrize(("model", "settings"), [("CrossKNN", {}), ("PolarAE", {"tag_weight": 0})])
def test_a_model_that_reads_no_tags_offers_no_item_without_rows(model, settings):
    assert (
        len(
            recbole_hyper.fit(toy.pair()["data"], model, item_data=tagged_items(), epochs=1, **settings).items
        )
        == 60
    )


def test_sampled_negatives_are_the_same_for_a_model_that_reads_tags():
    ours, theirs = (
        prepared(model, data=toy.pair()["data"], item_data=tagged_items(), **{"eval_args.mode": "uni9"})
        for model in ("PolarAE", "CrossKNN")
    )
    assert named(ours, ours.test.candidates) == named(theirs, theirs.test.candidates)


def test_given_values_stand_and_the_rest_are_chosen_and_stored(monkeypatch):
    monkeypatch.setattr(choices, "FEWEST_FOR_TRAINING", 300)
    given = {"smoothing_hops": 2, "popularity_weight": 0.1, "link_weight": 3.0}
    result = recbole_hyper.run(data=walks(), protocol="next_item", retrain=True, **SMALL | given)
    model = recbole_hyper.load(result["output"]).saved.trained.model
    assert result["chosen"].keys() == {"temperature", "learns_order", "recency", "blend_weights"}
    assert result["chosen"]["learns_order"]
    assert (result["chosen"] | given).items() <= model.resolved_settings().items()
    assert "popularity (rows 0.1); " in model.account_of_choices()
    assert "item_links (links 3)" in model.account_of_choices()


@pytest.mark.parametrize(("best", "found", "n_tried"), [(0, 0, 4), (2, 2, 3), (4, 4, 3)])
def test_a_ladder_is_climbed_to_its_peak(best, found, n_tried):
    tried = []

    def gain(value):
        tried.append(value)
        return 10 - abs(value - best)

    assert (choices.climbed(range(5), 2, gain), len(tried)) == (found, n_tried)


def test_wrong_terms_and_idle_flags_are_refused():
    with pytest.raises(UserError, match="no term one_stp. Did you mean one_step"):
        recbole_hyper.run(blend_weights={"one_stp": 1}, **toy.pair())
    with pytest.raises(UserError, match="learns_order would have no effect: it needs times"):
        recbole_hyper.run(learns_order=True, **toy.pair())
    with pytest.raises(UserError, match="graph_filtr.*should be .item_links., .graph_filter."):
        recbole_hyper.run(blend="item_links,graph_filtr", **toy.pair())


def test_without_validation_rows_it_splits_some_off_and_still_learns_from_all():
    result = recbole_hyper.run(data=pairs(), eval_step=0, **FIXED | {"embedding_size": 2})
    assert result["chosen"]["blend_weights"] != choices._UNFITTED_WEIGHTS
    assert result["test"]["ndcg@10"] > 0.7


def test_in_a_stock_pipeline_it_fits_itself_and_a_checkpoint_keeps_the_choices(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    toy.write_atomic(pairs(), "pairs", tmp_path)
    settings = FIXED | {
        "embedding_size": 2,
        "epochs": 1,
        "data_path": f"{tmp_path}/",
        "eval_batch_size": 10**6,
    }
    config = Config(recbole_hyper.PolarAE, "pairs", config_dict=settings)
    train, valid, test = data_preparation(config, create_dataset(config))
    first, second = (Trainer(config, recbole_hyper.PolarAE(config, train.dataset)) for _ in range(2))
    first.fit(train, valid)
    with torch.no_grad():
        scores = [
            each.evaluate(test, model_file=first.saved_model_file)["ndcg@10"] for each in (first, second)
        ]
    assert scores[0] == scores[1] > 0.7
    assert second.model.chosen == first.model.chosen != {"blend_weights": choices._UNFITTED_WEIGHTS}


def test_a_run_does_not_resume_with_other_tags():
    given = {"data": toy.pair()["data"], "output": "run", "epochs": 1}
    recbole_hyper.run(item_data=tagged_items(), **given)
    with pytest.raises(UserError, match="started on other data"):
        recbole_hyper.run(item_data=tagged_items().assign(genre=["a", "b"] * 36), resume=True, **given)


def test_a_fit_that_would_lift_unseen_items_to_the_top_is_not_kept():
    """A term helps among the likely items, but is absurd for 20 that the first shortlists never have."""
    settings = FIXED | {"data": toy.tastes("t", range(1200), per_group=100), "blend": "none"}
    data = prepared("PolarAE", **settings)
    training = Training(recbole_hyper.configure("PolarAE", **settings), data.training, data.valid)
    training.fit([("TARGET", 8)])
    model, before = training.model, training.final_score()
    model.terms.found["rows"] = model.rows.log_popularity.index_fill(0, torch.arange(1, 21), -100)
    helpful = torch.tensor(data.valid.positives.getnnz(axis=0), dtype=torch.float32)
    model.terms.found["heavy_users"] = helpful.index_fill(0, torch.arange(1, 21), 1e4)
    validation = Validation(model.rows, data.valid, 0)
    # All users are in the first round, so only the check can find out.
    with mock.patch.object(torch.Tensor, "tensor_split", lambda users, _: (users, users[:0])):
        model.chosen = choices.of_blend(
            choices.for_lists(model.network, model.terms, model.settings, validation)
        )
    assert training.final_score() > 0.8 * before
