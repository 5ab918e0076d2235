import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
from django.db import migrations, models

import staging.ledger.models.periods


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.CharField(max_length=20, unique=True)),
                ("description", models.CharField(max_length=200)),
                ("blocked", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": ("add", "change", "view"),
            },
        ),
        migrations.CreateModel(
            name="Location",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.CharField(max_length=20, unique=True)),
            ],
            options={
                "ordering": ["code"],
            },
        ),
        migrations.CreateModel(
            name="NumberSeries",
            fields=[
                ("name", models.CharField(max_length=20, primary_key=True, serialize=False)),
                ("last", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PeriodEvent",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("period", models.CharField(max_length=30)),
                ("action", models.CharField(max_length=10)),
                ("actor", models.CharField(max_length=200, verbose_name="by")),
                ("at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("reason", models.TextField(blank=True)),
            ],
            options={
                "verbose_name_plural": "period history",
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="ClosedPeriod",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start", models.DateField()),
                ("end", models.DateField(help_text="Inclusive.")),
            ],
            options={
                "ordering": ["-start"],
                "permissions": [("reopen_closedperiod", "Can reopen a closed period")],
                "default_permissions": ("add", "view"),
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("end__gte", models.F("start"))),
                        name="ledger_period_in_order",
                        violation_error_message="A period cannot end before it starts.",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ProductionOrder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.CharField(max_length=40, unique=True)),
                ("finished_quantity", models.DecimalField(decimal_places=4, default=0, editable=False, max_digits=22)),
                ("finished", models.BooleanField(default=False)),
                ("item", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.item")),
                (
                    "location",
                    models.ForeignKey(
                        blank=True,
                        help_text="For reports that name none.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="staging_ledger.location",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StagedInvoice",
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
                (
                    "vendor",
                    models.CharField(help_text="An account, or a name that one vendor alone has.", max_length=200),
                ),
                ("invoice_number", models.CharField(max_length=100)),
                (
                    "invoice_date",
                    models.DateField(null=True, validators=[staging.ledger.models.periods.at_most_a_year_ahead]),
                ),
                (
                    "amount",
                    models.DecimalField(
                        decimal_places=4, help_text="Negative for a credit note.", max_digits=19, null=True
                    ),
                ),
                ("currency", models.CharField(blank=True, max_length=3)),
                ("description", models.TextField(blank=True)),
                (
                    "posting_date",
                    models.DateField(
                        blank=True,
                        help_text="Empty for the invoice date.",
                        null=True,
                        validators=[staging.ledger.models.periods.at_most_a_year_ahead],
                    ),
                ),
                ("duplicate_allowed", models.BooleanField(db_default=False, default=False, editable=False)),
            ],
            options={
                "permissions": [("override_duplicate", "Can let a duplicate invoice number through")],
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_8e9fb7ab99ec_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_8e9fb7ab99ec_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_8e9fb7ab99ec_held",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="StagedItem",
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
                ("description", models.CharField(max_length=200)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_3374502aad6c_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_3374502aad6c_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_3374502aad6c_held",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="item",
            name="source",
            field=models.OneToOneField(
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="item",
                to="staging_ledger.stageditem",
            ),
        ),
        migrations.CreateModel(
            name="StagedOutput",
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
                ("order", models.CharField(max_length=40)),
                (
                    "quantity",
                    models.DecimalField(
                        decimal_places=4, help_text="Negative to correct an earlier report.", max_digits=16, null=True
                    ),
                ),
                ("location", models.CharField(blank=True, help_text="Empty for the order's.", max_length=20)),
                (
                    "posting_date",
                    models.DateField(
                        blank=True,
                        help_text="Empty for the day it was received.",
                        null=True,
                        validators=[staging.ledger.models.periods.at_most_a_year_ahead],
                    ),
                ),
                ("finished", models.BooleanField(default=False, help_text="Closes the order.", null=True)),
            ],
            options={
                "verbose_name": "staged production output",
                "verbose_name_plural": "staged production output",
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_68263ec1daa0_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_68263ec1daa0_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_68263ec1daa0_held",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ItemLedgerEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("quantity", models.DecimalField(decimal_places=4, max_digits=16)),
                ("posting_date", models.DateField()),
                ("item", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.item")),
                (
                    "location",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.location"),
                ),
                (
                    "order",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.productionorder"),
                ),
                (
                    "source",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="entry",
                        to="staging_ledger.stagedoutput",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "item ledger entries",
                "default_permissions": ("view",),
            },
        ),
        migrations.CreateModel(
            name="StagedVendor",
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
                ("account", models.CharField(max_length=60)),
                ("name", models.CharField(max_length=200)),
                ("blocked", models.BooleanField(blank=True, null=True)),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        condition=models.Q(("status", "processed"), _negated=True),
                        fields=["status", "id"],
                        name="staged_dd2fdac03280_open",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("lane_key", ""), _negated=True),
                            ("status__in", ("to_be_processed", "in_processing")),
                        ),
                        fields=["lane_key", "id"],
                        name="staged_dd2fdac03280_lane",
                    ),
                    models.Index(
                        condition=models.Q(models.Q(("lane_key", ""), _negated=True), ("status", "error")),
                        fields=["lane_key", "id"],
                        name="staged_dd2fdac03280_held",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Vendor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.CharField(max_length=60, unique=True)),
                ("name", models.CharField(max_length=200)),
                ("blocked", models.BooleanField(default=False)),
                (
                    "account_key",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.text.Upper(
                            models.Func(
                                models.F("account"),
                                models.Value("[[:space:]\\u00a0\\u2000-\\u200b\\u202f\\u3000]+"),
                                models.Value(""),
                                models.Value("g"),
                                function="regexp_replace",
                                output_field=models.CharField(),
                            )
                        ),
                        output_field=models.TextField(),
                    ),
                ),
                (
                    "name_key",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.text.Upper(
                            models.Func(
                                models.F("name"),
                                models.Value("[[:space:]\\u00a0\\u2000-\\u200b\\u202f\\u3000]+"),
                                models.Value(""),
                                models.Value("g"),
                                function="regexp_replace",
                                output_field=models.CharField(),
                            )
                        ),
                        output_field=models.TextField(),
                    ),
                ),
            ],
            options={
                "permissions": [("unblock_vendor", "Can unblock a vendor")],
                "indexes": [
                    models.Index(fields=["account_key"], name="ledger_vendor_account_key"),
                    models.Index(fields=["name_key"], name="ledger_vendor_name_key"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Stock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("quantity", models.DecimalField(decimal_places=4, default=0, max_digits=22, verbose_name="on hand")),
                (
                    "item",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.item"
                    ),
                ),
                (
                    "location",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.location"),
                ),
            ],
            options={
                "verbose_name_plural": "stock on hand",
                "default_permissions": ("view",),
                "constraints": [models.UniqueConstraint(fields=("item", "location"), name="ledger_stock_once")],
            },
        ),
        migrations.CreateModel(
            name="VendorTransaction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("invoice_number", models.CharField(max_length=100)),
                ("invoice_date", models.DateField()),
                ("posting_date", models.DateField()),
                ("amount", models.DecimalField(decimal_places=4, max_digits=19)),
                ("currency", models.CharField(max_length=3)),
                ("description", models.TextField(blank=True, db_default="")),
                ("reversed_by", models.CharField(blank=True, db_default="", max_length=200)),
                ("holds_number", models.BooleanField(db_default=True)),
                (
                    "number_key",
                    models.GeneratedField(
                        db_persist=True,
                        expression=django.db.models.functions.text.Upper(
                            models.Func(
                                models.F("invoice_number"),
                                models.Value(
                                    "[[:space:]\\u00a0\\u2000-\\u200b\\u202f\\u3000!-/:-@\\[-`{-~\\u00ad\\u00b7\\u2010-\\u2027\\u2212]+"
                                ),
                                models.Value(""),
                                models.Value("g"),
                                function="regexp_replace",
                                output_field=models.CharField(),
                            )
                        ),
                        output_field=models.TextField(),
                    ),
                ),
                (
                    "side",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Case(
                            models.When(amount__lt=0, holds_number=True, then=-1),
                            models.When(holds_number=True, then=1),
                        ),
                        output_field=models.SmallIntegerField(null=True),
                    ),
                ),
                (
                    "reverses",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversals",
                        to="staging_ledger.vendortransaction",
                    ),
                ),
                (
                    "source",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="transaction",
                        to="staging_ledger.stagedinvoice",
                    ),
                ),
                (
                    "vendor",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="staging_ledger.vendor"
                    ),
                ),
            ],
            options={
                "permissions": [("reverse_vendortransaction", "Can reverse a posting")],
                "default_permissions": ("view",),
                "constraints": [
                    models.UniqueConstraint(fields=("vendor", "number_key", "side"), name="ledger_number_once"),
                    models.UniqueConstraint(
                        condition=models.Q(("reverses__isnull", False)),
                        fields=("reverses",),
                        name="ledger_reversed_once",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(("currency", ""), _negated=True), name="ledger_has_currency"
                    ),
                ],
            },
        ),
    ]
