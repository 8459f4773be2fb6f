"""How a model must learn, be tested, be saved, and serve whom it says it does."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_hyper
from recbole_hyper import DivergedError, Recommender, UserError
from recbole_hyper.experiment.run import Result
from recbole_hyper.experiment.tune import Search
from recbole_hyper.integration.capabilities import Audience, capabilities_of
from recbole_hyper.models.base import VectorModel
from recbole_hyper.models.catalogue import search_space
from recbole_hyper.testing import toy
from recbole_hyper.testing.base import Contract, assert_same_weights, weights_in


class TrainingContract(Contract):
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls, tmp_path_factory: pytest.TempPathFactory) -> Result:
        return recbole_hyper.run(output=tmp_path_factory.mktemp("run"), **toy.given_split(), **cls.quick())

    @pytest.fixture
    def recommender(self, result: Result) -> Recommender:
        return self.load(result["output"])

    def _short_run(self, output: str, **settings: Any) -> Result:
        return recbole_hyper.run(output=output, **toy.given_split() | self.quick(epochs=3) | settings)

    def _assert_follows_tastes(self, lists: pd.DataFrame) -> None:
        share = toy.share_in_own_group(lists)
        assert share > 0.8 if self.is_personal else share < 0.3

    def test_finds_planted_tastes_which_popularity_cannot(self, recommender: Recommender) -> None:
        self._assert_follows_tastes(recommender.recommend(all=True, k=3))

    def test_ndcg_of_the_recommended_lists_is_the_reported_one(
        self, result: Result, recommender: Recommender
    ) -> None:
        lists, test = recommender.recommend(all=True, as_tested=True), toy.given_split()["test_data"]
        hits = lists.merge(test, left_on=["user", "item"], right_on=["user_id", "item_id"])
        ndcg = (1 / np.log2(hits.set_index("user")["rank"] + 1)).reindex(test["user_id"], fill_value=0)
        assert ndcg.mean() == pytest.approx(result["test"]["ndcg@10"], abs=1e-12)
        per_user = pd.read_csv(Path(result["output"]) / "per_user.csv", index_col="user")
        np.testing.assert_allclose(per_user["ndcg@10"][ndcg.index], ndcg)

    def test_an_oversized_k_gives_every_unseen_target_item_once(self, recommender: Recommender) -> None:
        data = toy.given_split()
        known = pd.concat([data["data"], data["valid_data"]]).query("user_id == 'u30'")["item_id"]
        lists = recommender.recommend("u30", k=1000)
        assert sorted(lists["item"]) == sorted(set(data["data"]["item_id"]) - set(known))
        assert lists["rank"].tolist() == list(range(1, len(lists) + 1))
        assert lists["score"].is_monotonic_decreasing

    def test_one_user_gets_the_scores_that_a_batch_gives_them(self, recommender: Recommender) -> None:
        alone, together = recommender.recommend("u7"), recommender.recommend(all=True).query("user == 'u7'")
        np.testing.assert_allclose(alone["score"], together["score"], rtol=1e-4, atol=1e-6)

    def test_predict_agrees_with_full_sort_predict(self, recommender: Recommender) -> None:
        model: Any = recommender.saved.trained.model
        users, items = torch.tensor([3, 9, 3]), torch.tensor([1, 5, 60])
        fields = [
            getattr(model, f"TARGET_{role}_ID", None) or getattr(model, f"{role}_ID")
            for role in ("USER", "ITEM")
        ]
        pairs = model.predict(Interaction(dict(zip(fields, (users, items), strict=True))))
        torch.testing.assert_close(
            pairs.float(),
            model.full_sort_predict(Interaction({fields[0]: users})).view(3, -1)[range(3), items],
            rtol=1e-4,
            atol=1e-5,
        )

    def test_an_unknown_user_is_named_and_gets_no_list(self, recommender: Recommender) -> None:
        with pytest.raises(UserError, match="'nobody'"):
            recommender.recommend(["u1", "nobody"])

    def test_serves_new_users_if_it_says_so(self, recommender: Recommender) -> None:
        history = {"u1001": ["t1_0", "t1_1", "t1_2", "t1_3"], "u1002": ["t2_4", "t2_5", "t2_6"]}
        if Audience.HISTORY not in recommender.serves:
            with pytest.raises(UserError, match="cannot serve new users"):
                recommender.recommend(history=history)
            return
        lists = recommender.recommend(history=history, k=5)
        self._assert_follows_tastes(lists)
        assert not lists["item"].isin(history["u1001"] + history["u1002"]).any()

    def test_serves_source_only_users_if_it_says_so(self, recommender: Recommender) -> None:
        if Audience.SOURCE not in recommender.serves:
            with pytest.raises(UserError, match=r"cannot serve users known only from the source.*'u130'"):
                recommender.recommend("u130")
            return
        lists = recommender.recommend(source_only=True, k=5)
        assert lists["user"].nunique() == 20
        self._assert_follows_tastes(lists)

    def test_serves_source_histories_if_it_says_so(self, recommender: Recommender) -> None:
        history = toy.pair()["source_data"].query("user_id == 'u130'").assign(user_id="new")
        if Audience.SOURCE_HISTORY not in recommender.serves:
            with pytest.raises(UserError, match="cannot serve new users from a history of source items"):
                recommender.recommend(source_history=history)
            return
        new, known = recommender.recommend(source_history=history), recommender.recommend("u130")
        assert new["item"].tolist() == known["item"].tolist()

    def test_its_search_space_holds_only_valid_settings(self) -> None:
        assert (
            Search([{"model": self.model, **toy.pair()}]).space.keys()
            == search_space(self.model_class()).keys()
        )

    def test_search_over_exported_vectors_gives_the_lists_of_the_model_without_links(
        self, result: Result, recommender: Recommender, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        if not issubclass(self.model_class(), VectorModel):
            with pytest.raises(UserError, match="no user and item vectors"):
                recbole_hyper.export(result["output"], "vectors", model=self.model)
            return
        folder = recbole_hyper.export(result["output"], "vectors", model=self.model)
        users, items = (pd.read_csv(folder / f"{kind}s.csv")[kind] for kind in ("user", "item"))
        scores = pd.DataFrame(np.load(folder / "users.npy") @ np.load(folder / "items.npy").T, users, items)
        known = pd.read_csv(folder / "known.csv")
        monkeypatch.setattr(self.model_class(), "scorer", property(lambda model: model), raising=False)
        for user, expected in recommender.recommend(users).groupby("user"):
            found = scores.T[user].drop(known["item"][known["user"] == user])
            # Rounding may swap two items whose scores are all but equal, so compare the scores in order.
            np.testing.assert_allclose(found.nlargest(10), found[expected["item"]], rtol=1e-5, atol=1e-6)
            np.testing.assert_allclose(found.nlargest(10), expected["score"], rtol=1e-4, atol=1e-6)

    def test_the_model_file_alone_gives_the_same_lists_without_pickle(
        self, result: Result, recommender: Recommender, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        shutil.copy(Path(result["output"]) / "model.safetensors", "moved.safetensors")
        for target in ("pickle.load", "pickle.loads", "torch.load"):
            monkeypatch.setattr(target, None)
        moved = self.load("moved.safetensors").recommend(all=True)
        pd.testing.assert_frame_equal(moved, recommender.recommend(all=True))

    def test_opening_the_model_file_solves_nothing(
        self, result: Result, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setattr(self.model_class(), "solve", None, raising=False)
        monkeypatch.setattr("recbole_hyper.layers.links.strongest_votes", None)
        assert len(self.load(result["output"]).recommend("u1")) == 10

    def test_after_a_run_no_row_of_the_log_comes_back_and_a_history_is_read_whole(self) -> None:
        rows = toy.pair()["data"].assign(rating=[5, 5, 5, 5, 5, 5, 4, 1] * 120)
        recommender = self.load(self._short_run("a", data=rows, valid_data=None, test_data=None)["output"])
        lists = recommender.recommend(all=True, k=60)
        assert len(lists) == 120 * 52
        assert lists.merge(rows, left_on=["user", "item"], right_on=["user_id", "item_id"]).empty
        if capabilities_of(self.model_class()).reads_histories:
            again = recommender.recommend(history=rows.query("user_id == 'u5'").assign(user_id="new"))
            np.testing.assert_allclose(
                again["score"], recommender.recommend("u5")["score"], rtol=1e-4, atol=1e-6
            )

    def test_fit_takes_weights_times_and_two_sources_and_says_what_it_does_without(
        self, caplog: pytest.LogCaptureFixture
    ) -> None:
        rows = toy.pair()["data"].assign(plays=[1, 9, 2, 30] * 240, timestamp=range(960))
        sources = [toy.pair()["source_data"], toy.tastes("r", range(60, 150), seed=2).assign(timestamp=0)]
        recommender = recbole_hyper.fit(rows, source_data=sources, weight_col="plays", **self.quick(epochs=2))
        able = capabilities_of(self.model_class())
        assert ("counts each user-item pair once" in caplog.text) != able.reads_weights
        assert ("are pooled" in caplog.text) == (able.domains == "two")
        assert ("learns from the target alone" in caplog.text) == (able.domains == "one")
        assert not list(Path().iterdir())
        lists = recommender.recommend(all=True)
        pd.testing.assert_frame_equal(
            self.load(recommender.save("model.safetensors")).recommend(all=True), lists
        )

    def test_held_out_rows_never_reach_the_weights(self) -> None:
        data = toy.given_split()
        other: dict[str, Any] = {
            "valid_data": data["test_data"].iloc[::2],
            "test_data": data["valid_data"].assign(item_id=[f"unheard of {n % 7}" for n in range(120)]),
        }
        first, second = self._short_run("a", eval_step=0), self._short_run("b", eval_step=0, **other)
        assert first["curvature"] == second["curvature"]
        assert first["test"] != second["test"]
        assert_same_weights("a", "b")

    def test_config_yaml_repeats_the_run(self) -> None:
        files = {key: f"{key}.csv" for key in toy.pair()}
        for key, rows in toy.pair().items():
            rows.to_csv(files[key], index=False)
        first = recbole_hyper.run(output="a", **self.quick(seed=5, epochs=2, **files))
        again = recbole_hyper.run(self.model, config_files="a/config.yaml", output="b")
        assert (first["valid"], first["test"]) == (again["valid"], again["test"])
        assert_same_weights("a", "b")

    def test_a_resumed_run_equals_the_unbroken_one(self) -> None:
        unbroken = self._short_run("a", epochs=6)
        self._short_run("b", epochs=3)
        resumed = self._short_run("b", epochs=6, resume=True)
        for key in ("best_epoch", "epochs", "steps", "valid", "test"):
            assert resumed[key] == unbroken[key]
        assert [each["loss"] for each in resumed["history"]] == [each["loss"] for each in unbroken["history"]]
        assert_same_weights("a", "b")

    @pytest.mark.parametrize("learning_rate", [1e3, 1e30])
    def test_a_huge_learning_rate_gives_a_named_error_or_a_finite_model(self, learning_rate: float) -> None:
        if capabilities_of(self.model_class()).is_solved:
            with pytest.raises(UserError, match="learning_rate would have no effect"):
                self._short_run("a", learning_rate=learning_rate)
            return
        try:
            self._short_run("a", learning_rate=learning_rate)
        except DivergedError:
            assert not Path("a/result.json").exists()
        else:
            assert all(weight.isfinite().all() for weight in weights_in("a").values())
            json.loads(Path("a/result.json").read_text(), parse_constant=pytest.fail)

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_a_model_trained_on_the_gpu_scores_alike_on_the_cpu(self, result: Result) -> None:
        on_cpu, on_gpu = (
            self.load(result["output"], use_gpu=each).recommend(all=True) for each in (False, True)
        )
        np.testing.assert_allclose(on_cpu["score"], on_gpu["score"], rtol=1e-3, atol=1e-5)
