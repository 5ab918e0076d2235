from django.contrib import admin

from staging.api import each_action
from tests.each.batch_tasks import InvoiceOrders
from tests.each.models import Order


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    actions = [each_action(InvoiceOrders)]
