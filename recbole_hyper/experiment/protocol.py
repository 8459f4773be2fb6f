"""A run's protocol in words, for result.json and the report."""

from typing import Any

from recbole_hyper.settings.run import RunSettings


def protocol_of(settings: RunSettings, *, in_time: bool) -> dict[str, Any]:
    arguments = settings.eval_args
    sentences = [_held_out(settings, in_time), _ranked_among(settings)]
    if arguments.cold_users:
        sentences.append(
            f"All target rows of {arguments.cold_users:.0%} of the shared users are test rows too."
        )
    if settings.retrain:
        sentences.append("The tested model has learned from the validation rows too.")
    return {
        "description": " ".join(sentences),
        "follows_time": in_time,
        "eval_args": arguments.model_dump(mode="json", exclude_none=True),
    }


def _held_out(settings: RunSettings, in_time: bool) -> str:
    split = settings.eval_args.split
    given = (settings.test_data, settings.test_negatives, settings.target_domain.benchmark_filename)
    if any(each is not None for each in given):
        return "The test rows were given."
    if split.cutoff:
        return f"The test rows are everyone's rows after {split.cutoff}."
    if split.strong:
        return f"The test is on {split.strong / 2:.0%} of the users, who are absent from training."
    if split.cold_start:
        return f"The test rows are all target rows of {split.cold_start / 2:.0%} of the shared users."
    if split.LS:
        return f"The test rows are {'the latest row' if in_time else 'a random row'} of each user."
    ratios = split.RS or split.TS or (1, 0, 0)
    whose = "all rows" if split.TS or settings.eval_args.group_by != "user" else "each user's rows"
    which = "the latest" if in_time else "a random"
    return f"The test rows are {which} {ratios[2] / sum(ratios):.0%} of {whose}."


def _ranked_among(settings: RunSettings) -> str:
    mode = settings.eval_args.mode.test
    if settings.test_negatives is not None:
        return "They are ranked against the given negatives."
    if mode == "full":
        return "They are ranked among all items that the user has not had."
    count = mode.lstrip("abcdefghijklmnopqrstuvwxyz")
    return f"Each is ranked against {count} items, drawn {'by popularity' if 'pop' in mode else 'uniformly'}."
