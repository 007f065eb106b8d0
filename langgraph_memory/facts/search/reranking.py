"""Having the user's reranker reorder candidates. If it fails, is late or is over budget, the order stays as it was."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from langchain_core.documents import Document

from langgraph_memory.budgets import Cost, Payer
from langgraph_memory.concurrency.background import report
from langgraph_memory.concurrency.waiting import within
from langgraph_memory.facts.services import Services
from langgraph_memory.masking import mask
from langgraph_memory.providers import valid_unicode

CANDIDATES = 40
_CHARS = 2_000
_BESIDE_PRIOR = 0.5  # the weight of the reranker's scores, where the search's have 1
_PLACE = "candidate"


def rerank(
    services: Services, payer: Payer, query: str, texts: Sequence[str], prior: Sequence[float] | None = None
) -> list[int] | None:
    """Give the positions of `texts`, best first, without any that a compressor dropped. None if it did not answer.

    With `prior`, the reranker's scores are blended with these. That is for turns of a dialogue, where the search has
    read the turns around each, and the reranker sees one alone.
    """
    if services.reranker is None or len(texts) < 2:
        return None
    try:
        with services.redacting():
            query, *sent = (valid_unicode(mask(text)[:_CHARS]) for text in (query, *texts))
        services.ledger.charge(payer, "rerank", Cost(embedding_calls=1, input_chars=len(query) + sum(map(len, sent))))
        scores = within(services.vectors.embedder.patience.query, lambda: _ask(services.reranker, query, sent))
    except Exception as error:
        report("rerank", error, "The candidates keep the order of the search.")
        return None
    if prior and scores:
        pairs = zip(_standard(list(scores.values())), _standard([prior[place] for place in scores]), strict=True)
        scores = {place: _BESIDE_PRIOR * new + old for place, (new, old) in zip(scores, pairs, strict=True)}
    return sorted(scores, key=lambda place: -scores[place])


def _standard(scores: list[float]) -> list[float]:
    mean = fmean(scores)
    spread = math.sqrt(fmean((score - mean) ** 2 for score in scores)) or 1
    return [(score - mean) / spread for score in scores]


def _ask(reranker: Any, query: str, texts: list[str]) -> dict[int, float]:
    """Give a score by position. A compressor gives only an order, so its scores fall with the rank."""
    if hasattr(reranker, "compress_documents"):
        documents = [Document(text, metadata={_PLACE: place}) for place, text in enumerate(texts)]
        kept = reranker.compress_documents(documents, query)
        places = (each.metadata[_PLACE] if _PLACE in each.metadata else texts.index(each.page_content) for each in kept)
        known = (place for place in dict.fromkeys(places) if place in range(len(texts)))
        return {place: -math.log(rank) for rank, place in enumerate(known, 1)}
    score = reranker.score if hasattr(reranker, "score") else reranker.predict
    scores = [float(each) for each in score([(query, text) for text in texts])]
    if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
        raise ValueError("A cross-encoder must give one number for each pair.")
    return dict(enumerate(scores))
