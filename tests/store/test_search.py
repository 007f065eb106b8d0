"""Searching by a query, and what happens when the embedder fails or changes."""

import pytest
from langgraph.store.base import PutOp

from langgraph_memory.store import JournalStore, search
from langgraph_memory.testing import HashEmbeddings

NS = ("notes",)


class Synonyms(HashEmbeddings):
    """Knows that a hound is a dog, and nothing of numbers. It refuses one word, and fails while it is `down`."""

    down = False

    def embed_query(self, text):
        if self.down:
            raise TimeoutError
        if "forbidden" in text:
            raise ValueError
        return super().embed_query("".join(each for each in text.replace("hound", "dog") if not each.isdigit()))


@pytest.fixture
def embeddings():
    return Synonyms()


@pytest.fixture
def store(location, embeddings):
    with JournalStore(location, embeddings=embeddings) as opened:
        yield opened


def keys(found):
    return [item.key for item in found]


def test_a_query_finds_by_meaning_and_by_exact_words(store):
    texts = {"dog": "our dog", "order": "parcel\n48213", "other": "parcel\n99105"}
    store.batch(PutOp(NS, key, {"text": text}) for key, text in texts.items())
    store.put(("notes2",), "elsewhere", {"text": "hound"})
    assert keys(store.search(NS, query="hound"))[0] == "dog"
    assert [keys(store.search(NS, query=number))[0] for number in ("48213", "99105")] == ["order", "other"]
    scores = [item.score for item in store.search((), query="hound")]
    assert len(scores) == 4 and scores == sorted(scores, reverse=True) and 0 < scores[0] <= 1


def test_only_the_indexed_fields_are_searched(store):
    store.put(NS, "parts", {"title": "cat", "parts": [{"text": "tea"}, {"text": "dog"}]}, index=["parts[*].text"])
    store.put(NS, "title", {"title": "cat", "body": "dog"}, index=["title"])
    store.put(NS, "hidden", {"title": "cat dog"}, index=False)
    assert keys(store.search(NS, query="hound")) == ["parts", "title"]
    assert keys(store.search(NS, query="cat")) == ["title", "parts"]
    store.put(NS, "parts", {"title": "dog"}, index=False)
    assert keys(store.search(NS, query="dog")) == ["title"]


def test_pages_and_filters_reach_every_match(store):
    store.batch(PutOp(NS, str(n), {"text": "dog " * (n % 3) + "tea", "n": n}, ["text"]) for n in range(60))
    pages = [item.key for at in range(0, 60, 7) for item in store.search(NS, query="dog", limit=7, offset=at)]
    assert pages == keys(store.search(NS, query="dog", limit=100)) and len(set(pages)) == 60
    assert keys(store.search(NS, query="dog", filter={"n": {"$gte": 57}}, limit=2, offset=1)) == ["58", "57"]


def test_a_search_sees_what_another_process_wrote(store, location):
    store.batch(PutOp(NS, key, {"text": key}) for key in ("dog", "tea", "cat"))
    assert keys(store.search(NS, query="hound"))[0] == "dog"
    with JournalStore(location, embeddings=Synonyms()) as other:
        other.batch([PutOp(NS, "dog", None), PutOp(NS, "tea", {"text": "dog"}), PutOp(NS, "new", {"text": "dog bee"})])
        assert keys(store.search(NS, query="hound")) == keys(other.search(NS, query="hound")) == ["tea", "new", "cat"]


def test_a_put_outlasts_a_failed_embedder_and_is_embedded_later(store, embeddings, fallbacks):
    embeddings.down = True
    store.batch(PutOp(NS, key, {"text": key}) for key in ("dogs", "dog", "tea"))
    assert sorted(keys(store.search(NS, query="dog"))) == ["dog", "dogs"] and store.search(NS, query="hound") == []
    assert len(fallbacks) == 3 and all("embedder_failed" in each for each in fallbacks)
    embeddings.down = False
    first, *_ = store.search(NS, query="hound")
    assert first.key == "dog" and first.score > 0 and len(fallbacks) == 3


def test_a_text_that_the_embedder_refuses_holds_up_no_other(store, fallbacks):
    store.batch(PutOp(NS, key, {"text": key}, ["text"]) for key in ("forbidden tea", "dog"))
    assert [keys(store.search(NS, query=query))[0] for query in ("hound", "tea")] == ["dog", "forbidden tea"]
    assert len(fallbacks) == 1 and store.reindex() == 2


def test_a_new_embedder_catches_up_as_it_searches_or_at_once_with_reindex(store, location, fallbacks, monkeypatch):
    monkeypatch.setattr(search, "CATCH_UP", 2)
    store.batch(PutOp(NS, str(n), {"text": f"dog {n}"}) for n in range(5))
    with JournalStore(location, embeddings=Synonyms(32)) as changed:
        assert sum(item.score > 0 for item in changed.search(NS, query="hound")) == 2
        assert "reindex()" in fallbacks.pop() and keys(changed.search(NS, query="3"))[0] == "3"
        fallbacks.clear()
        steps = []
        assert changed.reindex(progress=lambda *step: steps.append(step)) == 5 and steps[-1] == (5, 5)
        assert all(item.score > 0 for item in changed.search(NS, query="hound")) and not fallbacks
