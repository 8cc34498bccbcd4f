"""Run studies, print their tables as Markdown, and exit with 1 if a check fails."""

import argparse
import logging
import os
import sys
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from verification.settings import Settings
from verification.studies import STUDIES


def parse_arguments() -> tuple[list[str], Settings]:
    parser = argparse.ArgumentParser(prog="python -m verification", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="study", help=f"{', '.join(STUDIES)}; by default, all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of simulated genes by this")
    parser.add_argument("--figures", type=Path, help="a folder to draw figures in")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.studies if name not in STUDIES]:
        parser.error(f"There is no study {', '.join(unknown)}. Choose from {', '.join(STUDIES)}.")
    if not arguments.scale > 0:
        parser.error("--scale must be above 0.")
    data = Path(folder) if (folder := os.environ.get("GREXKIT_DATA")) else None
    return arguments.studies or list(STUDIES), Settings(arguments.seed, arguments.scale, arguments.figures, data)


def main() -> int:
    names, settings = parse_arguments()
    logging.getLogger("grexkit").setLevel(logging.ERROR)
    failures = []
    for name in names:
        print(f"## {name}\n", flush=True)
        start = time.process_time()
        for table in STUDIES[name](settings):
            print(table.markdown(), end="\n\n", flush=True)
            failures += [f"{name}: {failure}" for failure in table.failures()]
        print(f"{time.process_time() - start:.0f} CPU seconds\n")
    print("\n".join(failures) or "No check failed.")
    return 1 if failures else 0


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
