"""Print each label's precision and recall on the held-out examples in `labeller/examples/`."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from labeller.examples import Chat, Example, read_examples
from langgraph_memory.index.minilm import SHARED
from langgraph_memory.labelling import Flag, Frame, Sentence, What, Whose, find_question, judge_request, label_message
from langgraph_memory.labelling.model import Encoder, Model

_FLAGS = (Flag.ANSWERS, Flag.CHANGES, Flag.PRIVATE)
_PROFILE = "own and lasting"
LABELS = [label.name.lower() for label in (*Whose, *What, *_FLAGS)] + [_PROFILE, "personal"]


def compare(
    chats: list[Chat], encode: Encoder | None, model: Model | None = None
) -> Iterator[tuple[str, set[str], set[str]]]:
    """Label whole messages as a turn does. Yield each sentence and request with its right labels and those it got."""
    for chat in chats:
        frame = Frame.NONE
        for message in chat.messages:
            sentences, frame = label_message(
                message.text, question=find_question(message.reply), frame=frame, encode=encode, model=model
            )
            for example, (start, stop) in zip(message.sentences, message.find_bounds(), strict=True):
                within = [sentence for sentence in sentences if sentence.start < stop and start < sentence.stop]
                found = max(within, key=lambda sentence: (sentence.lasting > 0.5, sentence.stop - sentence.start))
                yield example.text, _name_expected(example), _name_found(found)
            is_personal = judge_request(message.text, encode=encode, model=model).personal > 0.5
            yield message.text, _name_if("personal", message.intent["personal"]), _name_if("personal", is_personal)


def print_table(compared: list[tuple[str, set[str], set[str]]]) -> None:
    expected = Counter(label for _, right, _ in compared for label in right)
    found = Counter(label for _, _, got in compared for label in got)
    both = Counter(label for _, right, got in compared for label in right & got)
    print("| Label | Precision | Recall | Examples |\n|---|---|---|---|")
    for label in LABELS:
        precision = both[label] / max(found[label], 1)
        recall = both[label] / max(expected[label], 1)
        print(f"| {label} | {precision:.2f} | {recall:.2f} | {expected[label]:,} |")


def _name_if(label: str, is_set: bool) -> set[str]:
    return {label} if is_set else set()


def _name_expected(example: Example) -> set[str]:
    (what,) = example.what
    flags = {flag.name.lower() for flag in _FLAGS} & example.flags
    is_lasting = example.whose == Whose.OWN and what <= What.TASTE
    return {example.whose.name.lower(), what.name.lower()} | flags | _name_if(_PROFILE, is_lasting)


def _name_found(sentence: Sentence) -> set[str]:
    labels = [sentence.whose, sentence.what, *(flag for flag in _FLAGS if flag in sentence.flags)]
    return {label.name.lower() for label in labels} | _name_if(_PROFILE, sentence.lasting > 0.5)


if __name__ == "__main__":
    for title, encoder in (
        ("With the default embedder", lambda text: np.array(SHARED.embed_query(text))),
        ("With any other, or none", None),
    ):
        print(f"\n{title}\n")
        print_table(list(compare(read_examples(held_out=True), encoder)))
