"""Each keyword of `recommend`, against a plain reference made from the table of all scores."""

import copy
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pytest

import recbole_hyper
from recbole_hyper import Recommender, UserError
from recbole_hyper.integration.capabilities import Audience
from recbole_hyper.models.base import VectorModel
from recbole_hyper.testing import toy
from recbole_hyper.testing.base import Contract

_USERS = ["u30", "u3", "u77"]


def _items_of(log: str, user: str) -> list[str]:
    rows = toy.shop()[log]
    return rows["item_id"][rows["user_id"] == user].tolist()


def _assert_ranks(lists: pd.DataFrame, user: str, expected: pd.Series) -> None:
    """Rounding may swap items whose scores are all but equal, so scores are compared, and not their order."""
    own = lists[lists["user"] == user]
    assert own["rank"].tolist() == list(range(1, len(expected) + 1))
    np.testing.assert_allclose(own["score"], expected.sort_values(ascending=False), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(own["score"], expected[own["item"]], rtol=1e-3, atol=1e-4)


class ServingContract(Contract):
    @pytest.fixture(scope="class")
    @classmethod
    def shop(cls) -> Recommender:
        return recbole_hyper.fit(**toy.shop(), **cls.quick(epochs=8, eval_step=0))

    @pytest.fixture(scope="class")
    @classmethod
    def scores(cls, shop: Recommender) -> pd.DataFrame:
        """Users × items, straight from the model."""
        shelf = shop.shelf
        table = shelf.trained.scores(
            shelf.everyone[shelf.as_tensor(shelf.served.users.numbers(_USERS)).long()]
        )
        return pd.DataFrame(table.cpu().numpy(), _USERS, shelf.trained.learned.items.names).drop(columns="")

    def test_seen_items_come_back_only_if_asked_for(self, shop: Recommender, scores: pd.DataFrame) -> None:
        with_seen, without = (shop.recommend(_USERS, 99, include_seen=each) for each in (True, False))
        assert (with_seen["title"] == "The " + with_seen["item"]).all()
        for user in _USERS:
            _assert_ranks(with_seen, user, scores.T[user])
            _assert_ranks(without, user, scores.T[user].drop(_items_of("data", user)))

    def test_where_and_exclude_only_take_items_away(self, shop: Recommender, scores: pd.DataFrame) -> None:
        exclude = {"u30": ["t2_1", "t2_2", "t0_0", "no such item"], "u77": ["t1_1"]}
        lists = shop.recommend(_USERS, 99, where={"size": ["S", "m"]}, exclude=exclude)
        large = toy.shop()["item_data"].query("size == 'l'")["item_id"].tolist()
        for user in _USERS:
            gone = [*large, *exclude.get(user, []), *_items_of("data", user)]
            _assert_ranks(lists, user, scores.T[user].drop(gone, errors="ignore"))

    def test_each_candidate_comes_back_with_its_score_or_a_note(
        self, shop: Recommender, scores: pd.DataFrame
    ) -> None:
        known = {"u30": ["t0_1", "t2_9", *_items_of("data", "u30")[:2], "t3_3"], "u3": ["t3_0"]}
        lists = shop.recommend(candidates=known | {"u3": ["no such item", "t3_0"]})
        assert lists.iloc[-1][["item", "rank", "note"]].tolist() == [
            "no such item",
            2,
            "unknown to the model",
        ]
        for user, items in known.items():
            _assert_ranks(lists.dropna(subset="score"), user, scores.T[user][list(set(items))])

    def test_unknown_users_can_be_skipped_or_get_what_is_popular(self, shop: Recommender) -> None:
        users, known = ["u3", "nobody", "u30"], shop.recommend(["u3", "u30"], 4)
        pd.testing.assert_frame_equal(shop.recommend(users, 4, on_unknown="skip"), known)
        lists = shop.recommend(users, 4, on_unknown="popular")
        assert lists["user"].tolist() == np.repeat(users, 4).tolist()
        assert lists["fallback"].tolist() == (lists["user"] == "nobody").tolist()
        assert lists["item"][~lists["fallback"]].tolist() == known["item"].tolist()
        counts, fallback = toy.shop()["data"]["item_id"].value_counts(), lists["item"][lists["fallback"]]
        assert counts[fallback].tolist() == counts[:4].tolist()

    def test_recent_events_follow_the_whole_history(self, shop: Recommender) -> None:
        events = ["t0_1", "t1_4", _items_of("data", "u3")[0]]
        if not shop.shelf.trained.capabilities.reads_histories:
            with pytest.raises(UserError, match="cannot do recent"):
                shop.recommend("u3", recent=events)
            return
        before, lists = (
            shop.recommend(["u3", "u30"], 99),
            shop.recommend(["u3", "u30"], 99, recent={"u3": events}),
        )
        whole = shop.recommend(history=[*_items_of("data", "u3"), *events], k=99)
        _assert_ranks(lists, "u3", whole.set_index("item")["score"])
        _assert_ranks(lists, "u30", before[before["user"] == "u30"].set_index("item")["score"])
        pd.testing.assert_frame_equal(shop.recommend(["u3", "u30"], 99), before)

    def test_removing_the_reason_lowers_the_score_most(self, shop: Recommender) -> None:
        if not shop.shelf.trained.capabilities.reads_histories:
            with pytest.raises(UserError, match="cannot do explain"):
                shop.recommend("u30", explain=True)
            return
        lists = shop.recommend("u30", explain=True)
        if not self.is_personal:
            assert (lists["because"] == "").all()
            return
        logs = {"history": _items_of("data", "u30")}
        logs |= (
            {"source_history": _items_of("source_data", "u30")}
            if Audience.SOURCE_HISTORY in shop.serves
            else {}
        )

        def scores_without(item: str) -> pd.Series:
            tables: dict[str, Any] = {}
            for key, log in zip(logs, ("data", "source_data"), strict=False):
                rows = toy.shop()[log]
                tables[key] = rows[(rows["user_id"] == "u30") & (rows["item_id"] != item)]
            return shop.recommend(candidates=lists["item"], **tables).set_index("item")["score"]

        table = pd.DataFrame({item: scores_without(item) for items in logs.values() for item in ["", *items]})
        named = np.array(
            [table[reason][item] for item, reason in zip(lists["item"], lists["because"], strict=True)]
        )
        assert np.isclose(named, table.min(axis=1)[lists["item"]], rtol=1e-4, atol=1e-6).mean() >= 0.9

    def test_similar_items_are_of_one_taste(self, shop: Recommender) -> None:
        trained = shop.shelf.trained
        if not (
            isinstance(trained.model, VectorModel)
            or (trained.capabilities.reads_histories and self.is_personal)
        ):
            with pytest.raises(UserError, match="neither item vectors nor item neighbours"):
                shop.recommend(similar_to="t1_3")
            return
        lists = shop.recommend(similar_to=["t1_3", "t2_0"], k=5)
        assert (lists["user"].str[:2] == lists["item"].str[:2]).all()
        assert (lists["user"] != lists["item"]).all()

    def test_an_update_brings_new_rows_and_users_and_can_be_saved(self, shop: Recommender) -> None:
        model, before = copy.copy(shop), shop.recommend(all=True)
        first = before["item"][before["user"] == "u3"].iloc[0]
        rows = pd.concat(
            [toy.tastes("t", range(200, 204)), pd.DataFrame({"user_id": ["u3"], "item_id": [first]})]
        )
        if not shop.shelf.trained.capabilities.reads_histories:
            with pytest.raises(UserError, match="cannot do update"):
                model.update(rows)
            return
        lists = model.update(rows).recommend(all=True)
        assert first not in lists["item"][lists["user"] == "u3"].tolist()
        assert set(lists["user"]) - set(before["user"]) == {"u200", "u201", "u202", "u203"}
        pd.testing.assert_frame_equal(self.load(model.save("new.safetensors")).recommend(all=True), lists)
        pd.testing.assert_frame_equal(shop.recommend(all=True), before)

    def test_threads_get_the_serial_lists(self, shop: Recommender) -> None:
        serial, fresh = (
            [shop.recommend(user) for user in _USERS * 4],
            self.load(shop.save("shop.safetensors")),
        )
        with ThreadPoolExecutor(6) as pool:
            for found, expected in zip(pool.map(fresh.recommend, _USERS * 4), serial, strict=True):
                pd.testing.assert_frame_equal(found, expected)
