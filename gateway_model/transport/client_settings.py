"""What one call takes to the server: credentials, clients and time limits."""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

import httpx
import httpx2
from pydantic import SecretStr

from gateway_providers.address import Address
from gateway_providers.failures import Failure

HttpClient = httpx.Client | httpx2.Client
AsyncHttpClient = httpx.AsyncClient | httpx2.AsyncClient
KeySource = Callable[[], str | SecretStr | Awaitable[str | SecretStr]]

REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-litellm-call-id", "x-correlation-id")

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_PUBLIC_HEADERS = frozenset(
    ("accept", "accept-encoding", "connection", "content-length", "content-type", "host")
).union(("user-agent", *REQUEST_ID_HEADERS))


@dataclass(slots=True, repr=False)
class ClientSettings:
    """The transport settings of one call, and the secrets that it has sent so far."""

    api_key: SecretStr | KeySource | None = None
    headers: Mapping[str, str | SecretStr] = field(default_factory=dict)
    client: HttpClient | None = None
    async_client: AsyncHttpClient | None = None
    ca_bundle: str | None = None
    timeout: float = 600.0
    first_token_timeout: float = 600.0
    on_exchange: Callable[..., None] | None = None
    """Is given each `Incoming` once it is closed. It may block."""
    _sent: set[str] = field(default_factory=set)

    def credentials(self, address: Address, key: str | SecretStr | None) -> dict[str, str]:
        """Return the user's headers with the authorisation, which a header of theirs overrides."""
        if not address.named:
            return {}
        headers = {}
        if address.query:
            self._sent.update(value for _, value in parse_qsl(address.query))
        if address.credentials:
            token = base64.b64encode(":".join(address.credentials).encode()).decode()
            self._sent.update((token, address.credentials[1] or address.credentials[0]))
            headers["authorization"] = f"Basic {token}"
        if key and (token := _header_value("api_key", key)):
            self._sent.add(token)
            headers["authorization"] = f"Bearer {token}"
        for name, value in self.headers.items():
            headers[header_name(name)] = _header_value(f"the header {name}", value)
        self.note_sent(headers)
        return headers

    def note_sent(self, headers: Mapping[str, str]) -> None:
        """Count these headers' values as secrets. A user's client may add some as it sends."""
        self._sent.update(value for name, value in headers.items() if name not in _PUBLIC_HEADERS)

    def secrets(self) -> set[str]:
        """Return every value that an error must not repeat."""
        for client in filter(None, (self.client, self.async_client)):
            self.note_sent(client.headers)
        # A server may echo a token without the word in front of it.
        return {form for value in self._sent for form in (value, value.rpartition(" ")[2])}


def header_name(name: str) -> str:
    """Return a header's name in lower case, or raise `ValueError` if it cannot be one."""
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("A header's name may hold only letters, digits and marks such as '-'.")
    return name.lower()


def _header_value(label: str, value: str | SecretStr) -> str:
    """Return a value that stays one header, without the line end that a key file leaves."""
    text = (value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip()
    if not (text.isascii() and text.isprintable()):
        cause = f"{label} holds a line break or another character that a header cannot carry"
        raise Failure("invalid_request", cause, advice="Percent-encode all but printable ASCII.")
    return text
