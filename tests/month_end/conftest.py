import pytest
from django.contrib.auth.models import Group, User

from batchjobs.tasks.named import named_jobs
from tests.web.conftest import as_role, member, tab_of  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def code():
    """The named jobs, which each test defines for itself."""
    earlier = dict(named_jobs)
    named_jobs.clear()
    yield named_jobs
    named_jobs.clear()
    named_jobs.update(earlier)


@pytest.fixture
def signers(db):
    """Two members of a group that has no permissions."""
    group = Group.objects.create(name="Signers")
    users = [User.objects.create_user(name, f"{name}@example.com", is_staff=True) for name in ("ann", "bob")]
    group.user_set.set(users)
    yield users
    group.delete()  # a flush keeps the groups
