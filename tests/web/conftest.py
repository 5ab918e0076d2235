from functools import cache, partial

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from tests.web.tabs import Tab


@pytest.fixture
def member(db):
    """A staff user in one of the roles. The password is the role's name."""

    @cache
    def make(role):
        name = role.lower().replace(" ", "-")
        user = User.objects.create_user(name, password=role, is_staff=True, is_superuser=role == "Superuser")
        user.groups.set(Group.objects.filter(name=role))
        return user

    return make


@pytest.fixture
def as_role(member):
    def sign_in(role):
        client = Client()
        client.force_login(member(role))
        return client

    return sign_in


@pytest.fixture
def browse(servers, member):
    from tests.web.browsers import browser_for

    return browser_for(servers, member)


@pytest.fixture
def tab_of(as_role):
    """`tab_of(role)(url)` opens a tab in that role's browser."""
    return cache(lambda role: partial(Tab.open, as_role(role)))
