"""Deleting rows of the search index. search/ adds and reads them; this is here because deleting a thread needs it."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, select, update

from langgraph_memory.db.schema.core import REPLIES, corpora, embeddings, new_stamp, postings
from langgraph_memory.db.schema.recall import replies
from langgraph_memory.db.sql import batches
from langgraph_memory.db.transaction import Tx


def _of_corpus(table: Table) -> ColumnElement[bool]:
    return (table.c.kind == bindparam("of_kind")) & (table.c.corpus == bindparam("of_corpus"))


def _of_docs(table: Table) -> ColumnElement[bool]:
    return _of_corpus(table) & table.c.doc.in_(bindparam("numbers", expanding=True))


_DOCS_GONE = select(func.count(postings.c.doc.distinct())).where(_of_docs(postings)).scalar_subquery()
_LENGTH_GONE = select(func.coalesce(func.sum(postings.c.frequency), 0)).where(_of_docs(postings)).scalar_subquery()
_UNCOUNT = (
    update(corpora)
    .where(_of_corpus(corpora))
    .values(docs=corpora.c.docs - _DOCS_GONE, length=corpora.c.length - _LENGTH_GONE, stamp=bindparam("new_stamp"))
)
_DROP_IF_EMPTY = delete(corpora).where(_of_corpus(corpora), corpora.c.docs <= 0)
_REMOVE_POSTINGS = delete(postings).where(_of_docs(postings))
_REMOVE_VECTORS = delete(embeddings).where(_of_docs(embeddings))
# On Postgres each statement has a cost of its own. All parts of this one see the rows as they were before it.
_REMOVE_AT_ONCE = _UNCOUNT.add_cte(_REMOVE_POSTINGS.cte("keywords"), _REMOVE_VECTORS.cte("vectors"))
_DROPS = [delete(table).where(_of_corpus(table)) for table in (postings, corpora, embeddings)]
_REMOVE_REPLIES = delete(replies).where(replies.c.thread == bindparam("of")).returning(replies.c.scope, replies.c.doc)
_REMOVE_SOME_REPLIES = _REMOVE_REPLIES.where(replies.c.seq.in_(bindparam("seqs", expanding=True)))


def remove(tx: Tx, kind: int, corpus: int, docs: Collection[int]) -> None:
    """Delete documents' keywords and vectors. This waits for no result, and ignores a document that has none."""
    if tx.dialect.name != "postgresql":
        remove_keywords(tx, kind, corpus, docs)
        remove_vectors(tx, kind, corpus, docs)
    elif docs:
        key = {"of_kind": kind, "of_corpus": corpus}
        tx.execute(_REMOVE_AT_ONCE, {**key, "numbers": list(docs), "new_stamp": new_stamp()})
        tx.execute(_DROP_IF_EMPTY, key)


def remove_keywords(tx: Tx, kind: int, corpus: int, docs: Collection[int]) -> None:
    key = {"of_kind": kind, "of_corpus": corpus}
    for batch in batches(docs):
        tx.execute(_UNCOUNT, {**key, "numbers": batch, "new_stamp": new_stamp()})
        tx.execute(_REMOVE_POSTINGS, {**key, "numbers": batch})
    if docs:
        tx.execute(_DROP_IF_EMPTY, key)


def remove_vectors(tx: Tx, kind: int, corpus: int, docs: Collection[int]) -> None:
    """Use this only together with `remove_keywords`, which tells the caches that the corpus has changed."""
    for batch in batches(docs):
        tx.execute(_REMOVE_VECTORS, {"of_kind": kind, "of_corpus": corpus, "numbers": batch})


def drop(tx: Tx, kind: int, corpus: int) -> None:
    """Delete a whole corpus."""
    for statement in _DROPS:
        tx.execute(statement, {"of_kind": kind, "of_corpus": corpus})


def remove_replies(tx: Tx, thread: int, seqs: Collection[int] | None = None) -> None:
    """Take these messages of a thread, or with None all of them, out of their scopes' corpora of replies."""
    if seqs is None:
        results = [tx.execute(_REMOVE_REPLIES, {"of": thread})]
    else:
        results = [tx.execute(_REMOVE_SOME_REPLIES, {"of": thread, "seqs": batch}) for batch in batches(seqs)]
    by_scope = defaultdict(list)
    for result in results:
        for scope, doc in result.all():
            by_scope[scope].append(doc)
    for scope in sorted(by_scope):
        remove_keywords(tx, REPLIES, scope, by_scope[scope])
