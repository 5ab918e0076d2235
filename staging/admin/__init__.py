"""Every kind gets its pages. To change them, unregister the kind's model and register a subclass of StagedRowAdmin."""

from django.utils.module_loading import autodiscover_modules

from batchjobs.extension import hooks
from batchjobs.kit.site import admin_site
from staging import models
from staging.admin import approvals, errors, imports, inboxes, setup
from staging.admin.rows import StagedRowAdmin
from staging.kinds import kinds

__all__ = ["StagedRowAdmin"]

autodiscover_modules("staging_kinds")  # the admin may be loaded before this app is ready
admin_site().register([kind.model for kind in kinds.values()], StagedRowAdmin)
admin_site().register(models.Approval, approvals.ApprovalAdmin)
admin_site().register(models.ErrorEntry, errors.ErrorLogAdmin)
admin_site().register(models.Import, imports.ImportAdmin)
admin_site().register(models.ImportProfile, setup.ProfileAdmin)
admin_site().register(models.InboxFile, inboxes.InboxFileAdmin)
admin_site().register(models.Subscription, setup.SubscriptionAdmin)
hooks.panels.extend([approvals.overview_panel, errors.overview_panel, inboxes.overview_panel])
