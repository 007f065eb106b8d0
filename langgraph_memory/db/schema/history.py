"""Tables of a thread's history: its messages, their order, its summaries, and each agent's latest position.

A *chain* is one sequence of messages from the start of the thread; editing or forking starts another. A message's
*depth* is its position in a chain.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table

from langgraph_memory.db.schema.core import metadata
from langgraph_memory.db.sql import Json, KeyedInt, LongKey, SealedBytes, SealedJson, SealedStr, Str

messages = Table(
    "lgm_messages",  # each version of a message or a note, stored once per thread
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("id", LongKey, nullable=False),
    Column("digest", KeyedInt, nullable=False),
    Column(
        "role", Str, nullable=False
    ),  # user, assistant, tool, system; application, memory (our tools' results); note
    Column("turn", LongKey),  # id of the user's message that began its turn
    Column("origin", Str),  # the thread where it was said, if that is another
    Column("refs", Json),  # the facts, messages, notes and summaries that it was derived from
    Column("at", Double, nullable=False),
    Column("prefix", KeyedInt),  # for a reply, a digest of the prompt that it answered
    Column("shown", SealedBytes),  # like `body`: what the model got in its place, if middleware changed or refused it
    Column("body", SealedBytes, nullable=False),  # compressed JSON
    Index("lgm_messages_id", "thread", "id"),
    Index("lgm_messages_origin", "thread", "origin", "turn"),
)

entries = Table(
    "lgm_entries",  # a message's place in a chain; its parent is the entry one depth up
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("branch", BigInteger, primary_key=True),
    Column("depth", Integer, primary_key=True),
    Column("parent", BigInteger, nullable=False),  # the parent's branch, or 0 at the root
    Column("seq", Integer, nullable=False),
    Column("digest", KeyedInt, nullable=False),
    Index("lgm_entries_seq", "thread", "seq", "parent"),  # a covering index, or SQLite would scan the thread
    sqlite_with_rowid=False,
)

summaries = Table(
    "lgm_summaries",
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("id", Str, primary_key=True),
    Column("purpose", Str, nullable=False),  # turns, progress, or notes (edits prepared in the background)
    Column("writer", Str, nullable=False),  # model, agent or extractive
    Column("level", Integer, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("seen_branch", BigInteger, nullable=False),
    Column("seen_start", Integer, nullable=False),  # the writer saw nothing outside [seen_start, seen_stop)
    Column("seen_stop", Integer, nullable=False),
    Column("basis", SealedJson, nullable=False),  # its other inputs, and what its writer asked to keep
    Column("text", SealedStr, nullable=False),
    Column("at", Double, nullable=False),
    Index("lgm_summaries_start", "thread", "start"),
)

lanes = Table(
    "lgm_lanes",  # one `AgentPosition`: an agent's latest position in a thread, with no message text
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("agent", Str, primary_key=True),
    Column("path", LongKey, primary_key=True),  # the graph nodes that the agent runs inside
    Column("turn", Str),  # the running turn
    Column("stopped", Str),  # the turn that was asked to stop
    Column("data", SealedJson, nullable=False),
    Column("failure", SealedJson),  # the last side job that failed
    Column("handoff", Json),  # the handoff policy's attempts and switch
    sqlite_with_rowid=False,
)

prompts = Table(
    "lgm_prompts",  # the size of each model call's prompt, by part
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("agent", Str, primary_key=True),
    Column("branch", BigInteger, primary_key=True),
    Column("depth", Integer, primary_key=True),  # the depth of the model's reply
    Column("data", Json, nullable=False),
    sqlite_with_rowid=False,
)

supplied = Table(
    "lgm_supplied",  # what memory put in each prompt, as ids, for `explain`; no message text
    metadata,
    Column("thread", BigInteger, primary_key=True),
    Column("id", KeyedInt, primary_key=True),  # a prompt's digest, or that of a supply which prompts list
    Column("data", Json, nullable=False),
    sqlite_with_rowid=False,
)
