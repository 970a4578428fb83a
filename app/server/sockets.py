"""The server's listening socket, URL and termination signals."""

import errno
import signal
import socket
import sys

from spooflens.app.server.access import AccessPolicy
from spooflens.core.utils.errors import Parameter, SpooflensError


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket, or raise `SpooflensError` if the address cannot be bound."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SpooflensError(
                f"port {port} is in use; stop what uses it, or choose another", Parameter("port")
            ) from None
        raise SpooflensError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets it creates
    return listener


def build_server_url(listener: socket.socket, access: AccessPolicy) -> str:
    """Return the URL to print at startup. It includes the token if the policy requires one."""
    address, port = listener.getsockname()[:2]
    host = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}" + ("" if access.login or access.allow_local_users else f"/?token={access.token}")


def exit_on_signals() -> None:
    """Raise `SystemExit` on termination signals, so that context managers run their cleanup."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if (signal_number := getattr(signal, name, None)) and signal.getsignal(
            signal_number
        ) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, lambda *_: sys.exit())
