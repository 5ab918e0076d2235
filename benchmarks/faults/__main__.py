"""Post, drain lanes and run recurring graphs under seeded faults, then compare the ledgers with what was sent."""

import argparse
import os
import sys
import time
from contextlib import closing, nullcontext

from benchmarks.environment import throwaway_database

_OWN_NETWORK = "FAULT_RUN_WITH_OWN_NETWORK"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--hosts", action="store_true", help="Give each server a host, and cut links. It needs root.")
    options, started = parser.parse_args(), time.monotonic()
    if min(options.faults, options.rows) < 1:
        parser.error("--faults and --rows must be at least 1.")
    if options.hosts:
        _leave_the_machines_network()
    with throwaway_database() as database:
        from benchmarks.faults.network import Network
        from benchmarks.faults.run import FaultRun

        with (
            closing(Network()) if options.hosts else nullcontext() as network,
            closing(FaultRun(database, options.seed, database.home, network)) as run,
        ):
            problems = run.run(options.faults, options.rows)
            run.report()
        if problems:
            print((database.home / "servers.log").read_text()[-10_000:], file=sys.stderr)
    print(*problems or ["Nothing lost, doubled or stuck."], sep="\n")
    print(f"{time.monotonic() - started:.0f} s")
    return bool(problems)


def _leave_the_machines_network() -> None:
    """Start this program again in a namespace of its own, so that no link or route of the machine is touched."""
    if os.environ.get(_OWN_NETWORK) != str(os.getpid()):
        command = ["unshare", "--net", sys.executable, *sys.orig_argv[1:]]
        os.execvpe(command[0], command, os.environ | {_OWN_NETWORK: str(os.getpid())})


sys.exit(main())
