"""What each part of PolarAE's blend adds. One network is trained, and each further part gets a new fit.

python benchmarks/parts.py properties/gowalla-ngcf.yaml [--data_path dataset] [--item_data true]
"""

import argparse
from typing import get_args

import recbole_hyper
from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.experiment.training import Training, planned_phases
from recbole_hyper.models.polar.blend import STARTING_WEIGHTS
from recbole_hyper.models.polar.settings import Part
from recbole_hyper.reading.corpus import read_corpus

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config_files")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--item_data", default=argparse.SUPPRESS)
    config = recbole_hyper.configure(
        **vars(parser.parse_args()), blend="none", eval_step=32, show_progress=False
    )
    data = prepare(read_corpus(config.settings), config)
    training = Training(config, data.training, data.valid)
    chosen, model = training.fit(planned_phases(config)).chosen, training.model
    evaluations = [Evaluation(training.trained, rows) for rows in (data.valid, data.test)]

    def report(label: str) -> None:
        valid, test = (each.measure(["ndcg"])[0][config.settings.chosen_by] for each in evaluations)
        print(f"| {label} | {valid:.4f} | {test:.4f} |", flush=True)

    report("popularity")
    model.chosen = chosen | {"blend_weights": STARTING_WEIGHTS}
    report("before any fitting")
    parts: list[str] = []
    for part in get_args(Part):
        if model.terms.can_compute(
            {"directed_links": "next", "recent_popularity": "lateness", "tags": "tags"}.get(part, "rows")
        ):
            parts.append(part)
            model.settings = model.settings.model_copy(
                update={"blend": [*parts], "recency": chosen.get("recency", "auto")}
            )
            model.chosen = chosen
            model.chosen = chosen | model.choose_for_lists(data.valid)
            report(part)
