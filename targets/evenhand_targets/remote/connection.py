"""One request for one call: no retry, no redirect, and a limit on time and on size."""

import errno
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from evenhand import Redactor, ServerAway, TransientError, keep_secret, without_secrets
from evenhand_targets.remote.addresses import is_loopback, names_credential
from evenhand_targets.text import well_formed

NO_RETRY = math.inf
"""As a `retry_after`, leaves the episode undecided at once."""
CONNECT_SECONDS = 10
REST_SECONDS = 5
"""How long a replica that failed is passed over, while another is well."""

USUAL_HEADERS = {"content-type": "application/json", "user-agent": "evenhand"}
_STREAM = re.compile(r"text/event-stream|application/(x-)?(ndjson|jsonl|json-?lines|stream\+json)")
_OWN_FAULTS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)


@dataclass(frozen=True)
class Response:
    url: str
    status: int
    headers: Mapping[str, str]
    text: str
    """The body, which may echo a key. Show it only through `words` or `quote`."""
    document: Any
    """The body as JSON, or None if it is not JSON."""
    redactor: Redactor
    seconds: float
    """How long it took."""

    @property
    def is_stream(self) -> bool:
        return bool(_STREAM.match(self.headers.get("content-type", "").lower()))

    @property
    def quotable(self) -> str:
        """The body. A stream's texts are left out, since a key may be split between them."""
        if not self.is_stream:
            return self.text
        fields = dict.fromkeys(re.findall(r'"([a-z_]{1,30})" ?:', self.text[:4000]))
        return "a stream" + (f" with the fields {', '.join(fields)}" if fields else "")

    def words(self, message: str = "") -> str:
        """The status and the start of a message, or of the body, without keys."""
        start = self.redactor(message or self.quotable)[:4000]
        said = " ".join(without_secrets(start)[:400].split())
        return f"{self.status}: {said or '(nothing)'}"

    def quote(self, message: str = "") -> str:
        return f"{self.url} answered {self.words(message)}"


class BrokenOff(TransientError):
    """A response began, and did not end."""

    def __init__(self, failure: TransientError, so_far: Response) -> None:
        super().__init__(str(failure), failure.retry_after)
        self.so_far = so_far


@dataclass(eq=False)
class Replica:
    url: str
    query: str
    """The URL's query string. It holds no secret."""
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
        secret_query: Mapping[str, str],
        keys: Sequence[str],
        timeout: float,
        max_bytes: int,
    ) -> None:
        import aiohttp

        split = (url.partition("?") for url in urls)
        self.replicas = [Replica(url, query, _proxy_for(url)) for url, _, query in split]
        self.headers = headers
        self._secret_query, self._max_bytes = urlencode(secret_query), max_bytes
        self._private, self._redactor = set(keys), Redactor(keys)
        keep_secret(keys)
        self.hide(headers)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            # A session cookie would let one episode's conversation reach another's.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    def hide(self, headers: Mapping[str, str]) -> None:
        """Keep these headers' values out of all that is stored or shown from now on."""
        if not self._private.issuperset(headers.values()):
            self._private |= set(headers.values())
            self._redactor.add(headers.values())
            keep_secret(headers.values(), are_keys=False)
            keep_secret(value for name, value in headers.items() if names_credential(name))

    @contextmanager
    def replica(self) -> Iterator[Replica]:
        """The least busy replica that is well, for one request."""
        now = time.monotonic()
        replica = min(self.replicas, key=lambda r: (r.rests_until > now, r.in_flight, r.used_at))
        replica.used_at, replica.refused = now, False
        replica.in_flight += 1
        try:
            yield replica
        finally:
            replica.in_flight -= 1

    async def ask(
        self, path: str, body: object, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Post JSON, or get if the body is None. A path may begin with `/..`."""
        from yarl import URL

        data = None if body is None else encode(body)
        with self.replica() as replica:
            url = replica.url.rstrip("/") + path if path else replica.url
            spelled = str(URL(with_query(url, replica.query)))
            given = {name.lower(): value for name, value in (headers or {}).items()}
            return await self.send(
                replica, spelled, data, {**USUAL_HEADERS, **self.headers, **given}
            )

    async def send(
        self, replica: Replica, url: str, data: bytes | None, headers: Mapping[str, str]
    ) -> Response:
        """Send a request as written. Secret parameters join it here, since libraries log URLs."""
        response = await self._exchange(replica, url, data, headers)
        if not isinstance(response, Response) or response.status == 429 or response.status >= 500:
            replica.rests_until = time.monotonic() + REST_SECONDS
        if not isinstance(response, Response):
            raise response
        return response

    async def _exchange(
        self, replica: Replica, address: str, data: bytes | None, headers: Mapping[str, str]
    ) -> Response | TransientError:
        """A failure is returned, not raised from the library's exception, which may hold a key."""
        import aiohttp
        from yarl import URL

        url, began = address.partition("?")[0], time.monotonic()
        body, failure = bytearray(), None
        try:
            async with self._session.request(
                "GET" if data is None else "POST",
                URL(with_query(address, self._secret_query), encoded=True),
                data=data,
                headers=headers,
                proxy=replica.proxy,
                allow_redirects=False,
            ) as response:
                while chunk := await response.content.readany():
                    body += chunk
                    if len(body) > self._max_bytes:
                        limit = f"max_reply_bytes ({self._max_bytes:,})"
                        raise TransientError(f"{url} sent more than {limit}", NO_RETRY)
        except aiohttp.ConnectionTimeoutError:
            return ServerAway(f"{url} did not take the connection in time")
        except TimeoutError:
            failure = TransientError(f"{url} did not answer in time")
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            words = f"{url} failed: {self._redactor(str(error) or repr(error)):.300}"
            if isinstance(error, aiohttp.ClientConnectorError) and error.errno not in _OWN_FAULTS:
                replica.refused = True
                return ServerAway(words, refused=all(other.refused for other in self.replicas))
            failure = TransientError(words)
        if failure and not body:
            return failure
        text, document = _decoded(bytes(body), response.headers.get("content-type", ""))
        seconds = time.monotonic() - began
        read = Response(
            url, response.status, response.headers, text, document, self._redactor, seconds
        )
        return BrokenOff(failure, read) if failure else read


def _decoded(body: bytes, content_type: str) -> tuple[str, Any]:
    import httpx2

    kind = [(b"content-type", content_type.encode(errors="replace"))]
    text = httpx2.Response(200, headers=kind, content=body).text.lstrip("\ufeff")
    try:
        return text, json.loads(text, strict=False, object_pairs_hook=_with_repeated_names)
    except (ValueError, RecursionError):
        return text, None


def encode(body: object) -> bytes:
    return well_formed(json.dumps(body, ensure_ascii=False)).encode()


def with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def _with_repeated_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """If an object has a name twice, keep the earlier values too, so that no text is lost."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields["repeated_fields"] = [{n: value} for n, value in pairs if value != fields[n]]
    return fields


def _proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if is_loopback(url) or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
