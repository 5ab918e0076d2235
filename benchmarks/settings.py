from importlib.util import find_spec

from batchproject.settings import *  # noqa: F403
from batchproject.settings import BATCHJOBS, INSTALLED_APPS, Q_CLUSTER, env

BATCHJOBS["WEBHOOKS"] = env.json("WEBHOOKS", {})
BATCHJOBS["DESTINATIONS"] = {"bank": {"path": env.path("BATCH_HOME").root + "/bank"}}

INSTALLED_APPS += ["benchmarks.faults", "benchmarks.speed"]
if find_spec("django_tasks_db"):
    INSTALLED_APPS += ["django_tasks_db"]
    TASKS = {"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}}
Q_CLUSTER |= {
    "workers": 2,
    "poll": 0.01,
    "bulk": 100,
    "queue_limit": 200,
    "recycle": 0,
    "save_limit": -1,
    "log_level": "ERROR",
}
