"""The command line: parse, call the library, print."""

import io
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
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a Windows pipe has no δ
            stream.reconfigure(errors="backslashreplace")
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
    except MemoryError:
        print("error: Out of memory. Use fewer rows or a smaller model, or raise the limit.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _ask_for_huge_pages(options: Mapping[str, Any]) -> None:
    """They halve a step on large data, and slow a small one. Torch reads this before its first tensor."""
    sources = options.get("source_data")
    files = [
        Path(each)
        for each in (options.get("data"), *(sources if isinstance(sources, list) else [sources]))
        if isinstance(each, str)
    ]
    if sum(file.stat().st_size for file in files if file.is_file()) > _LARGE_DATA_BYTES:
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
