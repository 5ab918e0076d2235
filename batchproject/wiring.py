"""Imported once, when the project is ready."""

from django.apps import AppConfig

from batchjobs.kit import roles


def _show_users_to_auditors(app: AppConfig) -> roles.Grants:
    """The reusable apps leave this to their host, whose users are its own business."""
    return {roles.AUDITOR: ["view_user", "view_group"]} if app.label == "auth" else {}


roles.offers.append(_show_users_to_auditors)
