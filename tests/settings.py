from batchproject.settings import *  # noqa: F403
from batchproject.settings import BATCHJOBS, INSTALLED_APPS, STAGING, env

INSTALLED_APPS += ["tests.shop", "tests.faults"]
BATCHJOBS |= {"RETRY_SECONDS": 0.05, "METRICS_TOKEN": "for-the-tests"}
BATCHJOBS["POLL_SECONDS"] = env.float("POLL_SECONDS", 5)  # an hour, where a test must not be rescued by the poll
STAGING |= {"ALERT_QUIET_SECONDS": 0.5}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
