from tests.web.conftest import as_role, member, tab_of  # noqa: F401 (fixtures)
