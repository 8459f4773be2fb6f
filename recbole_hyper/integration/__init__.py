"""Everything that knows RecBole's internals. Importing it makes RecBole run on current libraries."""

from recbole_hyper.integration import fixes

fixes.apply()
