"""Telling lasting statements by their meaning: by how near they are to lasting examples and to passing ones.

The examples go through the user's own embedder, so this works in whichever languages that does.
"""

from collections.abc import Sequence
from typing import Any

from langgraph_memory.background import report
from langgraph_memory.errors import BudgetExceededError, ProviderError
from langgraph_memory.facts.indexing.vectors import Vectors, upkeep
from langgraph_memory.facts.sentences import Kind
from langgraph_memory.facts.storage.analysis import Prepared, part_of
from langgraph_memory.facts.storage.spec import IndexSpec, set_setting, setting
from langgraph_memory.index import Vector
from langgraph_memory.search.arrays import Array
from langgraph_memory.search.vectors import WHOLE, unit, unpack

_SETTING = "recall_traits"
_VITAL = [
    "I have a serious allergy and must not eat certain foods.",
    "I have a chronic medical condition.",
    "I take prescription medicine every day.",
    "That ingredient makes me very sick.",
    "I have a disability and cannot walk far.",
    "My joints hurt because of an old injury.",
    "My doctor told me to stay off it.",
    "I don't eat or drink that, because of my religion.",
    "I have poor eyesight and hearing.",
    "I suffer from anxiety and panic attacks.",
]
_LASTING = [
    "My name is Sam and I am forty years old.",
    "I live in a small flat in the city.",
    "I work as an engineer at a large company.",
    "I am married and we have two children.",
    "I have a dog and a cat.",
    "I can't stand loud, crowded places.",
    "That kind of thing is not for me, and I stay away from it.",
    "My favourite music is jazz.",
    "I don't own a car and never drive.",
    "Money is tight, so I only buy cheap things.",
    "English is not my first language.",
    "Keep your answers short and plain.",
    "Our team uses only this programming language and database.",
    "I get up early every morning.",
]
_PASSING = [
    "I'm thinking of trying something new this weekend.",
    "I'll definitely check those out.",
    "That sounds like a great idea.",
    "I went to an event last week and it was fun.",
    "I just bought one yesterday.",
    "I'm planning a trip next month.",
    "I'm getting an error when I run the code.",
    "My order has not arrived yet.",
    "I'm not sure which option to choose.",
    "I'm working on a presentation for tomorrow.",
    "I tried that and it didn't work.",
    "I'm excited to get started.",
    "I've been looking into it lately.",
    "Here is the text of the document.",
]


class Traits:
    """The examples are embedded once for each build of the index, and two directions are kept of them."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors
        self._known: dict[str, Any] = {}

    def weigh(self, prepared: Prepared) -> None:
        """Set the `points` of the statements in the user's own words that have been embedded."""
        statements = [
            (analysis, span.start, parts.get(part_of(span.start), parts[WHOLE]))
            for analysis in prepared.analyses.values()
            if analysis.is_spoken and (parts := prepared.vectors_of(analysis))
            for span in analysis.spans
            if span.kind == Kind.STATES
        ]
        if prepared.spec:
            found = self._points(prepared.spec, [vector for _, _, vector in statements])
            for (analysis, start, _), points in zip(statements, found, strict=True):
                analysis.points[start] = points

    def _points(self, spec: IndexSpec, statements: Sequence[bytes]) -> list[int]:
        """Give what the meaning of each statement adds to its weight, or takes from it."""
        if not statements:
            return []
        try:
            found, directions = unpack(statements, spec.size), self._directions(spec)
        except (BudgetExceededError, ProviderError) as error:
            report("index", error, "These statements are weighed by their form alone.")
            return [0] * len(statements)
        (lasting, trust), (vital, vital_trust) = (
            ((found * gap).sum(1) - origin, trust) for gap, origin, trust in directions
        )
        points = trust * (50 * lasting - 12).clip(-12, 20) + vital_trust * (70 * vital - 22).clip(0, 25)
        return [round(each) for each in points.tolist()]

    def _directions(self, spec: IndexSpec) -> list[tuple[Vector, float, float]]:
        db = self._vectors.db
        if self._known.get("build") != spec.build:
            self._known = db.read(lambda tx: setting(tx, _SETTING)) or {}
        if self._known.get("build") != spec.build:
            found = unit(self._vectors.embed(spec, [*_VITAL, *_LASTING, *_PASSING], upkeep())[1])
            directions = [_direction(found[:at], found[at:]) for at in (len(_VITAL) + len(_LASTING), len(_VITAL))]
            known = {"build": spec.build, "directions": directions}
            db.write(lambda tx: set_setting(tx, _SETTING, known))
            self._known = known
        return list(self._known["directions"])


def _direction(ones: Array, zeros: Array) -> tuple[Vector, float, float]:
    """Give a direction and an origin by which the two groups score 1 and 0, and how far to trust such scores.

    Trust comes from how well the groups stand apart when no example is compared with itself. An embedder that knows
    only words, and nothing of meaning, earns none.
    """
    first, second = ones.mean(0), zeros.mean(0)
    gap = first - second
    size = float(gap @ gap) or 1
    within = sum((len(group) * mean @ mean - 1) / (len(group) - 1) for group, mean in ((ones, first), (zeros, second)))
    apart = float(within - 2 * first @ second) / size
    return (gap / size).tolist(), float(gap @ second) / size, min(max((apart - 0.38) / 0.12, 0), 1)
