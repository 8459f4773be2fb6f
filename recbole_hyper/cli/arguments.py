"""The commands' flags. Any other `--key=value` is a setting, which the library checks."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from recbole_hyper import __version__
from recbole_hyper.errors import UserError, did_you_mean

_SETTINGS_HELP = (
    "Any setting can be given as --key=value, with dots for nesting, as in --epochs=20 or "
    "--source_domain.dataset=DoubanBook. docs/settings.md lists them."
)
_DATA_FLAGS = {
    "config_files": "YAML files, separated by spaces; later ones win, and flags win over all",
    "data": "the log whose items get recommended: CSV, TSV, JSON or Parquet; a file, a folder or a glob",
    "source_data": "a log that helps; repeat the flag for several",
    "item_data": "a table of items, whose other columns are tags",
    "dataset": "the target by name, as in RecBole",
    "data_path": "the folder that holds named data sets (default: dataset)",
    "user_col": "the user column, if its name is not recognised; likewise item_col, rating_col, time_col",
    "min_rating": "rows that are rated lower are only seen: auto (default), none or a number",
    "weight_col": "a column of weights, such as play counts",
    "protocol": "how to split: random, temporal, next_item, leave_one_out, strong or cold_start",
    "cutoff": "split at one date for everyone: later rows are the test",
    "seed": "fixes the split and the training (default: 0)",
}
_MODEL_HELP = "PolarAE (default), HCTS, HGCF, HICF, HAE, HVAE, a baseline, a RecBole model, or module:Class"
_OWN_MODEL_HELP = "module:Class, if the run was of your own model"
_TABLE_HELP = "the columns of table.tex, as in NDCG@10,Recall@20"
_FOLDER_FLAGS = {
    "epochs": "the most epochs to train",
    "start_from": "an earlier run or model file, whose settings and weights it begins with",
    "output": "the run's folder (default: a new one in saved/)",
    "resume?": "continue the run in --output",
    "overwrite?": "replace the run in --output",
}
_HISTORY_SETTINGS = (
    "user_col", "item_col", "rating_col", "time_col", "weight_col", "event_col", "min_rating",
    "layout", "header", "field_separator", "encoding", "day_first", "time_format",
)  # fmt: skip
# For each command: what it does, and its flags. A flag that ends in ? is a switch.
_COMMANDS: dict[str, tuple[str, dict[str, str]]] = {
    "fit": (
        "learn from all rows of a log, and estimate how good the lists are",
        {"model": _MODEL_HELP, **_DATA_FLAGS, **_FOLDER_FLAGS},
    ),
    "run": (
        "train a model, choose its best epoch on validation, and test it (the default command)",
        {
            "model": _MODEL_HELP,
            **_DATA_FLAGS,
            "valid_data": "validation rows of a split that was made elsewhere",
            "test_data": "test rows of a split that was made elsewhere",
            "test_negatives": "a file of fixed test candidates",
            "retrain?": "before the test, train again on the training and validation rows",
            "refit?": "then train again on all rows, and save that model",
            **_FOLDER_FLAGS,
        },
    ),
    "recommend": (
        "print top-k lists as CSV, or write them to a file",
        {
            "users": "ids, separated by commas",
            "all?": "all users of the target",
            "source_only?": "all users seen only in the source",
            "history": "a file of new users and their target items",
            "source_history": "a file of new users and their source items",
            "source_name": "which source that file is of, if the model has several",
            "recent": "a file of users and their fresh events, which follow their stored history",
            "on_unknown": "for a user who cannot be served: raise (default), skip or popular",
            "similar_to": "items, separated by commas, to find similar ones for",
            "items": "a file of the items that may be recommended",
            "where": "only items with these tags, as in {genre: jazz}",
            "candidates": "a file of users and items: rank only these for each user",
            "exclude": "a file of users and items: leave these out for each user",
            "include_seen?": "items that a user has had may come back",
            "explain?": "add the column `because`: the history item that adds most to each score",
            "output": "a .csv or .parquet file to write",
            "spreadsheet?": "write a CSV in which no cell runs as a formula",
            "as_tested?": "the lists that the run's test scored",
            "k": "the length of each list (default: 10)",
            "model": _OWN_MODEL_HELP,
            "use_gpu?": "score on the GPU",
        },
    ),
    "update": (
        "take new rows, users and items into a model, with no training",
        {
            "data": "new rows of the target",
            "source_data": "new rows of a source",
            "source_name": "which source those are of, if the model has several",
            "item_data": "a table of new or changed items",
            "title_col": "its column of titles, if that name is not recognised",
            "output": "the folder, or the .safetensors file, for the updated model",
            "overwrite?": "replace an earlier update there",
            "model": _OWN_MODEL_HELP,
        },
    ),
    "evaluate": (
        "score a saved model on rows that it has not learned from",
        {
            "test_data": "those rows",
            "metrics": "separated by commas (default: Recall,MRR,NDCG,Hit,Precision)",
            "topk": "list lengths, separated by commas (default: 10)",
            "json?": "print JSON, and not a table",
            "model": _OWN_MODEL_HELP,
            "use_gpu?": "score on the GPU",
        },
    ),
    "export": (
        "write user and item vectors for a nearest-neighbour index",
        {
            "output": "the folder to write (default: DIR/export)",
            "overwrite?": "replace an earlier export",
            "model": _OWN_MODEL_HELP,
        },
    ),
    "tune": (
        "search a model's settings on validation data",
        {
            "model": "the model to tune",
            **_DATA_FLAGS,
            "trials": "the number of trials that the study should reach (default: 20)",
            "output": "the study's folder; give it again to resume (default: a new one in saved/)",
            "storage": "an Optuna database URL or a journal file, to share the study between machines",
            "study_name": "the study's name in that storage (default: the model's)",
        },
    ),
    "compare": (
        "run several models on the same splits, with the same tuning budget, and test the differences",
        {
            "models": "names, separated by commas (default, on the demo data: our models and CrossEASE)",
            **_DATA_FLAGS,
            "seeds": "separated by commas (default: 0,1,2)",
            "trials": "tuning trials for each model, on the first seed (default: 0)",
            "baselines": "models to add, or none (default: Pop,CrossKNN)",
            "reference": "test only this model against the others (default: every pair)",
            "transfer?": "run each model with and without the source, in both directions",
            "table_metrics": _TABLE_HELP,
            "jobs": "runs at a time (default: one for each core, up to 8; one on a GPU)",
            "output": "the folder; finished runs in it are kept (default: a new one in saved/)",
        },
    ),
    "report": (
        "write report.html and its figures, for a run or a comparison",
        {
            "table_metrics": _TABLE_HELP,
            "colour_by": "the column of item_data that colours the disks",
            "model": "module:Class of your own models, separated by commas, to draw their disks",
        },
    ),
    "curvature": (
        "estimate δ and c of a data set, or of the training rows of a split, as JSON",
        {
            **_DATA_FLAGS,
            "trials": "the number of samples (default: 10)",
            "sample_size": "users and items in each sample (default: 1500)",
            "rank": "the rank of each sample's SVD (default: 100)",
        },
    ),
}
_TAKE_A_FOLDER = ("recommend", "update", "evaluate", "export", "report")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keywords for its function. Flags that are not given are left out."""
    arguments = list(arguments)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments.insert(0, "run")
    elif not arguments[0].startswith("-") and arguments[0] not in _COMMANDS:
        hint = did_you_mean(arguments[0], _COMMANDS)
        raise UserError(f"Unknown command {arguments[0]!r}. Choose from {', '.join(_COMMANDS)}.{hint}")
    # Spelt out, a switch cannot take the folder after it for its value.
    switches = [f"--{flag[:-1]}" for flag in _COMMANDS.get(arguments[0], ("", {}))[1] if flag.endswith("?")]
    arguments = [f"{word}=true" if word in switches else word for word in arguments]
    given = [word[2:].partition("=")[0] for word in arguments if word.startswith("--")]
    if twice := next(
        (flag for flag in given if given.count(flag) > 1 and flag not in ("config_files", "source_data")),
        None,
    ):
        raise UserError(f"--{twice} is given twice. Keep one of them.")
    known, rest = _parser().parse_known_args(arguments)
    options = vars(known)
    command, settings = options.pop("command"), _settings(rest)
    if len(options.get("source_data", [])) == 1:
        options["source_data"] = options["source_data"][0]
    for flag in options.keys() & {"where", "metrics", "topk", "table_metrics"}:
        options[flag] = _value(options[flag])
    if command in _TAKE_A_FOLDER:
        flags = [flag.rstrip("?") for flag in _COMMANDS[command][1]]
        flags += _HISTORY_SETTINGS if command in ("recommend", "update", "evaluate") else ()
        if unknown := next((key for key in settings if key not in flags), None):
            raise UserError(f"{command} has no flag --{unknown}.{did_you_mean(unknown, flags)}")
    return command, settings | options


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="recbole-hyper", description="Hyperbolic recommenders for RecBole.", epilog=_SETTINGS_HELP
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (summary, flags) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=None if name in _TAKE_A_FOLDER else _SETTINGS_HELP,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        if name in _TAKE_A_FOLDER:
            command.add_argument("path", metavar="DIR", help="the folder that an earlier command wrote")
        for flag, text in flags.items():
            if flag.endswith("?"):
                command.add_argument(
                    f"--{flag[:-1]}", nargs="?", const=True, type=_switch, metavar="BOOL", help=text
                )
            elif flag == "config_files":
                command.add_argument(f"--{flag}", nargs="+", action="extend", metavar="FILE", help=text)
            else:
                command.add_argument(
                    f"--{flag}", action="append" if flag == "source_data" else "store", help=text
                )
    return parser


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"this is a switch, and {text!r} is neither true nor false")
    return text.lower() == "true"


def _settings(words: list[str]) -> dict[str, Any]:
    settings = {}
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise UserError(f"Unexpected argument {word!r}. Write settings as --key=value.")
        key, has_value, text = word[2:].partition("=")
        if not has_value:
            text = words.pop(0) if words and not words[0].startswith("--") else "true"
        settings[key] = _value(text)
    return settings


def _value(text: str) -> Any:
    """Lists and mappings are read as YAML. All else stays text, until its setting's type converts it."""
    if text.lower() in ("none", "null", "~"):
        return None
    if not text.startswith(("[", "{")):
        return text
    from recbole_hyper.settings.yaml_files import parse_value

    return parse_value(text)
