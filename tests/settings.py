from batchproject.settings import *  # noqa: F403
from batchproject.settings import BATCHJOBS, DATABASES, INSTALLED_APPS, MIDDLEWARE, STAGING, env

INSTALLED_APPS += ["tests.shop", "tests.webshop", "tests.faults", "tests.each", "tests.erasing", "tests.companies"]
BATCHJOBS |= {"RETRY_SECONDS": 0.05, "METRICS_TOKEN": "for-the-tests"}
BATCHJOBS["POLL_SECONDS"] = env.float("POLL_SECONDS", 5)  # an hour, where a test must not be rescued by the poll
STAGING |= {"ALERT_QUIET_SECONDS": 0.5}
if env.bool("HOST_STYLE", False):  # a project that has said nothing about isolation
    del DATABASES["default"]["OPTIONS"]["isolation_level"]
DATABASES["default"]["OPTIONS"]["server_side_binding"] = env.bool("SERVER_SIDE_BINDING", False)
if env.bool("POOL", False):
    DATABASES["default"]["OPTIONS"]["pool"], DATABASES["default"]["CONN_MAX_AGE"] = {"min_size": 1, "max_size": 2}, 0
if env.bool("UNFOLD", False):  # The theme itself needs inline scripts and styles.
    INSTALLED_APPS.insert(INSTALLED_APPS.index("django.contrib.admin"), "unfold")
else:
    MIDDLEWARE.insert(0, "tests.web.strict_policy.middleware")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
BATCHJOBS["SCOPES"], STAGING["APPROVAL"] = env.str("SCOPES", ""), env.list("APPROVAL", default=[])
BATCHJOBS["WEBHOOKS"] = env.json("WEBHOOKS", {})
STAGING["INBOXES"] = env.json("INBOXES", {"sample": {"kind": "vendor-invoices", "path": "/nowhere"}})
