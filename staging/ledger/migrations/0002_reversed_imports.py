from django.db import migrations

# An import was reversed if it has posted something, all of that is reversed, and nothing of it can still be posted.
MARK = """
UPDATE staging_import SET reversed = true WHERE kind = 'vendor-invoices' AND id IN (
    SELECT r.source_import_id FROM staging_ledger_stagedinvoice r
    LEFT JOIN staging_ledger_vendortransaction t ON t.source_id = r.id
    LEFT JOIN staging_ledger_vendortransaction opposite ON opposite.reverses_id = t.id
    GROUP BY 1 HAVING count(opposite.id) > 0 AND bool_and(opposite.id IS NOT NULL OR r.status = 'discarded')
)
"""


class Migration(migrations.Migration):
    dependencies = [("staging", "0003_actions_and_rights"), ("staging_ledger", "0001_initial")]
    operations = [migrations.RunSQL(MARK, migrations.RunSQL.noop)]
