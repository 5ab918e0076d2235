from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0013_audit_trail"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="import",
            options={
                "default_permissions": ("add", "change", "view"),
                "permissions": [
                    ("view_audittrail", "Can see and export the audit trail"),
                    ("erase_personal_data", "Can erase personal data"),
                ],
            },
        ),
    ]
