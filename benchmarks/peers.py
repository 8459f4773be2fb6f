"""Our time beside a peer's for the same work."""

import contextlib
from collections.abc import Iterator
from unittest import mock

import numpy as np
import torch
from contenders import DATA, PROPERTIES, Ours, Stock, part, stock_config
from recbole.data import create_dataset, data_preparation
from timing import Cells, print_table, race, readable, seconds_of

import recbole_hyper
from recbole_hyper.geometry import curvature as estimator
from recbole_hyper.layers.products import inner_products
from recbole_hyper.layers.propagation import normalised_graph
from recbole_hyper.layers.ranking import top_k, users_per_batch
from recbole_hyper.layers.sparse import SparseMatrix

TUNED = "`eval_batch_size` tuned"
LIGHTGCN = {"n_layers": 3, "train_batch_size": 4096}
# LightGCN's size, depth and batches.
EQUAL_WORK = {"embedding_size": 64, "smoothing_hops": 1, "margin": 2.2, "train_batch_size": 4096}


def row(work: str, own: float, peer_name: str, peer: float) -> Cells:
    return work, readable(own), peer_name, readable(peer), f"{peer / own:.3g}"


def hcts() -> Iterator[Cells]:
    filters = {
        "load_col": {"inter": ["user_id", "item_id", "rating"]},
        "val_interval": {"rating": "[3,inf)"},
        "user_inter_num_interval": "[5,inf)",
        "item_inter_num_interval": "[5,inf)",
    }
    ours = Ours("HCTS", config_files=PROPERTIES / "douban_book_music.yaml", **EQUAL_WORK)
    stock = Stock("LightGCN", "DoubanMusic", **LIGHTGCN, **filters)
    own, peer = race(ours.epoch, stock.epoch, rounds=11)
    yield row(
        "HCTS step, Douban pair", own / len(ours.train), "LightGCN, target alone", peer / len(stock.train)
    )


def hgcf() -> Iterator[Cells]:
    stock = Stock("LightGCN", "Gowalla", **LIGHTGCN)
    peer = part(stock.epoch, stock.train, 8)
    ours = Ours("HGCF", dataset="Gowalla", **EQUAL_WORK)
    yield row("HGCF epoch, Gowalla, batches of 4,096", part(ours.epoch, ours.train, 24), "LightGCN", peer)
    yield row(
        "HGCF epoch, Gowalla, default batches",
        seconds_of(Ours("HGCF", dataset="Gowalla").epoch),
        "LightGCN",
        peer,
    )


def autoencoders() -> Iterator[Cells]:
    for dataset in ("ml-1m", "Gowalla"):
        stock = Stock("MultiVAE", dataset, train_batch_size=256)
        epoch, (default, tuned) = part(stock.epoch, stock.train, 12), stock.evaluation_seconds()
        for model in ("HAE", "HVAE"):
            ours = Ours(model, dataset=dataset)
            own = part(ours.epoch, ours.train, 24) + seconds_of(ours.evaluate)
            yield row(f"{model} epoch and evaluation, {dataset}", own, "MultiVAE", epoch + default)
            yield row("", own, f"MultiVAE, {TUNED}", epoch + tuned)


def evaluation() -> Iterator[Cells]:
    default, tuned = Stock("BPR", "AmazonCloth").evaluation_seconds()
    for model in ("BPR", "HGCF"):
        own = race(Ours(model, dataset="AmazonCloth").evaluate, rounds=1)[0]
        yield row(f"full sort, AmazonCloth, {model}", own, "stock RecBole, BPR", default)
        yield row("", own, f"the same, {TUNED}", tuned)


def convergence() -> Iterator[Cells]:
    """Both run in our harness, on one split. That spares LightGCN its own pipeline's slow evaluation."""

    def seconds_to(ours: Ours, goal: float | None) -> tuple[float, float]:
        record, marks = ours.training.record, []

        def mark(epoch: int, score: float) -> None:
            marks.append((score, record.train_seconds + record.evaluate_seconds))
            if goal and score >= goal:
                raise StopIteration

        ours.training.after_validation = mark
        with contextlib.suppress(StopIteration):
            ours.training.fit([("TARGET", ours.config["epochs"])])
        return max(marks)

    files = PROPERTIES / "amazon_cloth_lightgcn.yaml"
    best, peer = seconds_to(Ours("LightGCN", config_files=files, eval_step=5), None)
    reached, own = seconds_to(Ours("PolarAE", dataset="AmazonCloth", eval_step=1), best)
    yield row(
        f"PolarAE to NDCG@10 {reached:.4f}, AmazonCloth", own, f"tuned LightGCN to its best, {best:.4f}", peer
    )


def loading() -> Iterator[Cells]:
    config, stock = (
        recbole_hyper.configure("BPR", dataset="ml-1m", data_path=DATA),
        stock_config("BPR", "ml-1m"),
    )
    own, peer = race(
        lambda: recbole_hyper.load_data(config),
        lambda: data_preparation(stock, create_dataset(stock)),
        rounds=1,
    )
    yield row("load and split ml-1m", own, "stock RecBole", peer)


def curvature() -> Iterator[Cells]:
    def plain_delta(distances: torch.Tensor) -> float:
        table = distances.numpy()
        products = (table[0, :, None] + table[0] - table) / 2
        return max(float((np.minimum(each[:, None], products).max(0) - each).max()) for each in products)

    rows = Ours("Pop", dataset="ml-1m").data.training.target.matrix()
    with mock.patch.object(estimator, "gromov_delta", wraps=estimator.gromov_delta) as delta:
        own = seconds_of(lambda: estimator.estimate_curvature(rows))
    samples = [call.args[0] for call in delta.call_args_list]
    own_delta = seconds_of(lambda: list(map(estimator.gromov_delta, samples)))
    peer = seconds_of(lambda: list(map(plain_delta, samples)))
    yield row("δ of 10 samples of ml-1m", own_delta, "NumPy's plain max-min product", peer)
    yield row("the whole estimate, with its SVDs", own, "the same with that product", own - own_delta + peer)


def kernels() -> Iterator[Cells]:
    rows = Ours("Pop", dataset="Gowalla").data.training.target.matrix()
    graph = SparseMatrix.from_scipy(normalised_graph(rows, (0.5, 0.5)))
    csr = torch.sparse_csr_tensor(graph.offsets, graph.columns, graph.values, (len(graph), graph.width))
    nodes = torch.randn(len(graph), 64)
    users, items = nodes[: users_per_batch(rows.shape[1])], nodes[rows.shape[0] :]
    scores = users @ items.T
    for work, ours, name, bare in (
        ("sparse propagation", lambda: graph @ nodes, "bare CSR `@`", lambda: csr @ nodes),
        ("scoring", lambda: inner_products(users, items), "bare `@`", lambda: users @ items.T),
        ("top 10, with ties settled", lambda: top_k(scores, 10), "bare `topk`", lambda: scores.topk(10)),
    ):
        own, peer = race(ours, bare, rounds=15)
        yield row(f"{work}, Gowalla", own, name, peer)


CASES = (hcts, hgcf, autoencoders, evaluation, convergence, loading, curvature, kernels)


def report(names: list[str]) -> None:
    rows = (each for case in CASES if case.__name__ in names for each in case())
    print_table(("work", "ours", "peer", "its time", "times as fast"), rows)
