from typing import Any

from django.conf import settings
from django.db import migrations


def move_permissions(apps: Any, schema_editor: Any) -> None:
    """Whoever had a permission on staging's proxy of Client gets the same on Client itself. Its history moves too."""
    content_types = apps.get_model("contenttypes", "ContentType").objects.using(schema_editor.connection.alias)
    permissions = apps.get_model("auth", "Permission").objects.using(schema_editor.connection.alias)
    if not (proxy := content_types.filter(app_label="staging", model="client").first()):
        return
    client, _ = content_types.get_or_create(app_label="batchjobs", model="client")
    for old in permissions.filter(content_type=proxy):
        new, _ = permissions.get_or_create(content_type=client, codename=old.codename, defaults={"name": old.name})
        # The groups, the users of whichever model the host has, and anything else that holds permissions.
        for relation in old._meta.related_objects:
            if relation.many_to_many:
                getattr(new, relation.get_accessor_name()).add(*getattr(old, relation.get_accessor_name()).all())
        old.delete()
    apps.get_model("admin", "LogEntry").objects.filter(content_type=proxy).update(content_type=client)
    content_types.filter(pk=proxy.pk).delete()


class Migration(migrations.Migration):
    dependencies = [
        ("staging", "0010_one_error_for_a_record"),
        ("contenttypes", "0002_remove_content_type_name"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("admin", "0003_logentry_add_action_flag_choices"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    # That migration copies what Django's log says of clients, and so must find it under its new content type.
    run_before = [("batchjobs", "0013_audit_trail")]

    operations = [
        migrations.DeleteModel(name="Client"),
        migrations.RunPython(move_permissions, migrations.RunPython.noop),
    ]
