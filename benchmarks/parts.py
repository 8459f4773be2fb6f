"""What each part of PolarAE's blend adds. One network is trained, and each further part gets a new fit.

python benchmarks/parts.py properties/gowalla-ngcf.yaml [--data_path dataset] [--item_data true]
"""

import argparse
from typing import get_args

import recbole_hyper
from recbole_hyper.experiment.evaluation import Evaluation
from recbole_hyper.experiment.prepared import prepare
from recbole_hyper.experiment.training import Training
from recbole_hyper.integration.phases import planned_phases
from recbole_hyper.models.polar.blend import STARTING_WEIGHTS
from recbole_hyper.models.polar.settings import Part
from recbole_hyper.models.polar.terms import TERMS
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

    for label, weights in (("before any fitting", STARTING_WEIGHTS), ("popularity", chosen["blend_weights"])):
        model.chosen = chosen | {"blend_weights": weights}
        report(label)
    every_part = model.settings.model_copy(update={"blend": "auto"})
    possible = {TERMS[name].part for name in model.terms.open_to(every_part)}
    parts = [part for part in get_args(Part) if part in possible]
    for count, part in enumerate(parts, 1):
        model.settings = every_part.model_copy(
            update={"blend": parts[:count], "recency": chosen.get("recency", "auto")}
        )
        model.chosen = chosen | model.choose_for_lists(training.choosing_rows)
        report(part)
