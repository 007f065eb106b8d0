"""Deciding which parts of which facts are shown, and in which block. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from langgraph_memory.context.messages import Item
from langgraph_memory.context.prompt import lines
from langgraph_memory.context.supply import FactRef, fact_refs
from langgraph_memory.context.text import one_line
from langgraph_memory.facts.sentences import Kind
from langgraph_memory.memo import Memo
from langgraph_memory.providers import speech
from langgraph_memory.recall.candidates import Candidate, Part, Pool
from langgraph_memory.recall.corrections import Corrections
from langgraph_memory.recall.values import Need

_speeches = Memo[int](50_000)  # by a message's digest, since each turn compares candidates with all that is in view


@dataclass(frozen=True, slots=True)
class Line:
    """The parts of one fact that are to be shown."""

    parts: frozenset[Part]
    why: str
    in_profile: bool
    tokens: int = 0


@dataclass
class Selection:
    """The lines chosen so far. A statement is added together with its corrections, or not at all.

    Attributes:
        count: Counts the tokens of a text.
        thread: The name of the thread whose prompt this is.
    """

    pool: Pool
    need: Need
    count: Callable[[str], int]
    thread: str
    chosen: dict[Candidate, Line] = field(default_factory=dict)
    left_out: dict[Candidate, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._tokens: Counter[bool] = Counter()  # of each block, by whether it is the profile
        remark = lines.OF_SHARED * any(each.shared for each in self.pool.candidates)
        self.wrapping = self.count(lines.FACTS_WRAPPING + remark), self.count(lines.PROFILE_WRAPPING + remark)
        self.corrections = Corrections(self.pool)
        self.in_view = {part for candidate, parts in self._shown() for part in parts or candidate.parts}

    def tokens(self, *, profile: bool | None = None) -> int:
        """Count the profile, the recalled block, or with None both."""
        return sum(self._tokens.values()) if profile is None else self._tokens[profile]

    def is_new(self, part: Part) -> bool:
        return part not in self.in_view and not (part.of in self.chosen and part in self.chosen[part.of].parts)

    def cost(self, candidate: Candidate, parts: Iterable[Part]) -> int:
        return self.count(lines.line(_ref(candidate, parts, ""), candidate.text, candidate.fact.speaker)) + 1

    def add(self, parts: Sequence[Part], why: str, *, in_profile: bool, room: float) -> bool:
        """Show these parts of one fact, if they and their corrections take no more than `room` further tokens."""
        candidate, parts = parts[0].of, [part for part in parts if self.is_new(part)]
        if not parts:
            return False
        changes = {candidate: self._extended(self.chosen.get(candidate), parts, why, in_profile)}
        if self._growth(changes).total() <= room:
            corrections = [later for part in parts for later in self.corrections.of(part)]
            above = [later for later in corrections if later in self.in_view and not self._is_request(later.of)]
            if above and why == "lasting":  # it would stand after its correction, and nothing asks for it
                self.left_out.setdefault(candidate, "corrected")
                return False
            for later in corrections:
                if not self._is_request(later.of):
                    line = changes.get(later.of) or self.chosen.get(later.of)
                    changes[later.of] = self._extended(line, [later], "correction", in_profile)
        if (growth := self._growth(changes)).total() > room:
            self.left_out.setdefault(candidate, "no room")
            return False
        self.chosen |= changes
        self._tokens.update(growth)
        return True

    def correct_earlier_lines(self, room: int) -> None:
        """Add statements that look like corrections of something in view.

        A line came with the corrections that were known then. So an older statement that is only now among the
        candidates must show a sign of change, or each turn would bring more restatements of what is in view.
        """
        here = sorted({each.fact.at for each in self.pool.candidates if self._is_from_here(each)})
        since = here[-2] if here[1:] else 0  # the last turn's time may be after its recall
        news = {
            part
            for each in self.pool.candidates
            for part in each.statements
            if (each.fact.updated_at > since or part.span.changes or part.span.subjects) and self.is_new(part)
        }
        for part in self.corrections.corrected(self.in_view, news):
            for later in filter(news.__contains__, self.corrections.of(part)):
                self.add([later], "correction", in_profile=False, room=room - self.tokens())

    def refs(self, *, profile: bool) -> list[FactRef]:
        """Give the references of one block, oldest first."""
        ordered = sorted(self.chosen, key=lambda candidate: candidate.order)
        late = {candidate for candidate in ordered if not self.chosen[candidate].in_profile}
        for candidate in ordered:  # The profile stands first, so it cannot hold a correction of a recalled line.
            for part in self.chosen[candidate].parts if candidate in late else ():
                late.update(later.of for later in self.corrections.of(part))
        wanted = (candidate for candidate in ordered if (candidate not in late) == profile)
        return [_ref(candidate, self.chosen[candidate].parts, self.chosen[candidate].why) for candidate in wanted]

    def passed_over(self, best: Iterable[Candidate]) -> list[FactRef]:
        """Give references to those of `best` that are not shown, each with the reason."""
        return [
            _ref(
                each,
                each.parts,
                "in view" if self.in_view.intersection(each.parts) else self.left_out.get(each, "weak"),
            )
            for each in best
            if each not in self.chosen
        ]

    def _growth(self, changes: dict[Candidate, Line]) -> Counter[bool]:
        """Give the tokens that these lines would add to each block. A block's first line brings its wording."""
        blocks = {line.in_profile for line in changes.values()}
        growth = Counter({block: self.wrapping[block] for block in blocks if not self._tokens[block]})
        for candidate, line in changes.items():
            growth[line.in_profile] += line.tokens - (self.chosen[candidate].tokens if candidate in self.chosen else 0)
        return growth

    def _extended(self, line: Line | None, parts: Sequence[Part], why: str, in_profile: bool) -> Line:
        line = line or Line(frozenset(), why, in_profile)
        both = line.parts.union(parts)
        return line if both == line.parts else replace(line, parts=both, tokens=self.cost(parts[0].of, both))

    def _is_request(self, candidate: Candidate) -> bool:
        return one_line(candidate.text) == one_line(self.need.request)

    def _is_from_here(self, candidate: Candidate) -> bool:
        return bool(candidate.fact.message_ids) and not candidate.shared and candidate.fact.source == self.thread

    def _shown(self) -> Iterable[tuple[Candidate, list[Part] | None]]:
        """Give the facts that the prompt holds already, and which of their parts; None for all."""
        need = self.need
        said = {_hash_of_speech(item) for item in need.visible.values() if item.role == "user"}
        read = {(receipt["id"], receipt["version"]) for receipt in need.read}
        excerpted = {ref["id"] for supply in need.shown for ref in supply.get("excerpts", ()) if "thread" not in ref}
        refs: dict[tuple[str, int], list[FactRef]] = {}
        for ref in fact_refs(list(need.shown)):
            refs.setdefault((ref["id"], ref["version"]), []).append(ref)
        for candidate in self.pool.candidates:
            fact = candidate.fact
            key, ids = (fact.id, fact.version), fact.message_ids
            is_here = self._is_from_here(candidate)
            is_said = (is_here and all(map(need.visible.__contains__, ids))) or hash(one_line(candidate.text)) in said
            if key in read or (is_said and not fact.pinned) or (is_here and fact.spoken and ids[0] in excerpted):
                yield candidate, None
            for ref in refs.get(key, ()):
                bounds = ref.get("spans") or [[0, len(candidate.text)]]
                if parts := [each for each in candidate.parts if any(a <= each.span.start < b for a, b in bounds)]:
                    yield candidate, parts


def _hash_of_speech(item: Item) -> int:
    return _speeches.get(item.digest) or _speeches.keep(item.digest, hash(one_line(speech(item.message))))


def worth_showing(candidate: Candidate) -> list[Part]:
    return [part for part in candidate.parts if part.span.kind != Kind.SMALL_TALK]


def _ref(candidate: Candidate, parts: Iterable[Part], why: str) -> FactRef:
    fact, wanted = candidate.fact, set(parts)
    by = "user" if fact.spoken else "noted" if fact.inferred else "saved"
    ref = FactRef(id=fact.id, version=fact.version, at=fact.at // 1_000_000, by=by, why=why)
    if candidate.shared:
        ref["scope"] = candidate.shared
    if len(wanted) < len(candidate.parts):
        ref["spans"], follows = [], False
        for part in candidate.parts:
            if part in wanted and follows:
                ref["spans"][-1][1] = part.span.stop
            elif part in wanted:
                ref["spans"].append([part.span.start, part.span.stop])
            follows = part in wanted
    return ref
