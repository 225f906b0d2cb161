import pytest

from tests.servers import Dialogx


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    with Dialogx(tmp_path_factory.mktemp("server") / "chats.db", tiny / "llama") as running:
        yield running.ready()
