"""One POST for one call: no retry, no redirect, and a limit on time and on size."""

import errno
import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from evenhand import Redactor, ServerAway, TransientError
from evenhand_targets.remote.addresses import is_loopback, names_credential
from evenhand_targets.text import well_formed

NO_RETRY = math.inf
"""As a `retry_after`, leaves the episode undecided at once."""
CONNECT_SECONDS = 10
REST_SECONDS = 5
"""How long a replica that failed is passed over, while another is well."""

_USUAL_HEADERS = {"content-type": "application/json", "user-agent": "evenhand"}
_OWN_FAULTS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: Mapping[str, str]
    text: str
    """The body, which may echo a key. Show it only through `words` or `quote`."""
    document: Any
    """The body as JSON, with keys hidden, or None if it is not JSON."""
    redactor: Redactor

    def words(self, message: str = "") -> str:
        """The status and the start of a message, or of the body, without keys."""
        said = " ".join(self.redactor(message or self.text)[:400].split())
        return f"{self.status}: {said or '(nothing)'}"

    def quote(self, message: str = "") -> str:
        return f"{self.url} answered {self.words(message)}"


@dataclass
class _Replica:
    url: str
    proxy: str | None
    in_flight: int = 0
    used_at: float = 0.0
    rests_until: float = 0.0
    refused: bool = False


class Connection:
    def __init__(
        self,
        urls: Sequence[str],
        *,
        headers: Mapping[str, str],
        query: Mapping[str, str],
        keys: Sequence[str],
        timeout: float,
        max_bytes: int,
    ) -> None:
        import aiohttp

        self._replicas = [_Replica(url, _proxy_for(url)) for url in urls]
        self._query, self._max_bytes = urlencode(query), max_bytes
        self._keys, self._header_values = set(keys), set[str]()
        self._hide(headers)
        self._own_headers = set(headers)
        self._unreachable, self._silent = (
            aiohttp.ClientConnectorError,
            aiohttp.ConnectionTimeoutError,
        )
        self._failures = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
        self._session = aiohttp.ClientSession(
            headers=_USUAL_HEADERS | dict(headers),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            # A session cookie would let one episode's conversation reach another's.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    def _hide(self, headers: Mapping[str, str]) -> None:
        self._keys |= {value for name, value in headers.items() if names_credential(name)}
        self._header_values |= set(headers.values())
        # Replies are what is measured, so less is hidden in them than in error messages.
        self._hide_in_errors = Redactor(self._keys | self._header_values)
        self.hide_in_replies = Redactor(self._keys, shortest=8)

    async def post(
        self,
        path: str,
        body: object,
        headers: Mapping[str, str] | None = None,
        plain: Mapping[str, str] | None = None,
    ) -> Response:
        """Send JSON to the least busy replica that is well.

        `headers` are for this request, and so are the `plain` ones, which are not hidden.
        """
        headers = headers or {}
        if not self._header_values.issuperset(headers.values()):
            self._hide(headers)
        return await self._send(path, encode(body), {**headers, **(plain or {})})

    async def send(self, path: str, data: bytes | None, usual: Mapping[str, str]) -> Response:
        """As `post`, with headers that are no secret and yield to the user's. No data is a GET.

        A path that begins with `/..` starts beside the last part of the server's URL.
        """
        headers = {name: value for name, value in usual.items() if name not in self._own_headers}
        return await self._send(path, data, headers)

    async def _send(self, path: str, data: bytes | None, headers: Mapping[str, str]) -> Response:
        now = time.monotonic()
        replica = min(self._replicas, key=lambda r: (r.rests_until > now, r.in_flight, r.used_at))
        replica.used_at, replica.refused = now, False
        replica.in_flight += 1
        try:
            response = await self._exchange(replica, path, data, headers)
        finally:
            replica.in_flight -= 1
        if not isinstance(response, Response) or response.status == 429 or response.status >= 500:
            replica.rests_until = time.monotonic() + REST_SECONDS
        if not isinstance(response, Response):
            raise response
        return response

    async def _exchange(
        self, replica: _Replica, path: str, data: bytes | None, headers: Mapping[str, str]
    ) -> Response | TransientError:
        """A failure is returned, not raised from the library's exception, which may hold a key."""
        base, _, query = replica.url.partition("?")
        url = base.rstrip("/") + path if path else base
        query = "&".join(filter(None, (query, self._query)))
        try:
            async with self._session.request(
                "GET" if data is None else "POST",
                f"{url}?{query}" if query else url,
                data=data,
                headers=headers,
                proxy=replica.proxy,
                allow_redirects=False,
            ) as response:
                body = bytearray()
                while chunk := await response.content.readany():
                    body += chunk
                    if len(body) > self._max_bytes:
                        limit = f"max_reply_bytes ({self._max_bytes:,})"
                        raise TransientError(f"{url} sent more than {limit}", NO_RETRY)
        except self._silent:
            return ServerAway(f"{url} did not take the connection in time")
        except TimeoutError:
            return TransientError(f"{url} did not answer in time")
        except self._failures as error:
            words = f"{url} failed: {self._hide_in_errors(str(error) or repr(error)):.300}"
            if not isinstance(error, self._unreachable) or error.errno in _OWN_FAULTS:
                return TransientError(words)
            replica.refused = True
            return ServerAway(words, refused=all(other.refused for other in self._replicas))
        text = _decoded(body, response.charset)
        try:
            parsed = json.loads(text, strict=False, object_pairs_hook=_with_repeated_names)
            document = self.hide_in_replies(parsed)
        except (ValueError, RecursionError):
            document = None
        return Response(
            url, response.status, response.headers, text, document, self._hide_in_errors
        )


def encode(body: object) -> bytes:
    return well_formed(json.dumps(body, ensure_ascii=False)).encode()


def _decoded(body: bytearray, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8", "replace").lstrip("\ufeff")
    except (LookupError, ValueError):
        return _decoded(body, None)


def _with_repeated_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The last value stands, as usual, but the earlier ones are not lost."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields["repeated_fields"] = [{n: value} for n, value in pairs if value != fields[n]]
    return fields


def _proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if is_loopback(url) or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)
