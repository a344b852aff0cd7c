"""What ties a request to its conversation: our id, an id that the server issued, or its cookies."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from evenhand import Request, keep_secret
from evenhand_targets.remote.connection import Response
from evenhand_targets.remote.paths import select_last
from evenhand_targets.remote.templates import placeholders


@dataclass
class Session:
    id: str | int | None
    """None until the server has issued one."""
    cookies: dict[str, str] = field(default_factory=dict)
    named: dict[str, str] = field(default_factory=dict)
    """What the last response held in the fields in which we send the id."""

    @classmethod
    def of(cls, request: Request, *, issued: bool) -> "Session":
        if request.session_state:
            return cls(**json.loads(request.session_state))
        return cls(None if issued else request.session)

    @property
    def state(self) -> str:
        return json.dumps(asdict(self))

    def headers(self, name: str | None, login_cookie: str | None) -> dict[str, str]:
        if is_cookie(name):
            cookies = (f"{key}={value}" for key, value in self.cookies.items())
            cookie = "; ".join(filter(None, (login_cookie, *cookies)))
            return {"cookie": cookie} if cookie else {}
        return {name: str(self.id)} if name and self.id is not None else {}

    def follow(self, response: Response, header: str | None, ids: list[object]) -> None:
        """Take what a response issues, in the header or as the `ids` in its body."""
        if is_cookie(header):
            sent = (
                value for name, value in response.headers.items() if name.lower() == "set-cookie"
            )
            pairs = (cookie.partition(";")[0].strip().partition("=") for cookie in sent)
            self.cookies |= {name: value for name, _, value in pairs}
            keep_secret(self.cookies.values(), are_keys=False)
        elif header:
            ids = [response.headers.get(header), *ids]
        for issued in ids:
            if isinstance(issued, str | int) and issued != "":
                self.id = issued

    def renamed_at(self, template: Mapping[str, Any], documents: list[Any]) -> str | None:
        """The field in which the server names another conversation than it did a turn ago."""
        before = self.named
        # In a response, a bare `id` is usually that of the message.
        ours = (k for k, v in template.items() if k != "id" and placeholders(v) == {"session"})
        found = ((key, value) for key in ours for value in select_last(documents, key))
        self.named = {key: str(value) for key, value in found if isinstance(value, str | int)}
        return next((key for key, now in self.named.items() if before.get(key, now) != now), None)


def is_cookie(header: str | None) -> bool:
    return (header or "").lower() == "cookie"
