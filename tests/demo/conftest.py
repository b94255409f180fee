import pytest
from gradio_client import Client

from hf_grounding.demo import running
from hf_grounding.demo.backend import ASK, FIND
from hf_grounding.pipelines import load_pipeline


@pytest.fixture(scope="module")
def url(tiny_qmvg, tiny_davi):
    with running({FIND: tiny_qmvg, ASK: tiny_davi}) as url:
        yield url


@pytest.fixture
def connect(tmp_path):
    """Makes API clients, and closes them afterwards."""
    clients = []

    def connect(url):
        clients.append(
            Client(url, verbose=False, analytics_enabled=False, token=False, download_files=tmp_path / "got")
        )
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, url):
    return connect(url)


@pytest.fixture(scope="session")
def finder(tiny_qmvg):
    return load_pipeline(tiny_qmvg)


@pytest.fixture(scope="session")
def asker(tiny_davi):
    return load_pipeline(tiny_davi)
