import os
import sys
from pathlib import Path

import pytest

import recbole_hyper
from recbole_hyper import UserError, configure
from recbole_hyper.experiment.entrants import plan
from recbole_hyper.settings.yaml_files import read_yaml
from tests import toy
from tests.files import ROOT, write


def test_later_layers_win():
    write("two.yaml", "model: AE\nepochs: 2\nlearning_rate: 1e-3\nshow_progress: False\n")
    assert recbole_hyper.run(config_files="two.yaml", **toy.pair())["epochs"] == 2
    assert recbole_hyper.run(config_files="two.yaml", epochs=3, **toy.pair())["epochs"] == 3
    write("other file.yaml", "epochs: 5")
    write("five.yaml", "epochs: 5")
    for files in ("two.yaml five.yaml", ["two.yaml", "other file.yaml"]):
        config = configure(config_files=files)
        assert (config["epochs"], config["learning_rate"]) == (5, 0.001)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "Unknown setting learning_rat. Did you mean learning_rate?"),
        ({"contrastive_wieght": 1}, "Did you mean contrastive_weight?"),
        ({"source_domain.epochs": 1}, "Unknown setting source_domain.epochs. Did you mean epochs?"),
        ({"source_domain.datset": "x"}, "Did you mean source_domain.dataset?"),
        ({"group_by": "user"}, "Did you mean eval_args.group_by?"),
        ({"eval_args": {"topk": 5}}, "Unknown setting eval_args.topk. Did you mean topk?"),
        ({"eval_args.mod": "full"}, "Did you mean eval_args.mode?"),
        ({"model": "HCST"}, "Unknown model 'HCST'. Did you mean HCTS?"),
        ({"model": "LightGNC"}, "Did you mean LightGCN?"),
        ({"learner": "adamm"}, "Bad value 'adamm' for learner: .* Did you mean adam"),
        ({"config_files": "nowhere.yaml"}, "no config file nowhere.yaml"),
        ({"protocol": "temporl"}, "Did you mean temporal?"),
        ({"metrics": ["NDGC"]}, "for metrics: .* Did you mean NDCG?"),
        ({"epochs": "many"}, "Bad value 'many' for epochs"),
        ({"epochs": 0}, "for epochs"),
        ({"learning_rate": "nan"}, "for learning_rate"),
        ({"learning_rate": "__import__('os').getpid()"}, "for learning_rate"),
        ({"curvature": -1}, "for curvature: .*'auto'"),
        ({"layer_weights": [1, 1]}, r"n_layers \+ 1 = 4"),
        ({"valid_metric": "NDCG"}, "as in NDCG@10"),
        ({"eval_args.mode": "labeled"}, "for eval_args.mode: use full"),
        ({"eval_args.split": {"RS": [0.8, 0.2]}}, "eval_args.split.RS"),
        ({"user_inter_num_interval": "5+"}, r"\[5,inf\)"),
        ({"train_epochs": ["ALL:3"]}, "for train_epochs"),
        ({"source_domain": "books"}, "source_domain.dataset=books"),
        ({"source_data": None}, "HCTS needs a source domain too"),
        ({"data": None}, "The target domain is missing"),
        ({"neg_sampling": None}, "cannot be switched off"),
        ({"model": "BPR", "neg_sampling": None}, "cannot be switched off"),
        ({"latent_dimension": 8}, "latent_dimension belongs to another model, and HCTS would not use it"),
        ({"eval_batch_size": 8}, "eval_batch_size would have no effect"),
        ({"load_col.inter": ["user_id"]}, "load_col would have no effect"),
        ({"trials": 8}, "trials would have no effect: it belongs to tune and compare"),
        ({"seeds": [1, 2]}, "seeds would have no effect"),
        ({"momentum": 0.5}, "only SGD has momentum"),
        ({"merge_domains": True}, "keeps its two domains apart"),
        ({"model": "AE", "source_data": None, "source_min_rating": 3}, "there is no source"),
        ({"model": "AE", "neg_sampling": {"uniform": 2}}, "does not train on sampled pairs"),
        ({"model": "PolarAE", "blend": "none", "link_weight": 3}, "blend=none leaves the item links out"),
        ({"event_col": "kind"}, "event_col needs a weight for each event"),
        ({"title_col": "name"}, "item_data, which is not given"),
        ({"overwrite": True}, "overwrite needs the folder"),
        ({"cutoff": "2024-01-01", "protocol": "strong"}, "cutoff makes its own split"),
        ({"time_format": "days"}, "for target_domain.time_format|for source_domain.time_format"),
        ({"data": ["a.csv", "b.csv"]}, "name their folder, or a pattern"),
        ({"source_data": [{"data": "a.csv", "min_ratng": 3}]}, "Did you mean min_rating"),
        ({"model": "BPR", "embedding_size": "wide"}, "for embedding_size"),
    ],
    ids=str,
)
def test_a_mistake_stops_the_run_before_data_is_read(settings, message):
    with pytest.raises(UserError, match=message):
        recbole_hyper.run(**{"model": "HCTS", "data": "absent.csv", "source_data": "absent.csv"} | settings)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("eval_args:\n\tmode: full\n", "line 2: not valid YAML.*Indent with spaces"),
        ("seed: !!python/object/apply:os.getpid []\n", "line 1: not valid YAML"),
        ("", "holds no settings"),
        ("epochs=3\n", "holds no settings"),
        ("topk: " + "[" * 5000 + "]" * 5000, "may nest 30 deep"),
        ("topk:\n" + "".join(" " * n + "a:\n" for n in range(1, 999)), "may nest 30 deep"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "aliases included",
        ),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)), "may nest 30 deep"),
        ("topk: &a [*a]", "aliases included"),
        ("dataset: Zoë".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_yaml_file_is_named(text, message):
    with pytest.raises(UserError, match=f"bad.yaml.*{message}"):
        configure(config_files=write("bad.yaml", text))


def test_a_recbole_cdr_file_runs_as_it_is(caplog):
    for name, key in (("books", "source_data"), ("music", "data")):
        toy.write_atomic(toy.pair()[key].assign(rating=[5, 5, 5, 5, 5, 5, 5, 1] * 120), name, Path("dataset"))
    block = """
  data_path: 'dataset/'
  seq_separator: " "
  USER_ID_FIELD: user_id
  TIME_FIELD: timestamp
  NEG_PREFIX: neg_
  load_col:
    inter: [user_id, item_id, rating]
  user_inter_num_interval: "[5,inf)"
  val_interval:
    rating: "[3,inf)"
  drop_filter_field: True
"""
    text = f"""\ufeffgpu_id: 0
state: INFO
field_separator: "\\t"
source_domain:
  dataset: books{block}
target_domain:
  dataset: music{block}
train_epochs: ["SOURCE:1", "BOTH:2"]
neg_sampling:
  uniform: 2
learning_rate: 1e-3
lambda_source: 0.8
eval_args:
  split: {{'RS': [0.8, 0.1, 0.1]}}
  split_valid: {{'RS': [0.8, 0.2]}}
metrics: ["Recall", "Hit"]
topk: [5, 20]
valid_metric: MRR@10
"""
    result = recbole_hyper.run("HCTS", write("cdr.yaml", text))
    assert (result["epochs"], result["data"]["interactions"], result["data"]["source"]["interactions"]) == (
        3,
        840,
        840,
    )
    assert {"recall@5", "hit@20", "mrr@10"} <= result["test"].keys()
    assert "lambda_source belongs to another model" in caplog.text
    assert configure("HCTS", "cdr.yaml", epochs=7).settings.phases == [("SOURCE", 7), ("BOTH", 7)]
    assert configure("HCTS", "cdr.yaml", data_path="/elsewhere").settings.source_domain.data_path == Path(
        "/elsewhere"
    )
    assert configure("HCTS", "cdr.yaml", data="own.csv").settings.target_domain.dataset is None


def test_recboles_own_default_files_are_accepted():
    import recbole

    folder = Path(recbole.__file__).parent / "properties"
    files = [
        folder / name
        for name in ("overall.yaml", "dataset/sample.yaml", "dataset/ml-100k.yaml", "model/SASRec.yaml")
    ]
    assert configure("HAE", files)["valid_metric"] == "mrr@10"


def test_names_and_keywords_in_any_case():
    config = configure("h-vae", learner="Adam", activation="TANH", metrics="ndcg,HIT")
    assert (config["model"], config["learner"], config["activation"]) == ("HVAE", "adam", "tanh")


def test_the_host_program_is_neither_read_nor_changed(monkeypatch):
    import torch

    monkeypatch.setattr(sys, "argv", ["pytest", "--epochs=9", "--nonsense=1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    random_state = torch.get_rng_state()
    assert recbole_hyper.run("BPR", epochs=1, output="run", **toy.pair())["epochs"] == 1
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3,5"
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not torch.are_deterministic_algorithms_enabled()
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize("path", sorted((ROOT / "properties").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_files_are_valid(path):
    _, entrants = plan([{"models": ["HAE"]}, read_yaml(path)])
    assert len(entrants) >= 3
