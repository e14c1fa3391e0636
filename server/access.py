"""Who may call: the API key, and a guard against web pages that a user's browser happens to show."""

import base64
import hashlib
import hmac
import ipaddress

from .replies import Refusal
from .settings import API_KEY_VARIABLE, Settings, api_key

_OPEN_PATHS = ("/v2/health/live", "/v2/health/ready")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_exposure(address: str, settings: Settings) -> None:
    """Raises ValueError if listening on `address` would open the server to others by accident."""
    if not (is_loopback(address) or api_key() or settings.no_auth):
        raise ValueError(
            f"{settings.host!r} can be reached from other machines: set {API_KEY_VARIABLE} to a secret, "
            "or pass --no-auth to let anyone call the server"
        )


def _digest(key: bytes) -> bytes:
    """Digests are compared in place of keys, so that the time taken does not even tell the key's length."""
    return hashlib.sha256(key).digest()


def _offered_key(authorization: bytes) -> bytes:
    """A bearer token, or the password of basic authentication, which is what a browser can send."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(value).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip() if scheme.lower() == b"bearer" else b""


class Guard:
    """Judges a request by its head."""

    def __init__(self, settings: Settings, key: str | None) -> None:
        self._digest = None if key is None else _digest(key.encode())
        self._local_only = key is None and not settings.no_auth

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        if b"origin" in headers and not self._is_own_page(headers[b"origin"], headers.get(b"host", b"")):
            raise Refusal(403, "pages from other origins may not call this server")
        if self._digest is None or path in _OPEN_PATHS:
            return
        if not hmac.compare_digest(_digest(_offered_key(headers.get(b"authorization", b""))), self._digest):
            raise Refusal(401, "the API key is missing or wrong: send the header `Authorization: Bearer KEY`")

    def _is_own_page(self, origin: bytes, host: bytes) -> bool:
        """Without a key the host must be a loopback name too, as any site can point its own name at loopback."""
        name = (host if host.endswith(b"]") else host.rsplit(b":", 1)[0]).strip(b"[]").decode("latin-1")
        return origin.partition(b"://")[2] == host and (is_loopback(name) or not self._local_only)
