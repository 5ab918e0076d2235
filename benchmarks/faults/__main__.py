"""Post, drain lanes and run recurring graphs under seeded faults, then compare the ledgers with what was sent."""

import argparse
import sys
import time
from contextlib import closing

from benchmarks.environment import throwaway_database


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--rows", type=int, default=500_000)
    options, started = parser.parse_args(), time.monotonic()
    if min(options.faults, options.rows) < 1:
        parser.error("--faults and --rows must be at least 1.")
    with throwaway_database() as database:
        from benchmarks.faults.run import FaultRun

        with closing(FaultRun(database, options.seed, database.home)) as run:
            problems = run.run(options.faults, options.rows)
            run.report()
        if problems:
            print((database.home / "servers.log").read_text()[-10_000:], file=sys.stderr)
    print(*problems or ["Nothing lost, doubled or stuck."], sep="\n")
    print(f"{time.monotonic() - started:.0f} s")
    return bool(problems)


sys.exit(main())
