"""The lifecycle against a model that is too simple to share its mistakes."""

import uuid
from dataclasses import dataclass, field
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.conftest import THOROUGH
from tests.facts.kit import code, day

SOURCES = st.sampled_from("abcdef")
PICK = st.integers(0, 50)


@dataclass
class Model:
    id: str
    topic: str | None
    start: int
    wordings: list = field(default_factory=list)  # (text, source), oldest first
    on: bool = True
    deleted: bool = False


def test_the_lifecycle_matches_a_simple_model(location, memory):
    class Lifecycle(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.facts = memory.facts(uuid.uuid4().hex)
            self.models, self.revoked, self.keys, self.receipts = [], set(), {}, []

        def text_of(self, model):
            return next((text for text, source in model.wordings[::-1] if source not in self.revoked), None)

        def expected(self):
            live = [model for model in self.models if model.on and not model.deleted and self.text_of(model)]
            holders = {model.topic or model.id: model for model in sorted(live, key=lambda model: model.start)}
            return {model.id: self.text_of(model) for model in holders.values()}

        def pick(self, number, plain=False):
            found = [m for m in self.models if not m.deleted and self.text_of(m) and not (plain and m.topic)]
            return (
                (found[number % len(found)], self.facts.get(found[number % len(found)].id)) if found else (None, None)
            )

        @rule(source=SOURCES, topic=st.sampled_from([None, "home", "home", "job"]), start=st.integers(0, 5))
        def add(self, source, topic, start):
            text = f"fact {len(self.receipts)}"
            given = {"source": source, "topic": topic, "valid_from": day(1) + timedelta(start), "key": text}
            if source in self.revoked:
                assert code(self.facts.add, text, **given) == "source_revoked"
                return
            fact = self.facts.add(text, **given)
            self.models.append(Model(fact.id, topic, start, [(text, source)]))
            self.keys[text] = given, fact.id
            self.receipts.append((fact.receipt, text))

        @precondition(lambda self: self.keys)
        @rule(number=PICK)
        def retry(self, number):
            text = list(self.keys)[number % len(self.keys)]
            assert self.facts.add(text, **self.keys[text][0]).id == self.keys[text][1]

        @rule(number=PICK, source=SOURCES)
        def update(self, number, source):
            model, fact = self.pick(number)
            if model and source not in self.revoked:
                text = f"fact {len(self.receipts)}"
                self.receipts.append(
                    (self.facts.update(fact.id, text, version=fact.version, source=source).receipt, text)
                )
                model.wordings.append((text, source))

        @rule(number=PICK)
        def annotate(self, number):
            model, fact = self.pick(number)
            if model:
                self.facts.annotate(fact.id, {"n": number}, version=fact.version)

        @rule(number=PICK, state=st.sampled_from(["active", "pending", "disabled", "deleted"]))
        def switch(self, number, state):
            model, fact = self.pick(number, plain=True)
            if model and state == "deleted":
                self.facts.delete(fact.id, version=fact.version)
                model.deleted = True
            elif model:
                self.facts.set_state(fact.id, state, version=fact.version)
                model.on = state == "active"

        @rule(source=SOURCES)
        def revoke(self, source):
            self.facts.revoke(source)
            self.revoked.add(source)

        @invariant()
        def agrees(self):
            expected = self.expected()
            assert {fact.id: fact.text for fact in self.facts.list()} == expected
            assert {hit.fact.id: hit.fact.text for hit in self.facts.search("fact", k=99)} == expected
            holding = [expected.get(receipt["id"]) == text for receipt, text in self.receipts]
            assert self.facts.validate([receipt for receipt, _ in self.receipts]) == holding

    examples = 6 if "://" in location and not THOROUGH else 20
    run_state_machine_as_test(Lifecycle, settings=settings(max_examples=examples, stateful_step_count=25))
    memory.drain()
    assert memory.reconcile(repair=False).ok
