import itertools

import pytest

from tests.agents import Agent, config


@pytest.fixture
def tell(memory):
    """Says some things in a new thread. A pair is a message and the reply to it."""
    numbers = itertools.count()

    def say(*turns, user="u", **options):
        agent, thread = Agent(memory, window=128_000, **options), f"told{next(numbers)}"
        for turn in turns:
            agent.say(*([turn] if isinstance(turn, str) else turn), to=config(thread, user))
        return thread

    return say


@pytest.fixture
def ask(memory):
    """Gives what memory adds to a request in a new thread that captures nothing."""
    numbers = itertools.count()

    def added(request, user="u", **options):
        agent = Agent(memory, **{"window": 128_000, "capture": False, **options})
        agent.say(request, to=config(f"asked{next(numbers)}", user))
        return agent.prompts[-1][-1].text.removesuffix(request)

    return added
