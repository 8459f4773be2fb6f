"""table.tex: the results as a paper prints them."""

import re

import pandas as pd

from recbole_hyper.reporting.sections import SIGNIFICANT, Section
from recbole_hyper.reporting.tables import is_better_if_lower, ranked, spelt

_ESCAPES = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "→": r"$\rightarrow$",
}  # fmt: skip
_LEGEND = (
    "% Needs the booktabs package. Bold is the best of a column, and underlined the runner-up.",
    "% Improvement is of the reference, or else of the best, over the best of the others.",
    f"% A star: that model is better than every other, with p < {SIGNIFICANT} after Holm's correction.",
)
# With more columns, standard deviations would make the table wider than a page.
_MOST_COLUMNS_WITH_SPREAD = 4


def latex_table(sections: list[Section], metrics: list[list[str]]) -> str:
    """A `tabular` with the data sets side by side. `metrics` has the columns of each."""
    columns = [(section, metric) for section, own in zip(sections, metrics, strict=True) for metric in own]
    labels = list(dict.fromkeys(label for section in sections for label in section.results))
    with_spread = len(columns) <= _MOST_COLUMNS_WITH_SPREAD
    lines = [*_LEGEND, rf"\begin{{tabular}}{{l{'c' * len(columns)}}}", r"\toprule"]
    if sections[0].label:
        lines += _data_set_headings(sections, [len(own) for own in metrics])
    lines += [_row("Model", [spelt(metric) for _, metric in columns]), r"\midrule"]
    lines += [_row(label, [_cell(*column, label, with_spread) for column in columns]) for label in labels]
    if len(labels) > 1:
        lines += [r"\midrule", _row("Improvement", [_improvement(*column) for column in columns])]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _data_set_headings(sections: list[Section], widths: list[int]) -> list[str]:
    headings, rules, start = [], [], 2
    for section, width in zip(sections, widths, strict=True):
        headings.append(rf"\multicolumn{{{width}}}{{c}}{{{_text(section.label)}}}")
        rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    return [_row("", headings), " ".join(rules)]


def _row(label: str, cells: list[str]) -> str:
    # The braces keep a label that starts with [ or * from being read as an option of the \\ before it.
    return " & ".join([f"{{{_text(label)}}}", *cells]) + r" \\"


def _cell(section: Section, metric: str, label: str, with_spread: bool) -> str:
    if label not in section.results:
        return "--"
    order, means = ranked(section.summary, metric), section.summary[metric]
    # Equal figures, as printed, are marked alike.
    places, text = list(dict.fromkeys(f"{means[each]:.4f}" for each in order)), f"{means[label]:.4f}"
    if mark := dict(zip(places, ("textbf", "underline"), strict=False)).get(text):
        text = rf"\{mark}{{{text}}}"
    if (
        order[0] == label
        and len(order) > 1
        and all(section.differ(label, each, metric) for each in order[1:])
    ):
        text += "$^{*}$"
    spread = section.summary[f"{metric} std"][label]
    return rf"{text} {{\scriptsize $\pm$ {spread:.4f}}}" if with_spread and pd.notna(spread) else text


def _improvement(section: Section, metric: str) -> str:
    order, means = ranked(section.summary, metric), section.summary[metric]
    ours = reference if (reference := section.index.get("reference")) in order else order[0]
    rival = next((each for each in order if each != ours), None)
    if rival is None or not means[rival]:
        return "--"
    gain = (means[ours] / means[rival] - 1) * (-100 if is_better_if_lower(metric) else 100)
    return rf"${gain:+.1f}\%$"


def _text(text: str) -> str:
    return re.sub(r"[\\~^<>|\n→&%$#_{}]", lambda match: _ESCAPES.get(match[0], "\\" + match[0]), text)
