from tests.companies import ACCESS

exec(ACCESS)
