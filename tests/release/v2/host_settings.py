from batchproject.settings import *  # noqa: F403
from batchproject.settings import BATCHJOBS, INSTALLED_APPS, STAGING, env

INSTALLED_APPS += ["firm"]
ALLOWED_HOSTS = ["testserver"]
BATCHJOBS |= {
    "SCOPES": "firm.tools.companies_of",
    "WEBHOOKS": {"ops": {"url": "http://127.0.0.1:9/", "format": "slack", "events": ["run.error"]}},
}
STAGING |= {
    "CURRENCY": "EUR",
    "APPROVAL": ["bills"],
    "INBOXES": {"bank": {"kind": "vendor-invoices", "path": env.str("INBOX"), "settle_seconds": 0}},
}
