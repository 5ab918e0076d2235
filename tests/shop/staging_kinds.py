import os
import sys
import time
from contextlib import suppress

import psycopg
from django.db import IntegrityError, transaction

from staging.api import Kind, RowError, register
from tests.shop.models import Account, Mark, Payment, StagedPayment, StagedReading

committed_payees = []


class Terse(RowError):
    code = "TERSE"

    def __init__(self):
        pass


@register
class Payments(Kind):
    """The payee says how the row misbehaves."""

    name = "payments"
    model = StagedPayment
    rows = fields = columns = table = totals = label = "A programmer's own names, which the framework must not heed"

    def post(self, row):
        Payment.objects.create(row=row, amount=row.amount, account_id=-1 if row.payee == "dangling" else None)
        transaction.on_commit(lambda: committed_payees.append(row.payee))
        match row.payee:
            case "unknown":
                raise RowError("PAYEE_UNKNOWN", "Payee unknown not found")
            case "twice wrong":
                raise ExceptionGroup("", [RowError("FIRST", "One reason"), RowError("SECOND", "Another")])
            case "bug":
                raise KeyError("oops\0")
            case "exit":
                sys.exit(1)
            case "swallow":
                with suppress(IntegrityError):
                    Account.objects.bulk_create([Account(name="same"), Account(name="same")])
            case "returned":
                return RowError("RETURNED", "Not raised")
            case "terse":
                raise Terse
            case "meddle":
                row.status = "processed"
                row.save()
            case "elsewhere":
                try:
                    raise psycopg.OperationalError("Another database is down")
                except psycopg.OperationalError:
                    raise RowError("UNREACHABLE", "The bank cannot be asked") from None
            case "hook":
                transaction.on_commit(lambda: 1 / 0)
            case "killer":
                os._exit(1)
            case "slow":
                time.sleep(0.02)
        return None


@register
class Readings(Kind):
    """Posted one at a time, in a lane for each meter."""

    name = "readings"
    model = StagedReading
    errors_hold_lane = True

    def lane(self, row):
        return row.meter

    def post(self, row):
        if row.value < 0:
            raise RowError("NEGATIVE", "A reading cannot be negative")
        Mark.objects.create(text=f"{row.meter}={row.value}")
