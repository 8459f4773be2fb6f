"""The command line: parse, call the library, print."""

import os
import sys
from collections.abc import Sequence

from recbole_hyper.cli.arguments import parse
from recbole_hyper.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        command, options = parse(sys.argv[1:] if arguments is None else arguments)
        from recbole_hyper.cli import commands

        getattr(commands, command)(**options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all that it wants. This keeps Python's last flush quiet.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
