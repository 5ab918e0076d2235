import django.db.models.expressions
import django.db.models.functions.comparison
import django.db.models.functions.text
from django.db import migrations, models

# Lookalikes that are posted already stay posted. The first of each holds the number against further ones.
YIELD = """
UPDATE staging_ledger_vendortransaction SET holds_lookalikes = false WHERE id = ANY(ARRAY(
    SELECT id FROM (
        SELECT id, row_number() OVER (PARTITION BY vendor_id, amount, currency,
            normalize(left(number_key, length(number_key) - length(digits)) || ltrim(digits, '0')) ORDER BY id) AS place
        FROM staging_ledger_vendortransaction, ltrim(number_key, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ') digits WHERE holds_number
    ) ranked WHERE place > 1));
SET CONSTRAINTS ALL IMMEDIATE
"""


class Migration(migrations.Migration):
    dependencies = [
        ("staging_ledger", "0002_reversed_imports"),
    ]

    operations = [
        migrations.AddField(
            model_name="vendortransaction",
            name="holds_lookalikes",
            field=models.BooleanField(db_default=True),
        ),
        migrations.AlterField(
            model_name="stagedinvoice",
            name="invoice_number",
            field=models.CharField(
                help_text="Invoices need a number: it is what stops one from being posted twice.", max_length=100
            ),
        ),
        migrations.RemoveIndex("vendor", "ledger_vendor_account_key"),
        migrations.RemoveField("vendor", "account_key"),
        migrations.AddField(
            model_name="vendor",
            name="account_key",
            field=models.GeneratedField(
                db_persist=True,
                expression=django.db.models.functions.text.Upper(
                    models.Func(
                        models.Func(models.F("account"), function="normalize", output_field=models.CharField()),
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
        migrations.AddIndex("vendor", models.Index(fields=["account_key"], name="ledger_vendor_account_key")),
        migrations.RemoveIndex("vendor", "ledger_vendor_name_key"),
        migrations.RemoveField("vendor", "name_key"),
        migrations.AddField(
            model_name="vendor",
            name="name_key",
            field=models.GeneratedField(
                db_persist=True,
                expression=django.db.models.functions.text.Upper(
                    models.Func(
                        models.Func(models.F("name"), function="normalize", output_field=models.CharField()),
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
        migrations.AddIndex("vendor", models.Index(fields=["name_key"], name="ledger_vendor_name_key")),
        migrations.RunSQL(YIELD, migrations.RunSQL.noop),
        migrations.AddIndex(
            model_name="vendortransaction",
            index=models.Index(
                condition=models.Q(("holds_lookalikes", False)), fields=["vendor"], name="ledger_lookalikes"
            ),
        ),
        migrations.AddConstraint(
            model_name="vendortransaction",
            constraint=models.UniqueConstraint(
                models.F("vendor"),
                django.db.models.functions.comparison.Collate(
                    models.Func(
                        django.db.models.functions.text.Concat(
                            django.db.models.functions.text.Left(
                                "number_key",
                                django.db.models.expressions.CombinedExpression(
                                    django.db.models.functions.text.Length("number_key"),
                                    "-",
                                    django.db.models.functions.text.Length(
                                        models.Func(
                                            models.F("number_key"),
                                            models.Value("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
                                            function="ltrim",
                                            output_field=models.CharField(),
                                        )
                                    ),
                                ),
                            ),
                            models.Func(
                                models.Func(
                                    models.F("number_key"),
                                    models.Value("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
                                    function="ltrim",
                                    output_field=models.CharField(),
                                ),
                                models.Value("0"),
                                function="ltrim",
                                output_field=models.CharField(),
                            ),
                        ),
                        function="normalize",
                        output_field=models.CharField(),
                    ),
                    "C",
                ),
                models.F("amount"),
                models.F("currency"),
                condition=models.Q(("holds_lookalikes", True), ("holds_number", True)),
                name="ledger_lookalike_once",
            ),
        ),
    ]
