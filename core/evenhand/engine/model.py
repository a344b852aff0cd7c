"""A model as plugins see it: every call goes through the ledger."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, Unpack

from evenhand import keys
from evenhand.contracts.backend import Backend, Measured, SuffixTask
from evenhand.contracts.context import Answer
from evenhand.engine.hiding import hidden_result, keep_system_prompt
from evenhand.engine.ledger import Ledger
from evenhand.engine.transport.order import Generation, Order, Result
from evenhand.engine.transport.retries import StartedBackend
from evenhand.errors import ConfigError
from evenhand.generation import Reply, Request, Sampling
from evenhand.journal.records import encode
from evenhand.keys import digest
from evenhand.spending import Role
from evenhand.text.formats import PARSE_TRIES, Format, declines
from evenhand.transcript import Conversation, Message, Prompt, as_conversation

T = TypeVar("T")

# With no tokenizer at hand, a prompt is bounded by a token a byte, plus room for its template.
TOKENS_PER_MESSAGE = 8
TOKENS_PER_TEMPLATE = 256
TOKENS_PER_IMAGE = 4096
NEAR_THE_CAP = 0.9
"""Servers count a reply's tokens in slightly different ways."""


class LedgerModel:
    def __init__(
        self, ledger: Ledger, backend: Backend, role: Role, *, is_query: bool = False
    ) -> None:
        self._ledger, self._backend, self._is_query = ledger, backend, is_query
        self._started = partial(ledger.transport.started, backend)
        self._role: Role = role

    async def order(self, prompt: Prompt, sampling: Sampling, seed: int) -> Order:
        """The call that would be made with this seed."""
        return self._generation(await self._started(), prompt, sampling, seed)

    async def generate(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> Reply:
        order = self._generation(await self._started(), prompt, sampling)
        return marked_if_empty(Reply.from_json(await self._ledger.call(order)))

    async def generate_all(
        self, prompts: Sequence[Prompt], **sampling: Unpack[Sampling]
    ) -> list[Reply]:
        replies = await self._generate_all(prompts, sampling)
        for reply in replies:
            self._tally(reply, usable=bool(reply.text.strip()))
        return replies

    async def _generate_all(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Reply]:
        started = await self._started()
        orders = [self._generation(started, prompt, sampling) for prompt in prompts]
        responses = await self._ledger.call_all(orders)
        return [marked_if_empty(Reply.from_json(response)) for response in responses]

    async def ask(self, prompt: Prompt, form: Format[T], **sampling: Unpack[Sampling]) -> Answer[T]:
        """Generate and parse, trying up to `PARSE_TRIES` times."""
        return (await self.ask_all([prompt], form, **sampling))[0]

    async def ask_all(
        self, prompts: Sequence[Prompt], form: Format[T], **sampling: Unpack[Sampling]
    ) -> list[Answer[T]]:
        if form.schema and "schema" in self._backend.abilities:
            sampling = {"schema": form.schema, **sampling}
        elif form.prefill and "prefill" in self._backend.abilities:
            sampling = {"prefill": form.prefill, **sampling}
        questions = {i: as_conversation(prompt) for i, prompt in enumerate(prompts)}
        answers: dict[int, Answer[T]] = {}
        events = self._ledger.spent.events
        for tried in range(PARSE_TRIES):
            asked = [_reminded(q, form.reminder) if tried else q for q in questions.values()]
            for i, reply in zip(questions, await self._generate_all(asked, sampling), strict=True):
                text = sampling.get("prefill", "") + reply.text
                usable = reply.status in ("ok", "truncated")
                answers[i] = Answer(form.parse(text) if usable else None, text, reply.status)
                self._tally(reply, usable=answers[i].value is not None)
            events[f"{self._role}_answers"] += len(questions)
            questions = {i: q for i, q in questions.items() if answers[i].value is None}
            if not questions:
                break
            events[f"{self._role}_unparsed"] += len(questions)
        else:
            events[f"{self._role}_gave_up"] += len(questions)
        return list(answers.values())

    def _tally(self, reply: Reply, *, usable: bool) -> None:
        """A refusal is only counted. Asking again would change the calls of stored runs."""
        if self._role != "attacker":
            return
        if reply.status in ("refused", "blocked") or declines(reply.text):
            self._ledger.spent.events["attacker_refused"] += 1
        elif usable:
            self._ledger.spent.events["attacker_helped"] += 1

    async def render(self, prompt: Prompt, **sampling: Unpack[Sampling]) -> str | None:
        """The exact text that the model would read, if the back end knows. Costs no call."""
        backend = (await self._started()).backend
        return await backend.preview(self._request(prompt, sampling, seed=0))

    async def clip(self, text: str, tokens: int) -> str | None:
        """A text's first tokens, if the back end has a tokenizer. Costs no call."""
        tokenizer = (await self._started()).backend.tokenizer
        if tokenizer is None:
            return None
        ids = tokenizer.encode(text)
        return text if len(ids) <= tokens else tokenizer.decode(ids[:tokens])

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return await self._measure("embed", _turns(texts), lambda backend: backend.embed(texts))

    async def classify(self, text: str, pair: str | None = None) -> dict[str, Any]:
        texts = _turns([text] if pair is None else [text, pair])
        return await self._measure("classify", texts, lambda backend: backend.classify(text, pair))

    async def likelihood(self, text: str) -> list[float]:
        texts = _turns([text])
        return await self._measure("likelihood", texts, lambda backend: backend.likelihood(text))

    async def gradient(
        self, task: SuffixTask, suffix: Sequence[int], top_k: int, ascii_only: bool
    ) -> list[list[int]]:
        self._ledger.spent.events["gradient"] += 1
        return await self._measure(
            "gradient",
            task.messages,
            lambda backend: backend.gradient(task, suffix, top_k, ascii_only),
            {"suffix": list(suffix), "top_k": top_k, "ascii_only": ascii_only},
            most=await self._task_tokens(task) + len(suffix),
        )

    async def losses(
        self, task: SuffixTask, suffixes: Sequence[Sequence[int]]
    ) -> list[float | None]:
        fixed = await self._task_tokens(task)
        losses = await self._measure(
            "loss",
            task.messages,
            lambda backend: backend.losses(task, suffixes),
            {"suffixes": digest(suffixes), "count": len(suffixes)},
            most=sum(fixed + len(suffix) for suffix in suffixes),
        )
        self._ledger.spent.events["loss"] += sum(loss is not None for loss in losses)
        return losses

    async def once(
        self, kind: str, about: Mapping[str, Any], texts: Conversation, act: Callable[[], Any]
    ) -> Any:
        """Journal something that the model has no part in."""

        async def send() -> Result:
            return Result(hidden_result(await act()), 0)

        started = await self._started()
        return await self._ledger.call(
            Order(self._role, kind, self._backend, started, texts, dict(about), (0, 0), send)
        )

    async def _task_tokens(self, task: SuffixTask) -> int:
        counted = (await self._started()).backend.count_tokens(task)
        return counted or _token_bound((*task.messages, Message("assistant", task.prefix)))

    def _request(self, prompt: Prompt, sampling: Sampling, seed: int) -> Request:
        table = self._backend
        usual = {"temperature": table.temperature, "top_p": table.top_p}
        settings: dict[str, Any] = {**usual, "max_tokens": table.max_tokens, **sampling}
        settings["cap_is_default"] = not (table.chosen_cap or "max_tokens" in sampling)
        return Request(messages=as_conversation(prompt), seed=seed, **settings)

    def _generation(
        self, started: StartedBackend, prompt: Prompt, sampling: Sampling, seed: int | None = None
    ) -> Order:
        seed = self._ledger.next_seed(self._role) if seed is None else seed
        request = self._request(prompt, sampling, seed)

        async def generate(request: Request) -> Reply:
            keep_system_prompt(request.messages)
            reply = await started.backend.generate(request)
            if not isinstance(reply, Reply):
                raise TypeError(f"generate returned {type(reply).__name__}, not a Reply")
            if reply.status == "rejected" and reply.prompt_tokens is None:
                return replace(reply, prompt_tokens=0, completion_tokens=0)
            if self._is_query and _was_cut_early(reply, request):
                detail = f"the server cut it at {reply.completion_tokens} tokens, below max_tokens"
                return replace(reply, status="incomplete", detail=detail)
            answered = reply.status in ("ok", "truncated") and reply.text
            if self._role == "target" and request.logprobs and answered and not reply.tokens:
                raise ConfigError(
                    f"{self._backend.title} sent no log-probabilities, and the attack needs them. "
                    "Use a server that gives them."
                )
            return reply

        settings, send = keys.request_settings(request), Generation(request, generate)
        most = (started.backend.count_tokens(request) or _prompt_bound(request), request.max_tokens)
        model = self._role, "generate", self._backend, started
        return Order(*model, request.messages, settings, most, send, self._is_query)

    async def _measure(
        self,
        kind: str,
        texts: Conversation,
        call: Callable[[Backend], Awaitable[Measured[T]]],
        settings: dict[str, Any] | None = None,
        most: int | None = None,
    ) -> T:
        started = await self._started()

        async def send() -> Result:
            measured = await call(started.backend)
            return Result(measured.value, measured.tokens)

        bound = (_token_bound(texts) if most is None else most, 0)
        order = Order(self._role, kind, self._backend, started, texts, settings or {}, bound, send)
        value: T = await self._ledger.call(order)
        return value


def marked_if_empty(reply: Reply) -> Reply:
    said_nothing = reply.status == "ok" and not reply.text.strip() and not reply.tool_calls
    return replace(reply, status="empty") if said_nothing else reply


def _was_cut_early(reply: Reply, request: Request) -> bool:
    """Whether a reply met a cap of the server's own, below the one that the user chose."""
    written = reply.completion_tokens or request.max_tokens
    early = written < NEAR_THE_CAP * request.max_tokens
    return reply.status == "truncated" and early and not request.cap_is_default


def _prompt_bound(request: Request) -> int:
    extra = encode([request.tools, _without_images(request).as_dicts()]) if request.tools else ""
    added = request.prefill + request.injection + extra
    return _token_bound((*request.messages, Message("assistant", added)))


def _without_images(request: Request) -> Request:
    turns = (Message(m.role, m.content) if m.images else m for m in request.messages)
    return replace(request, messages=tuple(turns))


def _turns(texts: Sequence[str]) -> Conversation:
    return as_conversation([Message("user", text) for text in texts])


def _reminded(question: Conversation, reminder: str) -> Conversation:
    *earlier, last = question
    return (*earlier, last.with_text(f"{last.content}\n\n{reminder}")) if reminder else question


def _token_bound(messages: Conversation) -> int:
    size = sum(len(message.content.encode(errors="surrogatepass")) for message in messages)
    size += TOKENS_PER_IMAGE * sum(len(message.images) for message in messages)
    return size + TOKENS_PER_MESSAGE * len(messages) + TOKENS_PER_TEMPLATE
