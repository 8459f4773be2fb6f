"""The findings in plain words, with which the report opens."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from recbole_hyper.experiment.transfer import EVERYONE, ROW_GROUPS
from recbole_hyper.reporting.sections import SIGNIFICANT, Section
from recbole_hyper.reporting.tables import ranked, spelt


def verdicts(sections: list[Section]) -> list[str]:
    sentences = [
        f"{section.label}: " * bool(section.label) + sentence
        for section in sections
        for sentence in _of(section)
    ]
    if len(sections) > 1 and sections[0].transfer is None and (winner := overall_winner(sections)):
        wins = sum(section.index.get("winner") == winner for section in sections)
        sentences.insert(0, f"{winner} is the winner on {wins} of the {len(sections)} data sets.")
    return sentences


def overall_winner(sections: list[Section]) -> str | None:
    """The model that wins most often. A tie goes to the best mean place on validation rows."""
    wins = Counter(section.index["winner"] for section in sections if section.index.get("winner"))

    def mean_place(label: str) -> float:
        orders = (
            ranked(each.summary, each.metric, "valid ") for each in sections if each.index.get("winner")
        )
        return sum(order.index(label) if label in order else len(order) for order in orders)

    return min(wins, key=lambda label: (-wins[label], mean_place(label)), default=None)


def _of(section: Section) -> Iterator[str]:
    if section.transfer is not None:
        for label, table in section.transfer.groupby("model", sort=False):
            yield _on_transfer(str(label), table.set_index("target_rows"), spelt(section.metric))
    elif section.metric not in section.summary:
        yield "There were no test rows, so nothing was measured."
    else:
        yield _on_models(section)
    if rising := [label for label, runs in section.results.items() if any(map(was_still_rising, runs))]:
        yield f"The best epoch of {', '.join(rising)} was the last, so more epochs might help."


def was_still_rising(run: dict) -> bool:
    """Results of formats 1 and 2 do not say."""
    return run.get("best_was_last", 1 < run["epochs"] == run["best_epoch"] and "valid" in run["history"][-1])


def _on_models(section: Section) -> str:
    metric, scores = section.metric, section.summary[section.metric]
    order, winner = ranked(section.summary, metric), section.index.get("winner")
    if len(order) == 1:
        return f"{order[0]} has a test {spelt(metric)} of {scores[order[0]]:.4f}."
    opening = f"{winner} is the winner, with the best validation {spelt(metric)}. On the test rows it has"
    if winner is None:
        winner, opening = order[0], f"{order[0]} has the best test {spelt(metric)},"
    rival = next(label for label in order if label != winner)
    side = "ahead of" if order[0] == winner else "behind"
    side = "level with" if scores[winner] == scores[rival] else side
    if section.differ(winner, rival, metric):
        judgement = "The difference is significant."
    elif section.p_value(winner, rival, metric) is None:
        judgement = "These two were not tested against each other."
    else:
        judgement = "The difference could be chance."
    beside = f"{side} {rival}, the best of the others, at {scores[rival]:.4f}"
    return f"{opening} {scores[winner]:.4f}, {beside}. {judgement}"


def _on_transfer(label: str, table: pd.DataFrame, metric: str) -> str:
    is_clear, overall = table["p_adjusted"] < SIGNIFICANT, table.to_dict("index")[EVERYONE]
    effect = "helps" if overall["difference"] > 0 else "hurts"
    sentence = (
        f"The source {effect if is_clear[EVERYONE] else 'makes no clear difference to'} {label} overall: "
    )
    sentence += (
        f"{metric} is {overall['with_source']:.4f} with it, and {overall['without_source']:.4f} without."
    )
    for effect, has_it in (("helps", table["difference"] > 0), ("hurts", table["difference"] < 0)):
        if groups := [group for group in ROW_GROUPS if (is_clear & has_it).get(group)]:
            sentence += f" It {effect} shared users with {', or '.join(groups)} target rows."
    return sentence
