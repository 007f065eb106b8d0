"""A secret is still one when it is repeated without the words that showed it to be."""

from langgraph_memory import AgentMemory
from tests.agents import Agent, call, calls, config
from tests.graph.test_secrets import SAID, VALUE, Recording, texts


def test_a_secret_that_the_user_repeats_later_is_masked(tmp_path, kind):
    embeddings = Recording()
    with AgentMemory(tmp_path, embeddings=embeddings) as memory:
        agent = Agent(memory, kind)
        for text in (SAID, "Fine", "I row on Sundays.", f"My padlock rejects {VALUE} every morning."):
            agent.say(text)
        assert VALUE in agent.seen
        assert "My padlock rejects [secret] every morning." in texts(memory)
        assert VALUE not in str(embeddings.sent)


def test_a_tools_secret_that_a_reply_repeats_stays_in_its_thread(memory, kind):
    agent = Agent(memory, kind)
    agent.say("Get the settings", calls(call("fetch", label="postgres://app:Wr3nfeather9@db.local/app")), "Done")
    agent.say("What now?", "Type Wr3nfeather9 into the login box.")
    agent.say("And then?", "Close the login box.")
    found = agent.use("history_search", config("other"), query="login box", scope="threads").text
    assert "Close the login box" in found and "Wr3nfeather9" not in found


def test_a_secret_is_still_known_after_many_others(memory):
    agent = Agent(memory, window=100_000)
    agent.say(SAID)
    for number in range(25):
        agent.say(" ".join(f"The password is Heron{number}x{other}." for other in range(10)))
    agent.say(f"My padlock rejects {VALUE} every morning.")
    assert "My padlock rejects [secret] every morning." in texts(memory)
