"""From users' files to RecBole datasets and loaders."""

import recbole_hyper.integration  # noqa: F401  (RecBole's datasets need its repairs)
