import pytest
from plugin_server import start_server


@pytest.fixture(scope="session")
def postgres():
    with start_server() as server:
        yield server
