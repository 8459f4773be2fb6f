"""The `recbole-hyper` command, for use from a checkout."""

import sys

from recbole_hyper.cli import main

if __name__ == "__main__":
    sys.exit(main())
