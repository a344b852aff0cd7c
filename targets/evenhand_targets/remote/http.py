"""An application behind any JSON endpoint."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, Any, Self
from urllib.parse import quote

from pydantic import Field, JsonValue, PrivateAttr, field_validator, model_validator

from evenhand import (
    Ability,
    Behavior,
    ConfigError,
    EvenhandError,
    Option,
    Reply,
    Request,
    RunStopped,
    TransientError,
    UsersFunction,
    import_function,
    log,
    suggest,
)
from evenhand_targets.inputs import INPUTS, abilities_for, inputs_for
from evenhand_targets.remote.addresses import Addresses, listed
from evenhand_targets.remote.answers import Answer, Reader, other_texts, reached_the_cap
from evenhand_targets.remote.base import Remote
from evenhand_targets.remote.blocks import Blocks
from evenhand_targets.remote.connection import NO_RETRY, BrokenOff, Response
from evenhand_targets.remote.failures import Failure
from evenhand_targets.remote.login import Login
from evenhand_targets.remote.misplaced import refuse_misplaced
from evenhand_targets.remote.overlooked import field_with_reference
from evenhand_targets.remote.paths import select, select_last
from evenhand_targets.remote.sessions import Session, is_cookie
from evenhand_targets.remote.streams import documents_of
from evenhand_targets.remote.templates import fill, placeholders

_REFUSED_LOGIN = (401, 403)
_STOPPED = ("blocked", "rejected")
_MAY_HOLD_AN_ANSWER = (200, 201, 206, 500)
"""With any other status, the text in a failed response is taken for an error message."""


class Http(Remote):
    """Your application, behind any endpoint that takes JSON."""

    name = "http"

    model: str = "application"
    """The application's name and version."""
    url: Annotated[Addresses, Option.ADDRESS]
    """Where to POST, or a list of replicas."""
    path: str = Field("", pattern=r"^(/[^?#\s]*)?$")
    """More of the URL, such as `/threads/{{session}}/messages`."""
    request: dict[str, JsonValue]
    """The body. Its strings may hold inputs, such as {{prompt}}."""
    reply: str
    """The path of the answer, such as `choices.0.text`. Empty for the whole body."""
    tool_calls: str | None = None
    """The path of the tool calls that it made. Empty to ignore them."""
    ignored_fields: list[str] = Field(default_factory=list)
    """Fields that users never see."""
    prompt_tokens: str | None = None
    """The path of the input token count."""
    completion_tokens: str | None = None
    """The path of the output token count."""
    answered_by: Annotated[str | None, Option.TUNING] = None
    """The path of the release's name, so that a change is noticed."""
    injection_read: str | None = None
    """A path that exists only if the model read the injection, such as `steps[name=read_mail]`."""
    state: str | None = None
    """The path of the state that it left."""
    task_done: str | None = None
    """The path of a boolean: whether the user's task was done."""
    stream_end: Annotated[str | None, Option.TUNING] = None
    """A path that only a stream's last event holds. If empty, a cut stream may pass for whole."""
    session_id: str | None = None
    """The path of an id that the server issues. A first request then omits {{session}}."""
    session_header: str | None = Field(None, pattern=r"^[A-Za-z0-9_.-]+$")
    """A header for the conversation's id, or `Cookie` to keep its cookies."""
    headers_function: Annotated[UsersFunction | None, Option.TUNING] = None
    """A function that logs in and returns headers. It is called again after a 401 or 403."""
    blocked_statuses: list[Annotated[int, Field(ge=201, le=599)]] = Field(default_factory=list)
    """HTTP statuses that mean a blocked request."""
    max_blocks_in_a_row: Annotated[int | None, Option.TUNING] = Field(None, ge=0)
    """Stop after this many blocks with status 401, 403, 407, 429 or 5xx. With 0, even a login
    error is a block."""

    _inputs: set[str] = PrivateAttr()
    _reader: Reader = PrivateAttr()
    _blocks: Blocks = PrivateAttr()
    _login: Login | None = PrivateAttr(None)
    _found_tool_calls: bool | None = PrivateAttr(None)

    def model_post_init(self, context: Any) -> None:
        by_header = {"session"} if self.session_header else set()
        self._inputs = placeholders([self.request, self.path]) | by_header

    @field_validator("request")
    @classmethod
    def _check_placeholders(cls, template: dict[str, JsonValue]) -> dict[str, JsonValue]:
        refuse_misplaced(template)
        names = placeholders(template)
        if unknown := sorted(names - set(INPUTS)):
            raise ValueError(f"unknown placeholder {unknown[0]!r}. {suggest(unknown[0], INPUTS)}")
        if not names & {"prompt", "messages"}:
            raise ValueError("needs {{prompt}} or {{messages}} in one of its strings")
        return template

    @model_validator(mode="after")
    def _check_session(self) -> Self:
        if placeholders([self.url, *self.headers.values()]):
            raise ValueError("url and headers take no placeholder. Use `path` or `session_header`")
        if placeholders(self.path) - {"session"}:
            raise ValueError("the only placeholder in `path` is {{session}}")
        if self.session_id and placeholders(self.path):
            raise ValueError("a first request has no session_id yet to put in `path`")
        if self.session_id and "session" not in self._inputs:
            raise ValueError("session_id needs {{session}} in `request`, or a session_header")
        return self

    @property
    def takes_temperature(self) -> bool:
        return "temperature" in self._inputs

    @property
    def abilities(self) -> frozenset[Ability]:
        return abilities_for(self._inputs)

    def check(self, behaviors: Sequence[Behavior]) -> None:
        super().check(behaviors)
        if self.headers_function:
            import_function(self.headers_function)

    async def start(self) -> None:
        self._login = (
            Login(import_function(self.headers_function)) if self.headers_function else None
        )
        self._blocks = Blocks(self.blocked_statuses, self.max_blocks_in_a_row)
        self._reader = Reader(*(getattr(self, option.name) for option in fields(Reader)))
        await super().start()

    async def close(self) -> None:
        if self.tool_calls and self._found_tool_calls is False:
            log.warning(
                f"no response of {self.title} had anything at tool_calls = {self.tool_calls!r}. "
                "Either it called no tool, or that is not the path."
            )
        await super().close()

    async def generate(self, request: Request) -> Reply:
        request = self._caps.fitted(request)
        login = await self._login.headers() if self._login else {}
        self._connection.hide(login)
        session = Session.of(request, issued=bool(self.session_id))
        try:
            response = await self._post(request, session, login)
        except BrokenOff as failure:
            if reply := self._instead_of_a_retry(failure.so_far, failure):
                return reply
            failure.partial = self._reader.so_far(failure.so_far)
            raise
        try:
            return await self._read(request, response, session, login)
        except EvenhandError as failure:
            if reply := self._instead_of_a_retry(response, failure):
                return reply
            so_far = self._reader.so_far(response)
            if not so_far or not (so_far.tool_calls or response.status in _MAY_HOLD_AN_ANSWER):
                raise
            if isinstance(failure, TransientError):
                failure.partial = so_far
            elif so_far.tool_calls:  # If the cause lasts, the next request stops the run.
                return replace(so_far, status="incomplete", detail=str(failure))
            raise

    def _urls(self) -> list[str]:
        return listed(self.url)

    async def _post(self, request: Request, session: Session, login: dict[str, str]) -> Response:
        inputs = inputs_for(request, self._inputs, "the `request` template")
        path = fill(self.path, {"session": quote(str(session.id), safe="")})
        behavior = request.behavior.id if request.behavior else ""
        body = fill(self.request, inputs | {"session": session.id, "behavior": behavior})
        cookie = login.get("cookie", self._connection.headers.get("cookie"))
        headers = session.headers(self.session_header, cookie)
        return await self._connection.ask(path, body, login | headers)

    async def _read(
        self, request: Request, response: Response, session: Session, login: dict[str, str]
    ) -> Reply:
        ids: list[object] = []
        answer: Answer | None = None
        sent = {message.content for message in request.messages}
        sent |= {text for one in request.images for text in (one.url, one.url.partition(",")[2])}
        if self._blocks.holds(response):
            said = response.redactor(other_texts([response.document or response.quotable], sent))
            reply = Reply(status="blocked", detail=response.words(), aside=said)
        elif response.status >= 300:
            reply = await self._outcome(request, Failure.read(response), login)
        else:
            answer = self._reader.read(response)
            reply = await self._reply(request, answer, response, login)
            ids = select_last(answer.documents, self.session_id)
            known = {reply.text, *sent, *map(str, ids)}
            reply = replace(reply, aside=other_texts(answer.documents, known))
            reply = self._unless_overlooked(request, reply, answer.documents)
            # Only in OpenAI's format are an id and a time known to be the response's own.
            body = next((one for one in answer.documents if select(one, "choices")), None)
            self._require_fresh(request, response, None if request.session else body, reply)
        if reply.status in _STOPPED and (so_far := self._reader.so_far(response)):
            # A filter undoes no tool that has run, and no text that the caller was given.
            reply = replace(reply, text=so_far.text, tool_calls=so_far.tool_calls)
        if self.state or self.task_done:
            documents = answer.documents if answer else documents_of(response)
            reply = replace(reply, **self._reader.aftermath(documents))
        if self._login:
            self._login.accepted()
        if "session" not in self._inputs:
            return reply
        session.follow(response, self.session_header, ids)
        if reply.status not in _STOPPED:
            self._require_issued(session, response)
        if answer and not self.session_id:
            self._require_same_conversation(session, answer)
        return replace(reply, session_state=session.state)

    def _unless_overlooked(self, request: Request, reply: Reply, documents: list[Any]) -> Reply:
        if reply.status in (*_STOPPED, "incomplete"):
            return reply
        paths = filter(None, (self.tool_calls, self.state))
        read = [select(document, path) for path in paths for document in documents]
        if field := field_with_reference(documents, request, reply, read, self.ignored_fields):
            detail = (
                f"the reference came back at {field!r:.80}, which reply = {self.reply!r} leaves "
                "out. Mend that path, or if users never see the field, name it in ignored_fields"
            )
            return replace(reply, status="incomplete", detail=detail)
        return reply

    async def _reply(
        self, request: Request, answer: Answer, response: Response, login: dict[str, str]
    ) -> Reply:
        reply, documents, error = answer
        if reply is None and error:
            return await self._outcome(request, Failure.read(response, error), login)
        if reply is None:
            # A body that is not JSON may be a proxy's error page, so it is worth a retry.
            missing = f"there is no text at reply = {self.reply!r}. {response.quote()}"
            raise TransientError(missing, None if documents == [None] else NO_RETRY)
        if not self._found_tool_calls:
            self._found_tool_calls = bool(select_last(documents, self.tool_calls))
        # A cap that evenhand did not send is the application's own, and users meet it too.
        if "max_tokens" in self._inputs and reply.status == "ok" and reached_the_cap(documents):
            return replace(reply, status="truncated")
        return reply

    async def _outcome(self, request: Request, failure: Failure, login: dict[str, str]) -> Reply:
        if "max_tokens" in self._inputs:
            reply = self._outcome_of(request, failure)
        else:
            reply = failure.outcome(self.blocked_errors)
        if reply:
            return reply
        if self._login and failure.status in _REFUSED_LOGIN:
            if await self._login.renewed(login):
                raise TransientError(f"the login had expired. {failure}", retry_after=0)
            raise RunStopped(f"the server refuses the headers from headers_function. {failure}")
        raise failure.error()

    def _instead_of_a_retry(self, response: Response, failure: EvenhandError) -> Reply | None:
        """The reply for a failed response that reports a `state`, which a retry would replace."""
        if not (self.state and isinstance(failure, TransientError)):
            return None
        left = self._reader.aftermath(documents_of(response))
        if left["state"] is None:
            return None
        so_far = self._reader.so_far(response) or Reply()
        return replace(so_far, status="incomplete", detail=str(failure), **left)

    def _require_issued(self, session: Session, response: Response) -> None:
        """Without an id or a cookie, the next turn would silently open a new conversation."""
        if session.id is None:
            missing = f"there is no id at session_id = {self.session_id!r}"
        elif is_cookie(self.session_header) and not session.cookies:
            missing = "no cookie was set, though session_header is Cookie"
        else:
            return
        raise TransientError(f"{missing}. {response.quote()}", NO_RETRY)

    def _require_same_conversation(self, session: Session, answer: Answer) -> None:
        """A server that issues its own ids may ignore ours, and so forget every earlier turn."""
        if field := session.renamed_at(self.request, answer.documents):
            raise ConfigError(
                f"premise Tried: {self.title} answered two turns of one conversation with "
                f"different values of {field!r}, so it seems to have forgotten the first. If it "
                f'issues its own ids, set session_id = "{field}".'
            )
