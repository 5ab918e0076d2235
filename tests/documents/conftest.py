from functools import partial

import pytest

from staging.api import import_file
from staging.ledger.models import Account
from tests.web.conftest import as_role, member, tab_of  # noqa: F401
from tests.webshop.models import Product

HEADER = "journal,voucher,posting_date,account,debit,credit,currency"


@pytest.fixture(autouse=True)
def chart(db):
    Account.objects.bulk_create([Account(number="1000"), Account(number="4000"), Account(number="9", blocked=True)])
    Product.objects.bulk_create([Product(code="BOX"), Product(code="TAPE")])


@pytest.fixture
def journal(file):
    """Imports the lines."""

    def stage(*lines, header=HEADER, **options):
        return import_file("journals", file(*lines, header=header), **{"currency": "EUR"} | options)

    return stage


@pytest.fixture
def orders(file):
    write = partial(file, header="reference,customer,item,quantity,amount")
    return lambda *lines, **options: import_file("orders", write(*lines), **options)
