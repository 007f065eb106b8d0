"""Adding facts that the caller has written: one, many, or those of a Mem0 user."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.documents import Document

from langgraph_memory.dates.clock import read_offset
from langgraph_memory.errors import InvalidInputError
from langgraph_memory.events import logger
from langgraph_memory.facts import checks, turns
from langgraph_memory.facts.indexing.vectors import store_errors
from langgraph_memory.facts.recovery import recover
from langgraph_memory.facts.services import Services, raise_if_fatal
from langgraph_memory.facts.storage import lifecycle, operations
from langgraph_memory.facts.storage.operations import ChangeRequest
from langgraph_memory.facts.storage.records import FactRow, Wording
from langgraph_memory.facts.storage.spec import IndexSpec
from langgraph_memory.facts.storage.transaction import ScopeKey, ScopeTx
from langgraph_memory.facts.values import DAY, Fact, Source
from langgraph_memory.ids import MAX_ID_CHARS
from langgraph_memory.index.mem0.store import Mem0Store
from langgraph_memory.transcripts.formats.mem0 import is_assistants

MAX_BATCH = 100_000
ARGUMENTS = ("text", "key", "source", "topic", "state", "metadata", "valid_from", "expires_at", "pinned")
_MEM0_FIELDS = ("data", "hash", "text_lemmatized", "created_at", "updated_at", "user_id", "expiration_date")


@dataclass(frozen=True, slots=True)
class Draft:
    """A fact whose arguments have been checked."""

    request: ChangeRequest
    record: FactRow
    dated: bool
    arguments: tuple[object, ...]

    def create(self, scope: ScopeTx) -> FactRow:
        # The record is copied, since a transaction may be run again.
        start = self.record.valid_from if self.dated else scope.now
        offset = self.record.wording.utc_offset if self.dated else read_offset(scope.tx.clock)
        wording = replace(self.record.wording, utc_offset=offset)
        return lifecycle.create(scope, replace(self.record, wording=wording, valid_from=start))


def arguments_of(item: object) -> dict[str, Any]:
    """Read one item of a batch, which is a text, a dict of `add`'s arguments or a LangChain document."""
    if isinstance(item, Document):
        source = item.metadata.get("source")
        is_id = isinstance(source, str) and 0 < len(source) <= MAX_ID_CHARS
        return {"text": item.page_content, "metadata": item.metadata, "source": source if is_id else None}
    return dict(item) if isinstance(item, Mapping) else {"text": item}


def draft(address: ScopeKey, given: dict[str, Any]) -> Draft:
    wording = Wording.of(checks.text(given.get("text")), checks.source(given.get("source")))
    state = checks.choice(given.get("state", "active"), ("active", "pending", "disabled"), "state")
    topic, metadata = checks.name(given.get("topic"), "topic"), checks.metadata(given.get("metadata"))
    start, expiry = (checks.moment(given.get(name), name) for name in ("valid_from", "expires_at"))
    checks.expiry(expiry, start)
    wording.utc_offset = checks.utc_offset(given.get("valid_from"))
    pinned = checks.flag(given.get("pinned", False), "pinned")
    # A pin joins the arguments only if it is set, so that keys which were stored before pins existed still match.
    pin = ["pinned"] if pinned else []
    arguments = wording.text, wording.source, wording.revision, state, topic, metadata, start, expiry, *pin
    record = FactRow(wording, uuid.uuid4().hex, state, start or 0, topic, metadata, expiry, pinned=pinned)
    record.reason = "manual" if state == "disabled" else None
    key = checks.key(given.get("key"))
    return Draft(ChangeRequest.of(address, key, "add", *arguments), record, start is not None, (key, *arguments))


