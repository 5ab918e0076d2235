"""Every kind gets its pages. To change them, unregister the kind's model and register a subclass of StagedRowAdmin."""

from django.utils.module_loading import autodiscover_modules
from django.utils.translation import gettext_lazy as _

from batchjobs.extension import hooks
from batchjobs.kit.admin import navigation
from batchjobs.kit.audit import AuditEntry
from batchjobs.kit.site import admin_site
from staging import models
from staging.admin import approvals, audit, errors, home, imports, inboxes, setup
from staging.admin.access import kinds_in_log
from staging.admin.rows import StagedRowAdmin
from staging.conf import setting
from staging.kinds import kinds

__all__ = ["StagedRowAdmin"]

autodiscover_modules("staging_kinds")  # the admin may be loaded before this app is ready
admin_site().register([kind.model for kind in kinds.values()], StagedRowAdmin)
admin_site().register(models.Approval, approvals.ApprovalAdmin)
admin_site().register(AuditEntry, audit.AuditTrailAdmin)
admin_site().register(models.ErrorEntry, errors.ErrorLogAdmin)
admin_site().register(models.Import, imports.ImportAdmin)
admin_site().register(models.ImportProfile, setup.ProfileAdmin)
admin_site().register(models.InboxFile, inboxes.InboxFileAdmin)
admin_site().register(models.Subscription, setup.SubscriptionAdmin)

hooks.panels.append(home.panels)
hooks.count_links.append(errors.errors_of_run)
hooks.shortcuts.insert(0, (_("Upload a file"), "staging_import_add"))

_CAUSES = navigation.Page(_("Errors by cause"), "staging_errorentry_causes", kinds_in_log)
navigation.add(
    10, _("Files and errors"), models.Import, models.Approval, _CAUSES, models.ErrorEntry, models.InboxFile, AuditEntry
)
navigation.add(
    20,
    _("Staged rows"),
    *sorted((kind.model for kind in kinds.values()), key=lambda model: str(model._meta.verbose_name)),
)
navigation.add(60, _("Setup"), models.ImportProfile, models.Subscription)
navigation.in_use[models.Approval] = lambda: setting("APPROVAL") or models.Approval.objects.exists()
navigation.in_use[models.InboxFile] = lambda: setting("INBOXES")
