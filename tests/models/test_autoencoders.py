import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recbole_hyper
from tests import toy


@pytest.mark.parametrize("name", ["AE", "HAE", "HVAE"])
def test_a_known_history_under_a_new_id_gives_the_same_list(name, caplog):
    rows = toy.pair()["data"]
    recbole_hyper.run(name, data=rows, output="run", refit=True, **toy.QUICK | {"epochs": 5})
    history = [*rows.query("user_id == 'u5'")["item_id"], "never heard of"]
    known, new = (
        recbole_hyper.recommend("run", "u5"),
        recbole_hyper.recommend("run", history={"guest": history}),
    )
    pd.testing.assert_frame_equal(new, known.assign(user="guest"), check_dtype=False)
    assert "unknown to the model are left out (1): 'never heard of'" in caplog.text


def test_auto_curvature_is_estimated_once_and_equals_the_command(caplog):
    result = recbole_hyper.run("HAE", output="run", **toy.pair() | toy.QUICK | {"epochs": 2})
    recbole_hyper.load("run")
    assert caplog.text.count("Curvature from the training rows") == 1
    assert result["curvature"]["target"] == recbole_hyper.curvature(protocol="random", **toy.pair())["c"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's account of peak memory")
def test_one_heavy_user_among_many_fits_in_two_gigabytes():
    light = pd.DataFrame(
        {"user": np.arange(250_000) // 5, "item": np.random.default_rng(0).integers(20_500, size=250_000)}
    )
    pd.concat([light, pd.DataFrame({"user": -1, "item": range(20_000)})]).to_csv("log.csv", index=False)
    script = """
import re, recbole_hyper
def memory(kind): return int(re.search(kind + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
run, libraries = recbole_hyper.run, memory("VmRSS")
run("HAE", data="log.csv", epochs=1, latent_dimension=16, eval_args={"split": {"RS": [9, 1, 0]}})
print(memory("VmHWM") - libraries)
"""
    kilobytes = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert kilobytes < 2**20  # the libraries themselves take under the other gigabyte
