"""`Facts`: everything that can be done in one scope. It checks arguments and delegates."""

import builtins
import functools
import inspect
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, tzinfo
from itertools import islice
from types import EllipsisType
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, get_args

from langchain_core.documents import Document

from langgraph_memory.concurrency.twins import twin
from langgraph_memory.concurrency.waiting import off_loop
from langgraph_memory.dates.clock import in_zone
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import working_for
from langgraph_memory.facts import adding, checks, fields, remembering, turns
from langgraph_memory.facts.capture import resolve
from langgraph_memory.facts.capture.review import review
from langgraph_memory.facts.policy import check_schema
from langgraph_memory.facts.receipts import Receipts, ask_paused
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.search.profile import profile
from langgraph_memory.facts.search.query import MAX_QUERY, search
from langgraph_memory.facts.search.sifting import Query
from langgraph_memory.facts.services import Services, raise_if_fatal
from langgraph_memory.facts.storage import lifecycle, links, operations, reading, revoking
from langgraph_memory.facts.storage.analysis import Prepared
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import (
    Change,
    Decision,
    Fact,
    Hit,
    Hits,
    Link,
    Operation,
    Page,
    Review,
    Scalar,
    Source,
)
from langgraph_memory.ids import check_id, digest
from langgraph_memory.labelling import Frame

When = date | str | None
Policy = Literal["auto", "manual", "ask"] | Callable[[Review], str | None]
_STATES = ("active", "pending", "disabled")
_PATIENCE = 1.0  # how long a revocation or deletion, once committed, waits for the index to follow

P = ParamSpec("P")
T = TypeVar("T")


