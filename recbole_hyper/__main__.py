import sys

from recbole_hyper.cli import main

sys.exit(main())
