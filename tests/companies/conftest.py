from functools import cache, partial

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from staging.testing import post_rows
from tests.builders import invoice, staged
from tests.web.tabs import Tab


@pytest.fixture
def scoped(settings, db):
    settings.BATCHJOBS = settings.BATCHJOBS | {"SCOPES": "tests.companies.access.companies_of"}


@pytest.fixture
def four_eyes(settings, db):
    settings.STAGING = settings.STAGING | {"APPROVAL": ["bills", "claims", "vendor-invoices"]}


@pytest.fixture
def person(db):
    """`person("ann", "Finance", "A")`. With no company, they are in the head office."""

    @cache
    def make(name, role, *companies):
        user = User.objects.create_user(name, f"{name}@example.com", is_staff=True, is_superuser=role == "Superuser")
        places = [f"Company {company}" for company in companies] or ["Head office"]
        roles = [] if user.is_superuser else [role]
        user.groups.set(Group.objects.get_or_create(name=group)[0] for group in [*roles, *places])
        return user

    return make


@pytest.fixture
def browser():
    @cache
    def of(user):
        client = Client()
        client.force_login(user)
        return partial(Tab.open, client)

    return of


@pytest.fixture
def bills(file):
    return partial(file, header="company,supplier,amount")


@pytest.fixture
def clerk(person):
    return person("clerk", "Finance")


@pytest.fixture
def manager(person):
    return person("manager", "Finance manager")


@pytest.fixture
def failed():
    [row] = staged(invoice(vendor="V9"))
    post_rows("vendor-invoices")
    return row
