"""A training step must never make a GPU report back. What would do so can be seen on a CPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import recbole_hyper
from recbole_hyper.experiment.training import Training
from tests import toy
from tests.data.test_splits import prepared
from tests.models.test_polarae_equations import TAGS, in_time

READS_BACK = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Waits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        waits = READS_BACK & set(operator.tags)
        if operator is torch.ops.aten.index.Tensor:
            waits = any(each is not None and each.dtype == torch.bool for each in args[1])
        if waits and (kwargs or {}).get("output_size") is None:
            self.found.add(str(operator))
        return operator(*args, **kwargs or {})


def waits_in_steps(name, **settings):
    settings = toy.pair() | settings
    config = recbole_hyper.configure(name, use_gpu=False, **settings)
    training = Training(config, prepared(name, **settings).training)
    training.model.chosen = {}
    training.model.train()
    batches, trainer = iter(training.loader), training.trainer
    with Waits() as waits:
        for batch in batches:
            trainer.step(batch)
    return waits.found


@pytest.mark.parametrize("batch_size", [32, 4096])
@pytest.mark.parametrize("name", ["PolarAE", "HCTS", "HGCF", "AE", "HAE", "HVAE"])
def test_no_step_waits_for_the_device(name, batch_size):
    assert waits_in_steps(name, train_batch_size=batch_size) == set()


def test_no_step_waits_with_order_and_tags():
    assert waits_in_steps("PolarAE", **in_time(), item_data=TAGS) == set()


def test_a_step_that_does_wait_is_caught():
    found = waits_in_steps("HGCF", train_neg_sample_args={"dynamic": True, "candidate_num": 2})
    assert any("unique" in name for name in found)
