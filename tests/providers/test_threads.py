"""Whatever happens to a thread, no provider refuses its prompts, and between rewrites each extends the last."""

import itertools
import json
import os

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, RemoveMessage

from langgraph_memory import CompactionPolicy, JournalMiddleware, MemoryNodes
from langgraph_memory.testing import ScriptedModel
from tests.agents import config, fetch, prose, wired
from tests.conftest import THOROUGH
from tests.providers.mocks import MOCKS
from tests.providers.mocks.base import Reply

EXAMPLES = int(os.environ.get("PROVIDER_THREADS", 3 if THOROUGH else 2))  # for each provider
WINDOW = 5_000
SYSTEM = "Be kind."
_threads = itertools.count()

WORDS = st.sampled_from([3, 3, 250, 1_500])
CALLS = st.one_of(
    st.builds(lambda words: ("fetch", {"words": words}), WORDS),
    st.builds(lambda words: ("fetch", {"label": prose(words)}), st.sampled_from([3, 100])),
    st.builds(lambda key, n: ("note_add", {"text": f"Step {n}", "key": key}), st.sampled_from("ab"), st.integers(0, 9)),
    st.just(("memory_search", {"query": "pet"})),
    st.just(("history_search", {"query": "cat"})),
)
STEPS = st.builds(Reply, st.sampled_from(["", "Let me look."]), st.lists(CALLS, min_size=1, max_size=2))
TURNS = st.tuples(st.just("say"), WORDS, st.lists(STEPS, max_size=3), WORDS, st.booleans())
CHANGES = st.tuples(
    st.sampled_from(["learn", "revoke", "erase", "note", "edit", "remove", "fork", "compact", "restart"]),
    st.integers(0, 20),
)
ROUNDS = st.lists(st.tuples(st.lists(CHANGES, max_size=2), TURNS), min_size=3, max_size=6)


def say(words=3, *steps, reply=3, streamed=False):
    return "say", words, [Reply("", list(calls)) for calls in steps], reply, streamed


def page(words):
    return [("fetch", {"words": words})]


NOTE = [("note_add", {"text": "Ship it", "key": "a"}), ("fetch", {"label": prose(100)})]
CHANGING = [
    *(
        ("learn", 0),
        say(),
        ("learn", 0),
        say(3, NOTE, streamed=True),
        ("note", 0),
        ("restart", 0),
        say(),
        ("revoke", 0),
        say(),
    ),
    *(("edit", 1), say(streamed=True), ("erase", 0), say(), ("remove", 2), say(), ("fork", 1), say(), say()),
]
FILLING = [
    *(("learn", 0), say(3, NOTE, page(400), page(400)), ("learn", 0), say(400, page(400), streamed=True)),
    *(say(500, reply=500), ("compact", 0), say(500, reply=1_500), ("compact", 0), say(), ("compact", 0)),
    *(say(3, page(1_500), page(1_500), page(1_500), page(1_500), streamed=True), say()),
]


