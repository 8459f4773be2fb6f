"""Time every feature, and print the tables of docs/speed.md.

Usage: RECBOLE_HYPER_DATA=folder python benchmarks/speed.py [case ...]
The folder holds DoubanBook, DoubanMusic, AmazonCloth and Gowalla as atomic files.
"""

import argparse
import contextlib
import logging
import os
import tempfile
import warnings
from pathlib import Path

import features
import growth
import loading
import peers

import recbole_hyper


def main() -> None:
    races = [case.__name__ for case in peers.CASES]
    cases = [*races, *features.SHAPES, "reading", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(cases)} (default: all)")
    chosen = parser.parse_args().cases or cases
    if unknown := set(chosen) - set(cases):
        parser.error(f"unknown case {min(unknown)}")
    recbole_hyper.register()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback(os.chdir, Path.cwd())
        os.chdir(folder)  # stock RecBole writes logs where it runs
        if set(chosen) & set(races):
            peers.report(chosen)
        features.report([shape for shape in features.SHAPES if shape in chosen])
        if "reading" in chosen:
            loading.report()
        if "growth" in chosen:
            growth.report()


if __name__ == "__main__":
    main()
