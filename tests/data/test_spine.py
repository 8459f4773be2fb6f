import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from recbole_hyper.data.interactions import Interactions
from recbole_hyper.data.vocabulary import Vocabulary

names = st.lists(st.text(min_size=1, max_size=3), unique=True)


@given(names, names)
def test_a_vocabulary_grows_without_renumbering_and_ties_do_not_depend_on_arrival(first, second):
    grown, numbers = Vocabulary.of(first).extended(Vocabulary.of(second))
    assert list(grown.names) == ["", *dict.fromkeys(first + second)]
    assert list(grown.names[numbers[1:]]) == second
    other = Vocabulary.of(second).extended(Vocabulary.of(first))[0]
    orders = [list(each.names[each.in_tie_order(np.arange(len(each)))]) for each in (grown, other)]
    assert orders[0] == orders[1]


@given(
    st.lists(
        st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 9), st.integers(-9, 9), st.booleans()),
        min_size=1,
    )
)
def test_pairs_add_the_weights_and_take_the_latest_time_of_their_positives(rows):
    frame, ids = (
        pd.DataFrame(rows, columns=["user", "item", "weight", "time", "is_positive"]),
        Vocabulary.of(list("abc")),
    )
    log = Interactions(ids, ids, *(frame[column].to_numpy() for column in frame))
    expected = (
        frame[frame["is_positive"]]
        .groupby(["user", "item"])
        .agg({"weight": "sum", "time": "max"})
        .reset_index()
    )
    for column in expected:
        assert getattr(log.pairs, column).tolist() == expected[column].tolist()
    assert set(zip(*log.seen().nonzero(), strict=True)) == {row[:2] for row in rows}
