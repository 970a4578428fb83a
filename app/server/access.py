"""The server's access policy: authentication, allowed host names and import directories."""

import base64
import ipaddress
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from spooflens.core.utils.errors import Parameter, UsageError

MIN_PASSWORD_LENGTH = 8


@dataclass(frozen=True)
class AccessPolicy:
    """Which requests the server accepts, and which directories they may import from."""

    allowed_hosts: frozenset[str]
    """The accepted values of the Host header, in addition to loopback."""
    allow_any_ip: bool
    """Also accept any IP address as the Host. DNS rebinding needs a host name, so it cannot exploit this."""
    login: str | None
    import_directories: tuple[Path, ...] | None
    """None allows any directory."""
    allow_local_users: bool = False
    """Without a login, accept every OS user of this machine. For a server that neither reads nor stores files."""
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    """Without a login, this authenticates a client that is not known to run as the server's OS user."""

    def is_allowed_host(self, header: str) -> bool:
        """Return whether `header`, the value of a Host header, names this server."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        return (
            is_loopback(name)
            or name in self.allowed_hosts
            or (self.allow_any_ip and _parse_ip_address(name) is not None)
        )

    def is_valid_login(self, authorization: str) -> bool:
        """Return whether an Authorization header holds the Basic credentials of `login`, in constant time."""
        expected = b"Basic " + base64.b64encode((self.login or "").encode())
        return self.login is not None and secrets.compare_digest(authorization.encode(), expected)

    def has_valid_token(self, *candidates: str) -> bool:
        """Return whether any of `candidates` equals `token`."""
        return any(secrets.compare_digest(token.encode(), self.token.encode()) for token in candidates)


def is_same_user_connection(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """Return whether a process of the server's OS user owns the client socket. Inaccessible processes are skipped."""
    username, endpoints = psutil.Process().username(), (tuple(client), tuple(server))
    for pid in reversed(psutil.pids()):  # the client is usually a recent process
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.username() == username and endpoints in [
                (connection.laddr, connection.raddr) for connection in process.net_connections("tcp")
            ]:
                return True
    return False


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback IP address or `localhost`. No DNS lookup is made."""
    address = _parse_ip_address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def build_access_policy(
    host: str, login: str | None = None, import_directories: Sequence[Path] = (), extra_hosts: Sequence[str] = ()
) -> AccessPolicy:
    """Build the policy from the options of `serve`.

    Args:
        host: The address to listen on.
        login: `NAME:PASSWORD` for HTTP Basic authentication.
        import_directories: The directories that clients may import from.
        extra_hosts: Further accepted host names. They imply a proxy, and so remote clients even on loopback.

    Raises:
        UsageError: Remote clients are possible and `login` is missing, or the password is too short.
    """
    exposed = not is_loopback(host)
    remote = exposed or bool(extra_hosts)
    if remote and not login:
        raise UsageError(
            "other machines could reach this server; give a login as NAME:PASSWORD",
            Parameter("login"),
            " or set SPOOFLENS_LOGIN",
        )
    if login is not None and len(login.partition(":")[2]) < MIN_PASSWORD_LENGTH:
        raise UsageError(f"a login is NAME:PASSWORD, with a password of at least {MIN_PASSWORD_LENGTH} characters")
    local_hosts = [host, socket.gethostname(), f"{socket.gethostname()}.local"] if exposed else []
    directories = tuple(directory.expanduser().resolve() for directory in import_directories)
    names = frozenset(name.lower() for name in (*local_hosts, *extra_hosts) if name)
    return AccessPolicy(names, exposed, login, directories if remote or directories else None)
