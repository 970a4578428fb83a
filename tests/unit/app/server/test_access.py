"""Access rules. Those for non-loopback addresses are tested without binding to such an address."""

import socket
from itertools import chain, repeat
from unittest.mock import Mock

import psutil
import pytest

from spooflens.app.server.access import build_access_policy, is_same_user_connection
from spooflens.core.utils.errors import UsageError

LOGIN = "ann:pässword:1"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "camera.example", "localhost.example"])
def test_non_loopback_host_requires_login_and_import_directories(host, tmp_path):
    with pytest.raises(UsageError, match="`login`"):
        build_access_policy(host)
    assert build_access_policy(host, LOGIN).import_directories == ()
    assert build_access_policy(host, LOGIN, [tmp_path / "a" / ".."]).import_directories == (tmp_path,)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "LocalHost"])
def test_loopback_requires_login_only_behind_proxy(host):
    assert build_access_policy(host).import_directories is None
    with pytest.raises(UsageError, match="`login`"):
        build_access_policy(host, extra_hosts=["faces.example"])


def test_is_allowed_host_accepts_only_configured_hosts():
    local, shared = (
        build_access_policy("127.0.0.1"),
        build_access_policy("0.0.0.0", LOGIN, extra_hosts=["Faces.example"]),
    )
    hosts = ["localhost:1", "[::1]:1", "192.0.2.1:1", "faces.example", "other.example", "127.0.0.1.example", "", "["]
    assert [host for host in hosts if local.is_allowed_host(host)] == hosts[:2]
    assert [host for host in hosts if shared.is_allowed_host(host)] == hosts[:4]


def test_other_user_connection_is_not_trusted(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as connection,
    ):
        monkeypatch.setattr(psutil.Process, "username", Mock(side_effect=chain(["ann"], repeat("bob"))))
        assert not is_same_user_connection(connection.getsockname(), listener.getsockname())
