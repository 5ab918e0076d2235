"""The processes of a batch server. This is the only code that imports django_q."""
