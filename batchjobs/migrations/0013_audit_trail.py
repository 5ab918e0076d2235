from typing import Any

import django.db.models.functions.datetime
from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.auth import get_user_model
from django.db import migrations, models

COPY_JOB_EVENTS = """
INSERT INTO batchjobs_auditentry (
    at, actor, actor_id, action, topic, subject, detail, companies, job_id, run_id, is_routine)
SELECT e.at, e.actor, e.actor_id, e.action, 'job', j.caption, e.detail, j.companies, j.id, e.run_id,
    e.action IN ('missed', 'flagged', 'spanned', 'brought forward')
    OR (e.actor_id = '' AND strpos(e.actor, 'command line') = 0 AND (e.action = 'run' OR (
        e.action = 'created' AND NOT j.on_request
        AND NOT EXISTS (SELECT FROM batchjobs_jobrecurrence WHERE job_id = j.id))))
FROM batchjobs_jobevent e JOIN batchjobs_batchjob j ON j.id = e.job_id ORDER BY e.id
"""
MARK_SIGNED_RUNS = """
UPDATE batchjobs_run SET is_signed = true
WHERE id IN (SELECT run_id FROM batchjobs_jobevent WHERE action IN ('approve', 'reject'))
"""
NOTE_GROUPS_OF_SIGN_OFFS = """
UPDATE batchjobs_taskrun t SET state = jsonb_build_object('group_id', g.id) FROM auth_group g
WHERE t.name = 'batchjobs.approval' AND t.attempt > 0 AND g.name = t.params ->> 'group'
"""


def copy_admin_log(apps: Any, schema_editor: Any) -> None:
    """Django's own log knows who changed a client, a group or a user, though not the values."""
    entries = apps.get_model("batchjobs", "AuditEntry")
    users = settings.AUTH_USER_MODEL.lower()
    topics = {"batchjobs.client": "client", "auth.group": "role", users: "role"}
    for label, topic in topics.items():
        app_label, model = label.split(".")
        logged = apps.get_model("admin", "LogEntry").objects.filter(
            content_type__app_label=app_label, content_type__model=model
        )
        entries.objects.bulk_create(
            entries(
                at=one.action_time,
                actor=str(getattr(one.user, get_user_model().USERNAME_FIELD))[:200],
                actor_id=str(one.user_id),
                action={1: "created", 2: "changed", 3: "deleted"}[one.action_flag],
                topic=topic,
                subject=one.object_repr,
                detail=LogEntry(change_message=one.change_message).get_change_message(),
                companies=[""],
            )
            for one in logged.select_related("user").order_by("pk")
        )


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0012_one_path"),
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="is_signed",
            field=models.BooleanField(db_default=False),
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="when")),
                ("actor", models.CharField(blank=True, db_default="", max_length=200, verbose_name="by")),
                ("actor_id", models.CharField(blank=True, db_default="", max_length=64, verbose_name="user id")),
                ("action", models.CharField(max_length=30)),
                ("topic", models.CharField(max_length=20)),
                ("subject", models.TextField(blank=True, db_default="")),
                ("detail", models.TextField(blank=True, db_default="")),
                ("changes", models.JSONField(null=True)),
                ("amounts", models.JSONField(null=True)),
                ("companies", models.JSONField(blank=True, db_default=[], default=list, verbose_name="company")),
                ("is_routine", models.BooleanField(db_default=False)),
                ("job_id", models.BigIntegerField(null=True)),
                ("run_id", models.BigIntegerField(null=True)),
                ("kind", models.CharField(blank=True, db_default="", max_length=60)),
                ("row_id", models.BigIntegerField(null=True)),
                ("import_id", models.BigIntegerField(null=True)),
                ("export_id", models.BigIntegerField(null=True)),
            ],
            options={
                "verbose_name_plural": "audit entries",
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("is_routine", False)), fields=["at", "id"], name="batchjobs_audit_trail"
                    ),
                    models.Index(
                        condition=models.Q(("is_routine", True)), fields=["at"], name="batchjobs_audit_routine"
                    ),
                    models.Index(
                        condition=models.Q(("topic", "job")), fields=["job_id", "id"], name="batchjobs_audit_of_job"
                    ),
                    models.Index(
                        condition=models.Q(("action", "spanned")), fields=["job_id"], name="batchjobs_audit_spanned"
                    ),
                    models.Index(
                        condition=models.Q(("topic", "row")), fields=["row_id", "kind"], name="batchjobs_audit_of_row"
                    ),
                    models.Index(
                        condition=models.Q(("topic__in", ["job", "row"]), _negated=True),
                        fields=["topic", "run_id"],
                        name="batchjobs_audit_other",
                    ),
                    models.Index(
                        condition=models.Q(("export_id__isnull", False)),
                        fields=["export_id"],
                        name="batchjobs_audit_of_export",
                    ),
                ],
            },
        ),
        migrations.RunSQL([COPY_JOB_EVENTS, MARK_SIGNED_RUNS, NOTE_GROUPS_OF_SIGN_OFFS]),
        migrations.RunPython(copy_admin_log),
        migrations.DeleteModel(
            name="JobEvent",
        ),
    ]
