"""Fit the labeller's weights, and write them into the package: `python -m labeller.fit DATA_FOLDER`."""

import argparse
from dataclasses import replace
from pathlib import Path

from labeller.composing import compose_chats
from labeller.contexts import describe_chats, fit_context
from labeller.examples import FOLDS, Chat, read_examples, read_lives
from labeller.pairs import collect_pairs, fit_relevance, fit_replacing
from labeller.public import add_long_lives, read_public
from labeller.sentences import Table, encode
from labeller.targets import find_name_rows, find_rows
from langgraph_memory.labelling import What, model
from langgraph_memory.labelling.model import WHAT_HEADS, Model

_MOST_BYTES = 2_000_000


def fit_labels(folder: Path) -> list[Model]:
    """Return a model that has seen every chat and then, for each fold, one whose first stage has not seen that."""
    examples = read_examples() + [chat for life in read_lives() for chat in life.chats + life.questions]
    public = read_public(folder)
    chats = examples + compose_chats(examples) + public
    _settle_labels(public, Table(list(find_rows(chats))).fit())
    table = Table([*find_rows(chats), *find_name_rows(chats)])
    unseen = [table.fit(without_fold=fold) for fold in range(FOLDS)]
    context = fit_context(describe_chats(chats, unseen))
    return [replace(first_stage, context=context) for first_stage in (table.fit(), *unseen)]


def fit(folder: Path) -> Model:
    fitted, *unseen = fit_labels(folder)
    replacing, relevance = collect_pairs(add_long_lives(read_lives(), folder), unseen)
    return replace(fitted, replacing=fit_replacing(replacing), relevance=fit_relevance(relevance))


def _settle_labels(chats: list[Chat], first: Model) -> None:
    """Give each sentence the likeliest of the labels that its source allows."""
    for message in (message for chat in chats for message in chat.messages):
        doubtful = [sentence for sentence in message.sentences if len(sentence.what) > 1]
        shares = first.score([sentence.text for sentence in doubtful], encode).shares(WHAT_HEADS)
        for sentence, row in zip(doubtful, shares, strict=True):
            sentence.what = frozenset([What(max(sorted(sentence.what), key=row.__getitem__))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    data = fit(parser.parse_args().data).to_bytes()
    if len(data) > _MOST_BYTES:
        raise SystemExit(f"The weights take {len(data):,} bytes, and may take {_MOST_BYTES:,}. Lower sentences._KEPT.")
    Path(model.__file__).with_name(model.WEIGHTS_FILE).write_bytes(data)
    print(f"Wrote {len(data):,} bytes.")


if __name__ == "__main__":
    main()
