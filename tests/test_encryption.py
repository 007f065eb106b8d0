"""With an encrypting serde, no text and no plain hash of a text is stored, and everything works as without one."""

import tarfile
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
import zstandard
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from sqlalchemy import text

from langgraph_memory import AgentMemory, JournalSaver, JournalStore, StorageError
from langgraph_memory.context.messages import digest_of
from langgraph_memory.db.schema import metadata
from langgraph_memory.facts.storage.records import text_digest
from langgraph_memory.memory import parts_of
from langgraph_memory.migration import migrate
from langgraph_memory.search import keywords
from langgraph_memory.testing import HashEmbeddings
from tests.agents import Agent, call, calls, config
from tests.checkpoint.chats import aes

WORD = "quillon"
SAID = HumanMessage(f"My boat is called {WORD}", id="said")
PLAIN_HASHES = [keywords.term(WORD), text_digest(SAID.text), digest_of(SAID)]


class OwnEncryption(EncryptedSerializer):
    def dumps_typed(self, obj):
        return super().dumps_typed(obj)


def fill(memory):
    agent = Agent(memory)
    agent.say(SAID, calls(call("note_add", text=f"Paint {WORD}")), f"The boat {WORD} has a fine name.")
    agent.say("Thanks")
    agent.controls.compact_now(agent.graph, config())
    agent.use("history_search", query=WORD)
    facts = memory.facts("u")
    first = facts.add(f"Moors {WORD} at Ely", topic=WORD, metadata={WORD: WORD}, key=WORD)
    second = facts.remember([HumanMessage("I sail on Sundays", name=WORD)])[0]
    facts.link(first, second, WORD, note=WORD)
    third = facts.add("Owned a canoe")
    facts.set_state(third.id, "disabled", version=third.version, reason=WORD)
    memory.store.put(("notes", "u"), WORD, {WORD: f"Varnish {WORD}", "kind": "task"}, [WORD])
    memory.drain()


def observe(memory, thread):
    agent, facts = Agent(memory, capture=False), memory.facts("u")
    agent.say("What did you say about the name of my boat?", to=config(thread))
    return {
        "prompt": [line.partition("] ")[2] for line in agent.seen.splitlines()],
        "search": [(hit.fact.text, round(hit.score, 4)) for hit in facts.search(WORD)],
        "topic": [fact.metadata for fact in facts.list(topic=WORD)],
        "links": [link.note for link in facts.links(relation=WORD)],
        "reasons": [fact.reason for fact in facts.list(state="disabled")],
        "operation": facts.operation(WORD).usage.used,
        "history": [hit.text for hit in memory.history("t").search("boat")],
        "state": len(agent.graph.get_state(config()).values["messages"]),
        "store": [item.value for item in memory.store.search(("notes",), query=WORD, filter={"kind": "task"})],
    }


def stored(memory):
    """Every value as it is in its row, unpacked if it is only compressed, and every file's bytes."""
    db = parts_of(memory).db

    def read(tx):
        return [row for name in metadata.tables for row in tx.rows(text(f"SELECT * FROM {name}"), {})]

    found = []
    for value in (value for row in db.read(read) for value in row):
        found.append(value if isinstance(value, bytes) else str(value).encode())
        for unpack in (zlib.decompress, zstandard.decompress):
            with suppress(Exception):
                found.append(unpack(value))
    if db.backend.folder:
        found += [path.read_bytes() for path in db.backend.folder.rglob("*") if path.is_file()]
    return b" ".join(found)


def leaks(memory):
    """Which of the word and its hashes can be read. A hash may be in a row as digits, or in a packed value."""
    found = stored(memory)
    packed = [number.to_bytes(8, order, signed=True) for number in PLAIN_HASHES for order in ("big", "little")]
    return [
        sign for sign in (WORD.encode(), *(str(number).encode() for number in PLAIN_HASHES), *packed) if sign in found
    ]


@pytest.mark.parametrize("serde", [aes(), OwnEncryption(aes().cipher)], ids=["standard", "subclass"])
def test_a_database_is_converted_and_works_as_before(open_memory, location, serde):
    plain = open_memory()
    fill(plain)
    before = observe(plain, "before")
    assert len(leaks(plain)) >= 4 and all(before.values())
    plain.checkpointer.delete_thread("before")
    plain.close()

    memory = open_memory(serde=serde)
    assert observe(memory, "after") == before
    assert leaks(memory) == []


def test_a_new_database_stores_nothing_readable_and_can_be_erased(open_memory, location):
    memory = open_memory(serde=aes())
    fill(memory)
    assert all(observe(memory, "other").values()) and leaks(memory) == []
    assert WORD in "".join(memory.export("u"))
    assert memory.erase("u", text=WORD).complete and WORD not in "".join(memory.export("u"))


def test_a_missing_or_wrong_key_is_a_clear_error(open_memory, location):
    open_memory(serde=aes()).facts("u").add("Keeps bees")
    for serde, why in ((None, "no key was given"), (aes(b"x" * 16), "another key")):
        with pytest.raises(StorageError, match=why) as raised:
            open_memory(serde=serde).facts("u").list()
        assert raised.value.code == "undecodable"
        with JournalSaver(location, serde=serde) as saver, pytest.raises(StorageError, match=why):
            saver.get_tuple(config())
    with JournalStore(location, embeddings=HashEmbeddings()) as store, pytest.raises(StorageError, match="encrypted"):
        store.get(("notes",), "key")


def test_a_wrong_key_does_not_convert_a_database_whose_checkpoints_have_another(open_memory, folder):
    with JournalSaver(folder, serde=aes()) as saver:
        Agent(open_memory(), checkpointer=saver).say(SAID)
    with pytest.raises(StorageError, match="another key"):
        open_memory(serde=aes(b"x" * 16)).facts("u").list()
    assert open_memory(serde=aes()).facts("u").list()[0].text == SAID.text


def test_a_process_without_the_key_cannot_write_once_another_has_encrypted(open_memory, location):
    stale = open_memory()
    stale.facts("u").add("Keeps bees")
    with JournalSaver(location, serde=aes()) as saver:
        saver.get_tuple(config())
        memory = open_memory(serde=aes())
        memory.facts("u").list()
        with pytest.raises(StorageError, match="no key"):
            stale.store.put(("notes",), "key", {"text": WORD}, index=False)
        Agent(memory, checkpointer=saver).say(SAID)
    assert leaks(memory) == []


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_older_format_is_upgraded_and_encrypted(tmp_path, version):
    exports = []
    for name, serde in (("plain", None), ("encrypted", aes())):
        with tarfile.open(Path(__file__).parent / "formats" / version / "memory.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(tmp_path / name)
        with AgentMemory(tmp_path / name / "memory", embeddings=HashEmbeddings(), serde=serde) as memory:
            exports.append([sorted(list(memory.export(user))[1:]) for user in memory.users()])
    assert exports[0] and exports[0] == exports[1]


@pytest.mark.postgres
def test_an_encrypted_folder_is_migrated_without_its_key(open_memory, folder, postgres_url):
    with AgentMemory(folder, embeddings=HashEmbeddings(), serde=aes()) as memory:
        fill(memory)
    migrate(folder, postgres_url)
    with AgentMemory(postgres_url, embeddings=HashEmbeddings(), serde=aes()) as moved:
        assert all(observe(moved, "other").values()) and leaks(moved) == []
