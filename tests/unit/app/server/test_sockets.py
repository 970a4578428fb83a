"""The listening socket."""

import socket

import pytest

from spooflens.app.server.sockets import create_listener
from spooflens.core.utils.errors import SpooflensError


def test_create_listener_reports_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SpooflensError, match=r"port \d+ is in use"):
        create_listener(*taken.getsockname())
