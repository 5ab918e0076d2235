import pytest
from django.contrib.auth.models import Group, User
from django.test import Client


@pytest.fixture
def member(db):
    """A staff user in one of the roles. The password is the role's name."""

    def make(role):
        user = User.objects.create_user(role.lower().replace(" ", "-"), password=role, is_staff=True)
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
