"""`any_db` runs a test on each of the three databases."""

import pytest

from odbc.databases import MariaDb, Mariadb, Postgresql, Sqlite


@pytest.fixture(scope="session")
def mariadb_server():
    with MariaDb() as server:
        yield server


@pytest.fixture
def mariadb(mariadb_server):
    return Mariadb(mariadb_server)


@pytest.fixture
def postgresql(db):
    return Postgresql(db)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path)


@pytest.fixture(params=["postgresql", "mariadb", "sqlite"])
def any_db(request):
    return request.getfixturevalue(request.param)
