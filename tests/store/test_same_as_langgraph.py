"""Random scripts give the same results here as on LangGraph's own stores."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore

from langgraph_memory.store import JournalStore
from langgraph_memory.testing import HashEmbeddings

ALL = 1_000
OPERATORS = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]
labels = st.sampled_from(["a", "ab", "A", "a%", "a_", "é"])
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
prefixes = st.lists(labels, max_size=1).map(tuple) | namespaces
keys = st.sampled_from(["k", "K", "/a.b", ""])
conditions = st.builds(
    MatchCondition, st.sampled_from(["prefix", "suffix"]), st.lists(labels | st.just("*"), max_size=2).map(tuple)
)


def scripts(values, filters, listings):
    puts = st.builds(PutOp, namespaces, keys, values, st.sampled_from([None, False, ["tag"]]), st.none())
    deletes = st.builds(PutOp, namespaces, keys, st.none(), st.none(), st.none())
    searches = st.builds(SearchOp, prefixes, st.none() | filters, st.just(ALL), st.just(0), st.none())
    ops = st.one_of(puts, deletes, st.builds(GetOp, namespaces, keys), searches, listings)
    # The puts that come first give the other operations something to find.
    parts = st.tuples(st.lists(puts, min_size=8, max_size=16), st.lists(st.lists(ops, max_size=6), min_size=4))
    return parts.map(lambda both: [both[0], *both[1], [SearchOp((), limit=ALL)]])


def plain(op, result):
    if isinstance(op, SearchOp):
        return {(item.namespace, item.key): (item.value, item.score) for item in result}, len(result)
    return (result.namespace, result.key, result.value) if isinstance(op, GetOp) and result else result


def empty(store):
    store.batch(PutOp(item.namespace, item.key, None) for item in store.search((), limit=ALL))


numbers = st.sampled_from([-1, 0, 2, 2.0, 2.5, 9, 10, 100])
words = st.sampled_from(["red", "Red", "", 'a"%\\', "né\0\ud800"])
nested = st.fixed_dictionaries({"x": numbers, "y": st.lists(words, max_size=1)})


def test_it_agrees_with_the_store_in_memory_also_after_reopening(store, location):
    values = st.fixed_dictionaries({"n": numbers, "tag": words, "deep": nested})
    comparison = st.dictionaries(st.sampled_from(OPERATORS), numbers, min_size=1, max_size=2)
    deep = nested | st.fixed_dictionaries({"x": comparison})
    filters = st.one_of(
        st.fixed_dictionaries({"deep": deep}),
        st.fixed_dictionaries({}, optional={"n": numbers | comparison, "tag": words}),
    )
    depths = st.none() | st.integers(1, 3)
    listings = st.builds(
        ListNamespacesOp, st.lists(conditions, max_size=2).map(tuple), depths, st.just(ALL), st.just(0)
    )

    @settings(max_examples=20, phases=[Phase.generate])  # shrinking such scripts takes many minutes
    @given(scripts(values, filters, listings))
    def run(script):
        empty(store)
        theirs = InMemoryStore()
        for ops in script:
            if ops is script[-1]:
                store.close()
            # InMemoryStore lists a namespace that was ever read or written, even when it holds nothing.
            held = InMemoryStore()
            held.batch(PutOp(item.namespace, item.key, item.value) for item in theirs.search((), limit=ALL))
            for op, ours, wanted in zip(ops, store.batch(ops), theirs.batch(ops), strict=True):
                if isinstance(op, ListNamespacesOp):
                    assert sorted(ours) == held.batch([op])[0]
                else:
                    assert plain(op, ours) == plain(op, wanted)

    run()


@pytest.mark.postgres
def test_it_agrees_with_the_postgres_store_on_mixed_types_and_missing_fields(postgres_url, postgres_store):
    # Digits and lower-case words sort alike as text and as numbers, and under any collation.
    scalars = st.sampled_from([None, True, False, 0, 1, 7, "1", "abc", "b"])
    anything = scalars | st.sampled_from([1.0, [], [1], [True], [{"x": 1}], [{"x": 1, "y": 2}]])
    values = st.fixed_dictionaries({}, optional={"tag": anything, "n": scalars})
    equality = st.dictionaries(st.sampled_from(OPERATORS[:2]), anything, max_size=1)
    order = st.dictionaries(st.sampled_from(OPERATORS), st.sampled_from([0, 1, 7, "1", "abc"]), min_size=1, max_size=1)
    filters = st.fixed_dictionaries({"tag": anything | equality}) | st.fixed_dictionaries({"n": order})
    depths = st.none() | st.integers(1, 3)
    listings = st.builds(
        ListNamespacesOp, st.lists(conditions, max_size=2).map(tuple), depths, st.just(ALL), st.just(0)
    )
    theirs = postgres_store
    with JournalStore(postgres_url, embeddings=HashEmbeddings()) as store:

        @settings(max_examples=20, phases=[Phase.generate])  # shrinking such scripts takes many minutes
        @given(scripts(values, filters, listings))
        def run(script):
            empty(store), empty(theirs)
            for ops in script:
                for op, ours, wanted in zip(ops, store.batch(ops), theirs.batch(ops), strict=True):
                    listing = isinstance(op, ListNamespacesOp)
                    assert sorted(ours) == sorted(wanted) if listing else plain(op, ours) == plain(op, wanted)

        run()
