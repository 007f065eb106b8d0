"""An agent whose side model gives the replies that a test sets."""

import json

from langgraph_memory import ExtractionPolicy
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, config
from tests.facts.kit import is_review


class Chat:
    """`label` is what each review says of every pair. `reply` is that of the next extractions, or their error."""

    def __init__(self, open_at, location, *, policy=None, **options):
        self.reply = {"memory": []}
        self.label = "independent"
        self.side = ScriptedModel(self._answer)
        policy = ExtractionPolicy(**{"extractor": "compact", **(policy or {})})
        self.memory = open_at(location, model=self.side, extraction=policy)
        self.facts = self.memory.facts("u")
        self.agent = Agent(self.memory, **options)
        self._reader = Agent(self.memory, capture=False)
        self._threads = 0

    def _answer(self, messages):
        if is_review(messages):
            pairs = json.loads(messages[1].text)["compare"]
            return json.dumps({"labels": {new: dict.fromkeys(others, self.label) for new, others in pairs.items()}})
        if callable(self.reply):
            return self.reply(messages)
        return self.reply if isinstance(self.reply, str | Exception) else json.dumps(self.reply)

    def tell(self, text, *facts, label="independent", reply=None, **fields):
        """Say something in a new thread. The extractor finds these facts and fields in it."""
        self.reply = reply or {"memory": list(facts), "fields": fields}
        self.label = label
        self.agent.say(text, to=self._new_thread())

    def ask(self, question):
        """Return what memory adds to a question in a new thread."""
        self._reader.say(question, to=self._new_thread())
        return self._reader.seen.removesuffix(question)

    def search_history(self, query):
        return self._reader.use("history_search", to=self._new_thread(), query=query, scope="threads").text

    def find(self, text):
        (fact,) = self.facts.list(state=None, contains=text)
        return fact

    @property
    def codes(self):
        return [event.code for event in self.agent.events if event.kind == "fallback"]

    @property
    def extractions(self):
        return [prompt for prompt in self.side.prompts if not is_review(prompt)]

    def _new_thread(self):
        self._threads += 1
        return config(f"t{self._threads}")
