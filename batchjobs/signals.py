from django.dispatch import Signal

# Sent once for each alert, by a batch server, with `alert`.
alert_raised = Signal()
