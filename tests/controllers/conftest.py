import pytest

from nest_fast import reference
from tests.controllers.chat_server import KEY, ChatServer


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running


@pytest.fixture
def chat(server):
    """Makes a controller of `server`, with no retries unless they are asked for."""
    usual = {"base_url": server.url, "model": "m", "api_key": KEY, "retries": 0}
    return lambda **options: reference.ChatController(**usual | options)
