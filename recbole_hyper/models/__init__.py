"""The recommenders, one to a file."""

import recbole_hyper.integration  # noqa: F401  (importing any model also repairs RecBole)
