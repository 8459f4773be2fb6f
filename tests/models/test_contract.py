"""The contract suite, over every model in the catalogue. A new model is picked up with no change here."""

from recbole_hyper import testing
from recbole_hyper.models.catalogue import MODELS

for name in MODELS:
    traits = {"model": name, "is_personal": name != "Pop"}
    globals()[f"Test{name}"] = type(f"Test{name}", (testing.ModelContract,), traits)
