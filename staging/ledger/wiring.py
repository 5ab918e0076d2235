"""Imported once, when the app is ready: what the ledger puts into the audit trail, and who may see its books."""

from django.apps import apps
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from batchjobs.kit import audit, scopes, watched
from staging.ledger.models import Account, PeriodEvent, Vendor

audit.topics[PeriodEvent.TOPIC] = audit.Topic(_("Periods"))
# Translators: These two are done to an accounting period.
audit.deeds.update(closed=pgettext_lazy("deed", "closed"), reopened=pgettext_lazy("deed", "reopened"))
audit.topics.update(vendor=audit.Topic(_("Vendors")), account=audit.Topic(_("Accounts")))
# Translators: Someone closed or reopened an accounting period.
audit.deeds.update(closed=pgettext_lazy("deed", "closed"), reopened=pgettext_lazy("deed", "reopened"))
watched.watch(Vendor, watched.Watch("vendor", ("account", "name", "blocked")))
watched.watch(Account, watched.Watch("account", ("number", "name", "blocked")))

# The ready-made ledger is one company's books, open to all who have the permission.
scopes.shared.update(model._meta.label for model in apps.get_app_config("staging_ledger").get_models())
