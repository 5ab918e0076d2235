from typing import Any

import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import migrations, models

_CARRY_OVER = """
UPDATE batchjobs_delivery SET queued_at = created_at WHERE status = 'pending';
UPDATE batchjobs_run r SET resumes = counted.times
FROM (SELECT run_id, count(*) AS times FROM batchjobs_jobevent WHERE action = 'resume' GROUP BY run_id) counted
WHERE r.id = counted.run_id;
UPDATE batchjobs_runrequest r SET is_pending = false, is_noticed = true, final_status = 'canceled'
FROM batchjobs_batchjob j
WHERE j.id = r.job_id AND j.origin = 'retired' AND r.is_pending AND r.by_trigger AND r.requested_at > (
    SELECT max(at) FROM batchjobs_jobevent WHERE job_id = j.id AND action IN ('retired', 'left'));
SET CONSTRAINTS ALL IMMEDIATE
"""


def move_to_outbox(apps: Any, schema_editor: Any) -> None:
    """Make a message of each signal and mail that has not been sent, or could not be."""
    alerts, deliveries = (apps.get_model("batchjobs", name).objects for name in ("Alert", "Delivery"))
    for alert in alerts.filter(signal_due=True):
        deliveries.create(channel="signal", receiver="the project's code", type="alert", alert=alert)
    admins = [admin if isinstance(admin, str) else admin[1] for admin in settings.ADMINS]
    for alert in alerts.exclude(email_due=None, email_problem=""):
        addresses = [getattr(alert.user, get_user_model().get_email_field_name(), "")] if alert.user_id else admins
        for address in addresses or [""]:
            deliveries.create(
                channel="mail",
                receiver=address or "",
                type="alert",
                alert=alert,
                status="pending" if alert.email_due else "given_up",
                answer=alert.email_problem,
            )


class Migration(migrations.Migration):
    dependencies = [
        ("batchjobs", "0010_keys_of_tasks"),
    ]

    operations = [
        migrations.CreateModel(
            name="ReceiverState",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "channel",
                    models.CharField(
                        choices=[("webhook", "Webhook"), ("mail", "E-mail"), ("signal", "Signal")], max_length=7
                    ),
                ),
                ("receiver", models.CharField(max_length=254)),
                ("paused_until", models.DateTimeField()),
                ("gone_address", models.CharField(blank=True, db_default="", max_length=64)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AlterModelOptions(
            name="delivery",
            options={
                "default_permissions": ("view",),
                "permissions": [("send_delivery", "Can resend webhooks, and send a test")],
                "verbose_name": "outgoing message",
                "verbose_name_plural": "outbox",
            },
        ),
        migrations.RemoveIndex(
            model_name="alert",
            name="batchjobs_alert_signal",
        ),
        migrations.RemoveIndex(
            model_name="alert",
            name="batchjobs_alert_email",
        ),
        migrations.RemoveIndex(
            model_name="delivery",
            name="batchjobs_delivery_due",
        ),
        migrations.AddField(
            model_name="batchjob",
            name="code_digest",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="lineage",
            field=models.JSONField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="batchjob",
            name="request_floor",
            field=models.BigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddField(
            model_name="batchserver",
            name="is_replaced",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="delivery",
            name="alert",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="deliveries", to="batchjobs.alert"
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="channel",
            field=models.CharField(
                choices=[("webhook", "Webhook"), ("mail", "E-mail"), ("signal", "Signal")],
                default="webhook",
                max_length=7,
            ),
        ),
        migrations.AddField(
            model_name="delivery",
            name="queued_at",
            field=models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
        ),
        migrations.AddField(
            model_name="run",
            name="lineage",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="resumes",
            field=models.IntegerField(db_default=0),
        ),
        migrations.AddField(
            model_name="runrequest",
            name="lineage",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="data",
            field=models.JSONField(default=dict),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="receiver",
            field=models.CharField(max_length=254),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("status", "pending")),
                fields=["channel", "receiver", "due_at", "id"],
                name="batchjobs_delivery_due",
            ),
        ),
        migrations.AddConstraint(
            model_name="receiverstate",
            constraint=models.UniqueConstraint(fields=("channel", "receiver"), name="batchjobs_receiver_once"),
        ),
        migrations.AddIndex(
            model_name="runrequest", index=models.Index(fields=["job", "id"], name="batchjobs_request_of_job")
        ),
        migrations.AlterField(
            model_name="runrequest",
            name="job",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="requests",
                to="batchjobs.batchjob",
            ),
        ),
        migrations.RunPython(move_to_outbox, migrations.RunPython.noop),
        migrations.RunSQL(_CARRY_OVER, migrations.RunSQL.noop),
        migrations.RemoveField(
            model_name="alert",
            name="email_due",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="email_problem",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="email_tries",
        ),
        migrations.RemoveField(
            model_name="alert",
            name="signal_due",
        ),
    ]
