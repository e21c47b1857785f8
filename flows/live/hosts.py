"""The names under which the server answers."""

import socket
from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit


class OwnHosts:
    """The values of a Host header that mean this server, at any port, so that a tunnel may change it.

    A page can point its own domain at this machine (DNS rebinding), but cannot pass for a numeric address.
    """

    def __init__(self, names: Iterable[str], is_loopback: bool) -> None:
        self._is_loopback = is_loopback
        machine = [] if is_loopback else [socket.gethostname(), f"{socket.gethostname()}.local"]
        self._names = {name.lower() for name in ("localhost", *machine, *names)}

    def __contains__(self, header: object) -> bool:
        try:
            name = urlsplit(f"//{header.decode()}").hostname if isinstance(header, bytes) else None
            return name in self._names or ip_address(name or "").is_loopback or not self._is_loopback
        except ValueError:
            return False
