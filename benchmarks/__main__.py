"""python -m benchmarks [PART ...]: the product on a real cluster, with its baselines in the same run."""

import argparse
import os
from importlib import import_module

from benchmarks.environment import throwaway_database

PARTS = (
    "posting",
    "peers",
    "far_peers",
    "waiting",
    "history",
    "cleaning",
    "dispatch",
    "terminals",
    "intake",
    "journals",
    "records",
    "rates",
    "scale",
    "distance",
    "stale",
    "backlogs",
    "pages",
    "companies",
    "forecast",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"Default: all of {', '.join(PARTS)}.")
parser.add_argument("--repeats", type=int, default=3, help="Each figure is the median of this many.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"There is no part {unknown.pop()}.")

# Workers are frozen while a backlog is made, and on a slow machine that takes longer than the usual lease.
os.environ.setdefault("BATCH_LEASE_SECONDS", "60")
with throwaway_database():
    harness = import_module("benchmarks.speed.harness")
    harness.describe_machine()
    for part in arguments.parts or PARTS:
        print(f"\n{part}", flush=True)
        harness.wipe()
        import_module(f"benchmarks.speed.{part}").run(harness.Report(arguments.repeats))