class Thread:
    """A thread with one provider. Each public method is something that its user or its application does."""

    def __init__(self, memory, mock, kind, *, evict=False):
        self.memory, self.mock, self.kind = memory, mock, kind
        self.user = f"user{next(_threads)}"
        self.config, self.facts = config(self.user, self.user), memory.facts(self.user)
        self.known, self.gone, self.ends, self.steps = [], [], [], set()
        self.rewrites = set()  # the numbers of the requests that need not extend the one before
        self._numbers = itertools.count()
        mock.reset()
        mock.window = WINDOW
        self.options = {"window": WINDOW, "capture": False, "compaction": CompactionPolicy(evict=evict)}
        self.restart()

    def restart(self, _=None):
        """Build the graph again, as a new worker would."""
        memory, mock, options = self.memory, self.mock, self.options
        if self.kind == "middleware":
            self.controls = JournalMiddleware(memory, on_event=self._heard, **options)
            self.graph = create_agent(
                mock.chat, [fetch], system_prompt=SYSTEM, middleware=[self.controls], checkpointer=memory.checkpointer
            )
        else:
            self.controls = MemoryNodes(memory, tools=[fetch], system_prompt=SYSTEM, on_event=self._heard, **options)
            model = mock.chat.bind_tools([fetch, *self.controls.tools])
            self.graph = wired(self.controls, model, [fetch], memory.checkpointer)

    def _heard(self, event):
        if event.kind in ("step", "committed"):
            self.steps.add(event.step)
            self._rewritten()

    def _rewritten(self):
        self.rewrites.add(len(self.mock.contexts))

    def _mark(self):
        return f"MARK{next(self._numbers)}X"

    def _pick(self, number):
        messages = self.graph.get_state(self.config).values.get("messages")
        return messages[number % len(messages)] if messages else None

    def say(self, words, steps, reply, streamed):
        mock, first = self.mock, len(self.mock.contexts)
        mock.script = [*steps, Reply(f"{self._mark()} {prose(reply)}")]
        turn = {"messages": [HumanMessage(f"{self._mark()} What is my pet called? {prose(words)}")]}
        list(self.graph.stream(turn, self.config, stream_mode="messages" if streamed else "updates"))
        self.config = config(self.user, self.user)
        self.ends.append(self.graph.get_state(self.config).config)
        assert not mock.refusals and not mock.script
        for at in range(first, len(mock.contexts)):
            assert not [text for text in self.gone if text in json.dumps(mock.contexts[at])]
            if at and at not in self.rewrites:
                assert mock.contexts[at][: len(mock.contexts[at - 1])] == mock.contexts[at - 1]

    def learn(self, _):
        self.known.append(self.facts.add(f"My pet is called {self._mark()}"))

    def revoke(self, number):
        if fact := self._withdrawn(number):
            self.facts.set_state(fact.id, "disabled", version=fact.version)

    def erase(self, number):
        if fact := self._withdrawn(number):
            self.memory.erase(self.user, fact=fact)

    def _withdrawn(self, number):
        if not self.known:
            return None
        fact = self.known.pop(number % len(self.known))
        self.gone.append(fact.text)
        self._rewritten()
        return fact

    def note(self, _):
        if self.ends and "checkpoint_id" not in self.config["configurable"]:
            self.controls.notebook(self.graph, self.config).add(f"Remember {self._mark()}")

    def edit(self, number):
        """Change a message's text in place, as an application that keeps the rest of the message would."""
        if message := self._pick(number):
            content = "Edited"
            if isinstance(message.content, list):
                blocks = message.content
                content = [each | {"text": "Edited"} if each["type"] == "text" else each for each in blocks]
            self._update(message.model_copy(update={"content": content}))

    def remove(self, number):
        if message := self._pick(number):
            self._update(RemoveMessage(message.id))

    def _update(self, message):
        last = "remember" if self.kind == "nodes" else "tools"
        saved = self.graph.update_state(self.config, {"messages": [message]}, as_node=last)
        self._go_to(saved)

    def fork(self, number):
        if self.ends:
            self._go_to(self.ends[number % len(self.ends)])

    def _go_to(self, saved):
        self.config = {**self.config, "configurable": {**saved["configurable"], "user_id": self.user}}
        self._rewritten()

    def compact(self, _):
        if self.ends and "checkpoint_id" not in self.config["configurable"]:
            self.controls.compact_now(self.graph, self.config)

    def play(self, actions):
        for name, *arguments in actions:
            getattr(self, name)(*arguments)
        return self


@pytest.fixture
def memory(open_memory):
    return open_memory(model=ScriptedModel(f"They talked. {prose(150)}", profile={"max_input_tokens": 100_000}))


def in_turn(*kinds):
    """Each provider with one kind of graph, taking turns, since all pairs would take too long."""
    return pytest.mark.parametrize(("provider", "kind"), list(zip(MOCKS, itertools.cycle(kinds))))


@in_turn("middleware", "nodes")
def test_recall_notes_revocation_edits_and_forks_are_accepted(memory, mock, kind):
    thread = Thread(memory, mock, kind).play(CHANGING)
    assert len(thread.rewrites) == 5
    read = json.dumps(mock.contexts)
    assert "My pet is called MARK0X" in read and "<memory_notes>" in read


@in_turn("nodes", "middleware")
def test_every_step_of_compaction_is_accepted(memory, mock, kind):
    thread = Thread(memory, mock, kind).play(FILLING)
    assert thread.steps >= {"stub", "hide", "summarise", "roll_up", "progress"}


@pytest.mark.parametrize("provider", ["openai_chained", "anthropic"])
def test_a_reply_that_the_application_edited_is_read_as_edited(memory, mock):
    Thread(memory, mock, "middleware").play([say(), ("edit", 1), say()])
    read = json.dumps(mock.contexts[-1])
    assert "Edited" in read and "MARK0X" not in read


def test_any_thread_is_accepted(memory, mock, provider):
    # A failure is not shrunk, as each thread takes about a second.
    @seed(provider)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(ROUNDS, st.sampled_from(["middleware", "nodes"]), st.booleans())
    def run(rounds, kind, evict):
        actions = [action for changes, turn in rounds for action in (*changes, turn)]
        Thread(memory, mock, kind, evict=evict).play(actions)

    run()
