from batchproject.settings import *  # noqa: F403
from batchproject.settings import INSTALLED_APPS

INSTALLED_APPS += ["benchmarks.faults", "benchmarks.speed"]
