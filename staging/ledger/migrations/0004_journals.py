import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
from django.db import migrations, models

import staging.ledger.models.periods


class Migration(migrations.Migration):
    dependencies = [
        ("staging_ledger", "0003_lookalikes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.CharField(max_length=40, unique=True)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("blocked", models.BooleanField(default=False)),
            ],
            options={
                "permissions": [("unblock_account", "Can unblock an account")],
            },
        ),
        migrations.CreateModel(
            name="StagedAccount",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("to_be_processed", "To be processed"),
                            ("in_processing", "In processing"),
                            ("processed", "Processed"),
                            ("error", "Error"),
                            ("discarded", "Discarded"),
                        ],
                        db_default="to_be_processed",
                        default="to_be_processed",
                        editable=False,
                        max_length=15,
                    ),
                ),
                ("source_import_id", models.BigIntegerField(editable=False, null=True, verbose_name="import")),
                ("run_id", models.BigIntegerField(editable=False, null=True)),
                ("chosen_for_job", models.BigIntegerField(editable=False, null=True)),
                ("source_line", models.IntegerField(editable=False, null=True, verbose_name="line")),
                (
                    "lane_key",
                    models.CharField(db_default="", default="", editable=False, max_length=200, verbose_name="lane"),
                ),
                (
                    "received_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="received"
                    ),
                ),
                ("processed_at", models.DateTimeField(editable=False, null=True, verbose_name="processed")),
                ("number", models.CharField(max_length=40)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("blocked", models.BooleanField(blank=True, null=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_ffabaf9bb53f_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_ffabaf9bb53f_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_ffabaf9bb53f_held",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="StagedVoucher",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("to_be_processed", "To be processed"),
                            ("in_processing", "In processing"),
                            ("processed", "Processed"),
                            ("error", "Error"),
                            ("discarded", "Discarded"),
                        ],
                        db_default="to_be_processed",
                        default="to_be_processed",
                        editable=False,
                        max_length=15,
                    ),
                ),
                ("source_import_id", models.BigIntegerField(editable=False, null=True, verbose_name="import")),
                ("run_id", models.BigIntegerField(editable=False, null=True)),
                ("chosen_for_job", models.BigIntegerField(editable=False, null=True)),
                ("source_line", models.IntegerField(editable=False, null=True, verbose_name="line")),
                (
                    "lane_key",
                    models.CharField(db_default="", default="", editable=False, max_length=200, verbose_name="lane"),
                ),
                (
                    "received_at",
                    models.DateTimeField(
                        db_default=django.db.models.functions.datetime.Now(), editable=False, verbose_name="received"
                    ),
                ),
                ("processed_at", models.DateTimeField(editable=False, null=True, verbose_name="processed")),
                ("journal", models.CharField(blank=True, max_length=20)),
                (
                    "voucher",
                    models.CharField(help_text="Its number, which stops it from being posted twice.", max_length=60),
                ),
                (
                    "posting_date",
                    models.DateField(null=True, validators=[staging.ledger.models.periods.at_most_a_year_ahead]),
                ),
                ("currency", models.CharField(blank=True, max_length=3)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_6b9cbaa4e0d1_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_6b9cbaa4e0d1_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_6b9cbaa4e0d1_held",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="StagedVoucherLine",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("source_line", models.IntegerField(editable=False, null=True, verbose_name="line")),
                ("account", models.CharField(max_length=40)),
                ("debit", models.DecimalField(blank=True, decimal_places=4, max_digits=19, null=True)),
                ("credit", models.DecimalField(blank=True, decimal_places=4, max_digits=19, null=True)),
                ("description", models.TextField(blank=True)),
                (
                    "document",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lines",
                        to="staging_ledger.stagedvoucher",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Voucher",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("journal", models.CharField(blank=True, max_length=20)),
                ("number", models.CharField(max_length=60)),
                ("posting_date", models.DateField()),
                ("amount", models.DecimalField(decimal_places=4, max_digits=28, verbose_name="debits")),
                ("currency", models.CharField(max_length=3)),
                ("reversed_by", models.CharField(blank=True, db_default="", max_length=200)),
                ("description", models.TextField(blank=True, db_default="")),
                ("holds_number", models.BooleanField(db_default=True)),
                (
                    "reverses",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversals",
                        to="staging_ledger.voucher",
                    ),
                ),
                (
                    "source",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="posted",
                        to="staging_ledger.stagedvoucher",
                    ),
                ),
            ],
            options={
                "permissions": [("reverse_voucher", "Can reverse a voucher")],
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("posting_date", models.DateField()),
                ("debit", models.DecimalField(decimal_places=4, max_digits=19)),
                ("credit", models.DecimalField(decimal_places=4, max_digits=19)),
                ("currency", models.CharField(max_length=3)),
                ("description", models.TextField(blank=True, db_default="")),
                ("source_line", models.IntegerField(null=True, verbose_name="line")),
                (
                    "account",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.account"
                    ),
                ),
                (
                    "voucher",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="entries", to="staging_ledger.voucher"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "ledger entries",
                "default_permissions": ("view",),
            },
        ),
        migrations.AddConstraint(
            model_name="voucher",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Upper("journal"),
                django.db.models.functions.text.Upper(
                    models.Func(
                        models.F("number"), models.Value("0"), function="ltrim", output_field=models.CharField()
                    )
                ),
                condition=models.Q(("holds_number", True)),
                name="ledger_voucher_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="voucher",
            constraint=models.UniqueConstraint(
                condition=models.Q(("reverses__isnull", False)),
                fields=("reverses",),
                name="ledger_voucher_reversed_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="voucher",
            constraint=models.CheckConstraint(
                condition=models.Q(("currency", ""), _negated=True), name="ledger_voucher_has_currency"
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(fields=["account", "posting_date"], name="ledger_entry_of_account"),
        ),
    ]
