"""Imported once, when the app is ready: what the ledger puts into the audit trail, and who may see its books."""

from django.apps import apps

from batchjobs.kit import audit, scopes, watched
from staging.ledger.models import Account, PeriodEvent, Vendor

audit.topics[PeriodEvent.TOPIC] = audit.Topic("Periods")
audit.topics.update(vendor=audit.Topic("Vendors"), account=audit.Topic("Accounts"))
watched.watch(Vendor, watched.Watch("vendor", ("account", "name", "blocked")))
watched.watch(Account, watched.Watch("account", ("number", "name", "blocked")))

# The ready-made ledger is one company's books, open to all who have the permission.
scopes.shared.update(model._meta.label for model in apps.get_app_config("staging_ledger").get_models())