def add(
    services: Services, address: ScopeKey, drafts: Sequence[Draft], whole: ChangeRequest | None = None
) -> list[Fact]:
    """Store all the drafts or none of them. `whole` is the request for the batch, if the caller gave it a key."""

    def plan(scope: ScopeTx) -> tuple[list[Fact] | None, list[Wording], IndexSpec | None]:
        if whole and (row := operations.earlier(scope, [whole]).get(whole.id)):
            return operations.replay(scope, row.result), [], None
        known = operations.earlier(scope, [each.request for each in drafts])
        fresh = [each.record.wording for each in drafts if each.request.id not in known]
        if not fresh and not whole:
            return operations.replay(scope, [known[each.request.id].result[0] for each in drafts]), [], None
        for wording in fresh:
            scope.refuse_revoked(wording.cited)
        return None, fresh, scope.spec or IndexSpec.read(scope.tx)

    def commit(scope: ScopeTx) -> list[Fact]:
        if whole and (row := operations.earlier(scope, [whole]).get(whole.id)):
            return operations.replay(scope, row.result)
        known = operations.earlier(scope, [each.request for each in drafts])
        made = {id_: operations.replay(scope, row.result)[0] for id_, row in known.items()}
        for each in drafts:
            if each.request.id not in made:
                scope.operation = each.request.id
                fact = made[each.request.id] = each.create(scope).to_fact()
                operations.record(scope, each.request, [(fact.id, fact.version)])
        result = [made[each.request.id] for each in drafts]
        if whole:
            operations.record(scope, whole, [(fact.id, fact.version) for fact in result])
        return result

    result, fresh, spec = services.read(address, plan)
    if result is not None:
        return result
    paying = (whole or drafts[0].request).id if whole or len(drafts) == 1 else None
    prepared = services.indexer.prepare(spec, fresh, address.payer(paying))
    raise_if_fatal(prepared)
    result, scope = services.write(address, commit, prepared=prepared, requests=[draft.request for draft in drafts])
    services.index(scope, paying)
    recover(services, scope)
    return result


def adopt(services: Services, address: ScopeKey, mem0_user_id: str) -> list[Fact]:
    """Copy one Mem0 user's memories into a scope. Each has a key made from its Mem0 id, so it is copied once."""
    store = services.backends.store
    if not isinstance(store, Mem0Store):
        raise InvalidInputError("no_mem0", "Adopting needs your Mem0 client: open the memory with mem0=.")
    spec = services.vectors.known_spec() or services.vectors.embed(None, [], address.payer())[0]
    with store_errors():
        found = store.rows.list_every_row(mem0_user_id, spec.size)
    rows = [row for row in found if not is_assistants(row.payload)]
    if len(rows) < len(found):
        logger.warning("adopt left out %d memories that Mem0 marks as the assistant's", len(found) - len(rows))
    rows.sort(key=lambda row: (str(row.payload.get("created_at")), str(row.id)))
    drafts = [each for row in rows for each in _adopted(address, str(row.id), row.payload)]

    def still_new(scope: ScopeTx) -> list[Draft]:
        known = operations.find(scope, [each.request.id for each in drafts])
        fresh = [each for each in drafts if each.request.id not in known]
        return [each for each in fresh if not scope.is_revoked(each.record.wording.cited or Source(""))]

    def held(scope: ScopeTx) -> list[Fact]:
        known = operations.find(scope, [each.request.id for each in drafts])
        ids = [known[each.request.id].result[0][0] for each in drafts if each.request.id in known]
        now = scope.get_many(ids)
        return [now[id_].to_fact() for id_ in ids if id_ in now and not now[id_].withdrawn]

    add(services, address, services.read(address, still_new))
    return services.read(address, held)


def _adopted(address: ScopeKey, id_: str, payload: dict[str, Any]) -> list[Draft]:
    given: dict[str, Any] = {"source": Source("mem0", id_)}
    with suppress(InvalidInputError):
        flat = {name: value for name, value in payload.items() if name not in _MEM0_FIELDS and checks.is_scalar(value)}
        given["metadata"] = checks.metadata(flat)
    with suppress(InvalidInputError):
        checks.moment(payload.get("created_at"), "created_at")
        given["valid_from"] = payload.get("created_at")
    parts = [part for part in turns.split(str(payload.get("data") or "")) if part.strip()]
    drafts = [draft(address, {**given, "text": part, "key": f"adopt:{id_}:{n}"}) for n, part in enumerate(parts)]
    for each in drafts:
        each.record.adopted = True
        each.record.wording.inferred = "role" not in payload  # Mem0 records a role only with infer=False
        with suppress(InvalidInputError):
            last_day = checks.moment(payload.get("expiration_date"), "expiration_date")
            each.record.expires_at = None if last_day is None else last_day + DAY
    return drafts
