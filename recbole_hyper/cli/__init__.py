"""The command line: parse, call the library, print."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recbole_hyper.cli.arguments import parse
from recbole_hyper.errors import UserError

_LARGE_DATA_BYTES = 2**25


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    try:
        command, options = parse(sys.argv[1:] if arguments is None else arguments)
        _ask_for_huge_pages(options)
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


def _ask_for_huge_pages(options: Mapping[str, Any]) -> None:
    """They halve a step on large data, and slow a small one. Torch reads this before its first tensor."""
    files = [Path(options[key]) for key in ("data", "source_data") if isinstance(options.get(key), str)]
    if sum(file.stat().st_size for file in files if file.is_file()) > _LARGE_DATA_BYTES:
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