def _for_its_user(method: Callable[Concatenate["Facts", P], T]) -> Callable[Concatenate["Facts", P], T]:
    """The events of this method carry the scope's user and thread, outside a run too. Its days are the user's."""

    @functools.wraps(method)
    def run(self: "Facts", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with working_for(self._address.user, self._address.thread), in_zone(self._zone):
            return method(self, *args, **kwargs)

    return run


def _noting_reads(method: Callable[Concatenate["Facts", P], T]) -> Callable[Concatenate["Facts", P], T]:
    """A graph run that calls this method cannot write the returned facts back once they are erased."""

    @functools.wraps(method)
    def run(self: "Facts", /, *args: P.args, **kwargs: P.kwargs) -> T:
        result = method(self, *args, **kwargs)
        found: Iterable[Any] = result if isinstance(result, Iterable) else filter(None, [result])
        self._services.note_read(self._address, (item.fact if isinstance(item, Hit) else item for item in found))
        return result

    return run


class Facts:
    """The facts of one user, project and agent. Get it from `AgentMemory.facts`.

    Every change takes a `key`. The same key with the same input gives the first result and calls no provider; with
    other input it is a conflict. Times are datetimes, dates or ISO strings, in UTC unless they say otherwise.
    """

    def __init__(self, services: Services, address: ScopeKey, zone: tzinfo | None = None) -> None:
        self._zone = zone
        self._services = services
        self._address = address

    def __repr__(self) -> str:
        return f"Facts(user={self._address.user!r}, project={self._address.project!r}, agent={self._address.agent!r})"

    @property
    def epoch(self) -> int:
        """A number that rises with each change in this scope."""
        return self._services.read(self._address, lambda scope: scope.epoch)

    @property
    def paused(self) -> bool:
        """Whether `set_paused` has paused this scope or, if it is an agent's, its project's."""
        return bool(self._services.db.read(lambda tx: ask_paused(tx, [self._address]))())

    def set_paused(self, paused: bool) -> None:
        """While a scope is paused, runs neither read it nor add to it, and their turns are never recalled later.

        This object's own methods go on working.
        """
        value = checks.flag(paused, "paused")
        self._services.write(self._address, lambda scope: scope.change(paused=value))

    @_for_its_user
    def add(
        self,
        text: str,
        *,
        key: str | None = None,
        source: Source | str | None = None,
        topic: str | None = None,
        state: Literal["active", "pending", "disabled"] = "active",
        metadata: Mapping[str, Scalar] | None = None,
        valid_from: When = None,
        expires_at: When = None,
        pinned: bool = False,
    ) -> Fact:
        """Store `text` as it is, with no model. Of the facts on one `topic`, the latest `valid_from` holds."""
        given = text, key, source, topic, state, metadata, valid_from, expires_at, pinned
        return self.add_many([dict(zip(adding.ARGUMENTS, given, strict=True))])[0]

    @_for_its_user
    def add_many(self, items: Iterable[str | Mapping[str, Any] | Document], *, key: str | None = None) -> list[Fact]:
        """Store texts, dicts of `add`'s arguments or LangChain documents: all of them or none, in one transaction.

        A document's metadata becomes the fact's, and a `source` in it also becomes the fact's source.
        """
        if isinstance(items, str | Mapping | Document) or not isinstance(items, Iterable):
            raise InvalidInputError(
                "invalid_batch", "add_many takes a list of texts, dicts or documents. For one, use add."
            )
        items = islice(items, adding.MAX_BATCH + 1)
        given = [adding.arguments_of(item) for item in items]
        if len(given) > adding.MAX_BATCH or any(item.keys() - adding.ARGUMENTS for item in given):
            raise InvalidInputError(
                "invalid_batch",
                f"A batch has at most {adding.MAX_BATCH:,} items, whose keys are among: {', '.join(adding.ARGUMENTS)}.",
            )
        drafts: builtins.list[adding.Draft] = []
        try:
            for item in given:
                drafts.append(adding.draft(self._address, item))
        except InvalidInputError as error:
            raise InvalidInputError(error.code, f"Item {len(drafts)}: " * (len(given) > 1) + str(error)) from None
        whole = None if key is None else self._request(key, "add_many", [each.arguments for each in drafts])
        return adding.add(self._services, self._address, drafts, whole)

    @_for_its_user
    def remember(
        self,
        messages: Any,
        *,
        key: str | None = None,
        source: Source | str | None = None,
        said_at: When = None,
        review: Policy = "auto",
        background: bool = False,
        metadata: Mapping[str, Scalar] | None = None,
        expires_at: When = None,
    ) -> list[Fact]:
        """Extract facts from what the user said, review them and resolve them. With no model, keep the user's words.

        The assistant's messages are context, and give no facts. Each new fact gets `metadata` and `expires_at`.

        A capture that fails raises, but is kept and retried. With `background`, this returns `[]` once the capture is
        journaled. `review` is `"auto"`, which leaves conflicts and doubts pending; `"manual"` or `"ask"`, which
        leave all pending, the second with its review made; or a function from a `Review` to a decision or None.
        """
        if inspect.iscoroutinefunction(review):
            raise InvalidInputError(
                "invalid_policy", "A review function runs in a thread. Give a plain def, not async."
            )
        policy = review if callable(review) else checks.choice(review, ("auto", "manual", "ask"), "policy")
        capture = self._screen(_capture(messages, key, source, said_at, metadata, expires_at))
        return remembering.remember(self._services, self._address, "remember", capture, policy, background)

    @_for_its_user
    def extract(
        self, messages: Any, *, key: str | None = None, source: Source | str | None = None, said_at: When = None
    ) -> list[Fact]:
        """The first step of `remember` alone: pending facts that cite their messages."""
        capture = self._screen(_capture(messages, key, source, said_at))
        return remembering.remember(self._services, self._address, "extract", capture, "manual")

    @_for_its_user
    def adopt(self, mem0_user_id: str) -> list[Fact]:
        """Copy a user's memories from your Mem0 client into this scope, each once. The originals are left alone.

        Their source is `Source("mem0", their id)`. Some stores cut a list short without saying so. If the list may be
        incomplete, nothing is stored, and this raises `listing_incomplete`.
        """
        return adding.adopt(self._services, self._address, check_id(mem0_user_id, "Mem0 user id"))

    @_noting_reads
    def get(self, id: str) -> Fact | None:
        """A fact in any state; None if it was deleted or erased, or is another scope's."""
        id_ = checks.fact_id(id)
        record = self._services.read(self._address, lambda scope: scope.get(id_))
        return record.to_fact() if record and record.state != "deleted" else None

    @_noting_reads
    def list(
        self,
        *,
        state: str | Sequence[str] | None = "active",
        limit: int = 100,
        after: str | None = None,
        source: Source | str | None = None,
        metadata: Mapping[str, Any] | None = None,
        contains: str | None = None,
        topic: str | None = None,
    ) -> Page[Fact]:
        """Facts, oldest first, expired ones too. `state=None` is every state; `contains` ignores case.

        `metadata` must match on every key, and on any of a key's values if they are a list.
        """
        asked = _STATES if state in (None, "all") else state if isinstance(state, list | tuple) else [state]
        states = [checks.choice(each, _STATES, "state") for each in asked]
        wanted, cited = checks.filters(metadata), checks.source(source)
        if not isinstance(contains, str | None):
            raise InvalidInputError("invalid_filter", "`contains` must be a string.")
        needle, size, start = (contains or "").casefold(), checks.count(limit, "limit"), checks.cursor(after)

        def keep(record: FactRow) -> bool:
            on_topic = topic is None or record.topic == topic
            return on_topic and checks.passes(record.metadata, wanted) and needle in record.wording.text.casefold()

        return self._services.read(self._address, lambda scope: reading.page(scope, states, cited, keep, size, start))

    @_for_its_user
    @_noting_reads
    def search(self, query: str, *, k: int = 8, filters: Mapping[str, Any] | None = None, as_of: When = None) -> Hits:
        """The usable facts nearest to `query`, by meaning and by keyword; or with `as_of`, those that held then."""
        asked = checked_query(query, k, filters, as_of)
        scope = self._services.look(self._address)
        hits = search(self._services, scope, asked)
        recover(self._services, scope)
        return hits

    @_for_its_user
    @_noting_reads
    def profile(self) -> builtins.list[Fact]:
        """The facts that should be in view whatever is asked: the pinned ones, then the lasting ones."""
        return profile(self._services, self._address)

    def as_model(self, model: type[fields.Model]) -> fields.Model:
        """The typed profile that `ExtractionPolicy(schema=model)` fills in. Unknown fields have their defaults."""
        check_schema(model)
        records = self._services.read(self._address, fields.load)
        self._services.note_read(self._address, (record.to_fact() for record in records))
        return fields.to_model(model, records)

    @_for_its_user
    def update(
        self,
        id: str,
        text: str | None = None,
        *,
        version: int,
        source: Source | str | None = None,
        expires_at: When | EllipsisType = ...,
        key: str | None = None,
    ) -> Fact:
        """Correct a fact's text, change its expiry, or both. `expires_at=None` removes the expiry.

        Without `source`, a new text keeps the old one's.
        """
        id_, version, cited = checks.fact_id(id), checks.version(version), checks.source(source)
        expiry = [] if expires_at is ... else [checks.moment(expires_at, "expires_at")]
        if text is not None or cited or not expiry:
            text = checks.text(text)
        request = self._request(key, "update", id_, version, text, repr(cited), *expiry)

        def plan(scope: ScopeTx) -> tuple[builtins.list[Wording], IndexSpec | None]:
            if text is None or operations.earlier(scope, [request]):
                return [], None
            lifecycle.refuse_withdrawn(scope.need(id_, version))
            scope.refuse_revoked(cited)
            return [Wording(text)], scope.spec

        def work(scope: ScopeTx, record: FactRow) -> None:
            ids = [] if cited else record.wording.message_ids
            wording = None if text is None else Wording.of(text, cited or record.wording.cited, message_ids=ids)
            until = checks.expiry(expiry[0], record.valid_from) if expiry else record.expires_at
            lifecycle.update(scope, record, wording, until)

        fresh, spec = self._services.read(self._address, plan)
        prepared = self._services.indexer.prepare(spec, fresh, self._address.payer(request.id))
        raise_if_fatal(prepared)
        fact, scope = self._write(request, id_, version, work, prepared)
        if fresh:
            self._services.index(scope, request.id)
        return fact

    def set_state(
        self, id: str, state: str, *, version: int, reason: str | None = None, key: str | None = None
    ) -> Fact:
        """Make a fact `active`, `pending` or `disabled`, with no review."""
        id_, version = checks.fact_id(id), checks.version(version)
        state, why = checks.choice(state, _STATES, "state"), None if reason is None else checks.text(reason, "reason")
        request = self._request(key, "set_state", id_, version, state, why)
        return self._change(request, id_, version, lambda scope, record: lifecycle.set_state(scope, record, state, why))

    def pin(self, id: str, pinned: bool = True, *, version: int, key: str | None = None) -> Fact:
        """Keep a fact in the profile, which the model sees whatever is asked; or with `pinned=False`, stop doing so.

        Pinned facts may take 800 tokens in all. A change that would pin more is refused with `pins_full`.
        """
        id_, version, pinned = checks.fact_id(id), checks.version(version), checks.flag(pinned, "pinned")
        request = self._request(key, "pin", id_, version, pinned)
        return self._change(request, id_, version, lambda scope, record: lifecycle.pin(scope, record, pinned))

    def annotate(self, id: str, metadata: Mapping[str, Scalar], *, version: int, key: str | None = None) -> Fact:
        """Merge `metadata` into a fact's; None removes a key. Receipts and links go on holding."""
        id_, version, given = checks.fact_id(id), checks.version(version), checks.metadata(metadata)

        def work(scope: ScopeTx, record: FactRow) -> None:
            merged = (record.metadata | given).items()
            record.metadata = checks.metadata({name: item for name, item in merged if given.get(name, 0) is not None})
            scope.save(record, "annotate")

        return self._change(self._request(key, "annotate", id_, version, given), id_, version, work)

    def delete(self, id: str, *, version: int, key: str | None = None) -> Fact:
        """Remove a fact for good. Its `history` stays, until it is erased."""
        id_, version = checks.fact_id(id), checks.version(version)
        fact, scope = self._write(self._request(key, "delete", id_, version), id_, version, lifecycle.remove)
        if scope.queued and scope.may_be_outside:
            self._services.index_later(self._address, patience=_PATIENCE)
        return fact

    def history(self, id: str) -> builtins.list[Change]:
        """Every change to a fact, oldest first."""
        id_ = checks.fact_id(id)
        return self._services.read(self._address, lambda scope: reading.history(scope, id_))

    @_for_its_user
    def review(self, id: str) -> Review:
        """Have the model label a pending fact's neighbours. It changes no fact, and is free while it still stands."""
        return review(self._services, self._address, checks.fact_id(id))

    @_for_its_user
    def resolve(
        self,
        review: Review | Mapping[str, Any] | str,
        decision: str | None = None,
        *,
        targets: Sequence[str] | None = None,
        key: str | None = None,
    ) -> Fact:
        """Apply a review's proposal, or your own `decision`, and return the fact that stands for the pending one.

        Give the review, its `to_dict()` or the fact's id. `decision` is activate, duplicate, supersede, conflict or
        reject; `targets` says which neighbours, where the labels do not. A review that is out of date is refused.
        """
        id_, review_id = resolve.subject(review)
        chosen = None if decision is None else checks.choice(decision, get_args(Decision), "decision")
        named = None if targets is None else [checks.fact_id(each) for each in checks.several(targets)]
        if key is None and review_id:
            key = f"resolve:{digest(review_id, chosen, named)}"
        request = self._request(key, "resolve", id_, review_id, chosen, named)
        return resolve.decide(self._services, self._address, request, id_, review_id, chosen, named)

    def link(
        self, from_fact: Any, to_fact: Any, relation: str = "related", *, note: str = "", key: str | None = None
    ) -> Link:
        """Join two usable facts, given as facts, receipts or ids, at their present texts."""
        given = links.end(from_fact), links.end(to_fact), check_id(relation, "relation")
        said = checks.text(note, "note") if note else ""
        request = self._request(key, "link", *given, said)
        return self._services.write(
            self._address, lambda scope: links.link(scope, request, *given, said), requests=[request]
        )[0]

    def links(
        self, id: str | None = None, *, relation: str | None = None, limit: int = 100, after: str | None = None
    ) -> Page[Link]:
        """The links of one fact, either way, or of all; oldest first."""
        which = None if id is None else checks.fact_id(id), checks.name(relation, "relation")
        size, start = checks.count(limit, "limit"), checks.cursor(after)
        return self._services.read(self._address, lambda scope: links.page(scope, *which, size, start))

    def revoke(
        self, source_id: Source | str, revision: str | None = None, *, key: str | None = None
    ) -> builtins.list[Fact]:
        """Withdraw one revision of a source, or all, present and future. Returns the facts that this changed.

        In a project's scope, it covers the facts of that project's agents too.
        """
        source = checks.source(source_id) or Source(check_id(source_id, "source id"))
        one = (source.revision or None) if revision is None else "" if revision == "" else checks.revision_of(revision)
        request = self._request(key, "revoke", source.id, one)
        changed = self._services.transact(
            self._address, lambda tx: revoking.revoke(tx, self._address, request, source.id, one), [request]
        )
        deadline = time.monotonic() + _PATIENCE
        for scope in changed:
            if scope.queued:
                self._services.index_later(scope.address, patience=max(deadline - time.monotonic(), 0))
        return [fact for facts in changed.values() for fact in facts]

    def validate(self, receipts: Iterable[Any]) -> builtins.list[bool]:
        """For each receipt, whether its fact is still usable and still has that text."""
        return [fact is not None for fact in Receipts(self._services, self._address).current(receipts)]

    def operation(self, key: str) -> Operation | None:
        """What became of a key: its state, ids and usage. None if it wrote nothing."""
        return remembering.operation(self._services, self._address, checks.key(key) or check_id(key, "key"))

    def discard(self, key: str) -> Operation:
        """Abandon an unfinished capture. Its text is dropped, and its pending facts are disabled."""
        id_ = operations.operation_id(self._address, checks.key(key) or check_id(key, "key"))
        self._services.write(self._address, lambda scope: remembering.discard(scope, id_), create=False)
        found = self.operation(key)
        assert found
        return found

    aadd = twin(add)
    aadd_many = twin(add_many)
    aremember = twin(remember)
    aextract = twin(extract)
    aadopt = twin(adopt)
    aget = twin(get)
    alist = twin(list)
    asearch = twin(search)
    aprofile = twin(profile)
    aas_model = twin(as_model)
    aupdate = twin(update)
    aset_state = twin(set_state)
    apin = twin(pin)
    aannotate = twin(annotate)
    adelete = twin(delete)
    ahistory = twin(history)
    areview = twin(review)
    aresolve = twin(resolve)
    alink = twin(link)
    alinks = twin(links)
    arevoke = twin(revoke)
    avalidate = twin(validate)
    aoperation = twin(operation)
    adiscard = twin(discard)
    aset_paused = twin(set_paused)

    async def apaused(self) -> bool:
        """`paused`, without blocking the event loop."""
        return await off_loop(lambda: self.paused)

    async def aepoch(self) -> int:
        """`epoch`, without blocking the event loop."""
        return await off_loop(lambda: self.epoch)

    def _screen(self, capture: remembering.Capture) -> remembering.Capture:
        with self._services.redacting():
            masked = turns.without_secrets(capture.turns)
        return replace(capture, turns=turns.without_private(masked), given=capture.turns)

    def _request(self, key: object, kind: str, *arguments: object) -> ChangeRequest:
        return ChangeRequest.of(self._address, checks.key(key), kind, *arguments)

    def _change(
        self, request: ChangeRequest, id_: str, version: int, work: Callable[[ScopeTx, FactRow], object]
    ) -> Fact:
        return self._write(request, id_, version, work)[0]

    def _write(
        self,
        request: ChangeRequest,
        id_: str,
        version: int,
        work: Callable[[ScopeTx, FactRow], object],
        prepared: Prepared | None = None,
    ) -> tuple[Fact, ScopeTx]:
        def change(scope: ScopeTx) -> Sequence[FactRow]:
            work(scope, record := scope.need(id_, version))
            return [record]

        done, scope = self._services.write(
            self._address,
            lambda scope: operations.once(scope, request, lambda: change(scope)),
            prepared=prepared,
            requests=[request],
        )
        return done[0], scope


def remember_turn(facts: Facts, messages: Any, frame: Frame, *, key: str, source: Source, said_at: When) -> list[Fact]:
    """Like `Facts.remember`, for one turn of a conversation whose earlier turns have left this frame."""
    capture = facts._screen(replace(_capture(messages, key, source, said_at), frame=frame))
    return remembering.remember(facts._services, facts._address, "remember", capture, "auto")


def address_of(facts: Facts) -> ScopeKey:
    """The address of these facts, for the journal's own operations."""
    return facts._address


def services_of(facts: Facts) -> Services:
    return facts._services


def _capture(
    messages: Any, key: object, source: object, said_at: When, metadata: object = None, expires_at: When = None
) -> remembering.Capture:
    said = checks.moment(said_at, "said_at")
    expiry = checks.expiry(checks.moment(expires_at, "expires_at"), said, "`said_at`")
    offset = checks.utc_offset(said_at)
    given = checks.source(source), said, checks.metadata(metadata), expiry
    return remembering.Capture(checks.key(key), turns.conversation(messages), *given, utc_offset=offset)


def checked_query(query: str, k: int, filters: Mapping[str, Any] | None, as_of: When) -> Query:
    if not isinstance(query, str):
        raise InvalidInputError("invalid_text", f"The query must be a string; got {type(query).__name__}.")
    return Query(query[:MAX_QUERY], checks.count(k, "k"), checks.filters(filters), checks.moment(as_of, "as_of"))
