"""Time and memory for one and for ten million rows."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path

from contenders import Ours
from made_up import write_pair
from timing import Cells, in_a_new_process, print_table, readable

from recbole_hyper.experiment.checkpoint import Checkpoint

ROWS = (10**6, 10**7)


def measure(model: str, data: str, source_data: str) -> None:
    """Runs in a process of its own, whose peak is then this model's."""
    ours = Ours(model, data=data, source_data=source_data, eval_step=1)
    record = ours.training.fit([("BOTH", 1)], Checkpoint(Path("checkpoint.safetensors")))
    Path("checkpoint.safetensors").unlink()
    pairs = len(ours.training.validation.users) * ours.training.trained.n_items
    figures = {
        "epoch": record.train_seconds,
        "ranking, for 10⁹ scores": record.evaluate_seconds / pairs * 1e9,
    }
    print(json.dumps({"steps": record.steps, "seconds": figures}))


@functools.cache
def grown_pairs() -> list[dict[str, Path]]:
    return [write_pair(Path(f"grown-{rows}").absolute(), rows, rows // 10, rows // 50) for rows in ROWS]


def _rows() -> Iterator[Cells]:
    def row(work: str, small: float, large: float) -> Cells:
        return work, readable(small), readable(large), f"{large / small:.1f}"

    pairs = grown_pairs()
    here = str(Path(__file__).parent)
    script = f"import sys; sys.path.insert(0, {here!r}); import growth; growth.measure(*sys.argv[1:])"
    for model in ("PolarAE", "HCTS", "HGCF"):
        runs = [in_a_new_process(script, model, *files.values()) for files in pairs]
        small, large = (json.loads(printed) for printed, _, _ in runs)
        for work in small["seconds"]:
            yield row(f"{model}: {work}", small["seconds"][work], large["seconds"][work])
        yield f"{model}: steps in an epoch", str(small["steps"]), str(large["steps"]), ""
        yield f"{model}: peak memory", *(f"{peak:.1f} GB" for _, _, peak in runs), ""


def report() -> None:
    print_table(("work", "1 million rows", "10 million", "ratio"), _rows())
