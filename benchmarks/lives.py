"""Judgement: are the prompts enough to answer from, and do they say anything false or stale about the user?

A *life* is months of one invented person's messy chats, with questions. They are in `labeller/lives/`, and are written
and labelled by a model. Those that are measured here were not fitted on. Each conversation is played with default
options and no side model, and each question is asked in a new thread.

- A prompt is *enough* if it has every sentence that its question needs. Questions that need none are not counted.
- A line is *false* if it gives pasted or invented words as the user's own, or if it is in the profile and has only a
  rule for one task or a passing state.
- A line is *stale* if a later sentence has ended it, and the prompt has none that does.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from benchmarks.recall import Cached
from labeller.examples import Example, Life, read_life_file, read_lives
from langgraph_memory import AgentMemory
from langgraph_memory.evaluation import recall
from langgraph_memory.evaluation.evidence import holds
from langgraph_memory.labelling import What, Whose

_FEWEST_WORDS = 3  # A shorter sentence, such as "ok", may be found in any line.
_MARKED = re.compile(r"user \(with ")
_PASSING = {What.REQUEST, What.STATE}


class Verdict(NamedTuple):
    question: str
    prompt: str
    missing: list[str]
    false: list[str]
    stale: list[str]
    needs_memory: bool


def play(life: Life, memory: AgentMemory) -> list[Verdict]:
    conversations = []
    for chat in life.chats:
        messages = []
        for message in chat.messages:
            messages += [("assistant", message.reply or "OK")] if messages or message.reply else []
            messages.append(("user", message.text))
        conversations.append({"messages": [*messages, ("assistant", "OK")], "timestamp": f"{chat.date}T12:00:00Z"})
    questions = [chat.messages[0].sentences[0] for chat in life.questions]
    any_evidence = max((sentence.text for sentence in life.sentences), key=len)  # `judge` looks for the real one
    history = {"conversations": conversations, "questions": [(asked.text, any_evidence) for asked in questions]}
    answers = recall(history | {"unrelated": []}, memory=memory).questions
    return [judge(life, asked, answer.supplied) for asked, answer in zip(questions, answers, strict=True)]


def judge(life: Life, question: Example, prompt: str) -> Verdict:
    named = {sentence.name: sentence for sentence in life.sentences}
    missing = [named[name].text for name in question.needs if not holds(prompt, named[name].text)]
    profile = prompt.partition("</memory_profile>")[0] if "<memory_profile>" in prompt else ""
    false = []
    stale = []
    for line in prompt.splitlines():
        shown = [s for s in life.sentences if len(s.text.split()) >= _FEWEST_WORDS and s.text in line]
        if _is_false(line, shown, line in profile):
            false.append(line)
        for sentence in shown:
            endings = list(_find_endings(life, sentence))
            if endings and not any(holds(prompt, ending.text) for ending in endings):
                stale.append(f"{sentence.text} -> {endings[0].text}")
    return Verdict(question.text, prompt, missing, false, stale, bool(question.needs))


def _is_false(line: str, shown: list[Example], is_in_profile: bool) -> bool:
    if not shown or _MARKED.search(line) or any({"frame", "changes"} & sentence.flags for sentence in shown):
        return False
    if any(s.whose in (Whose.OTHER, Whose.INVENTED) and max(s.what) < What.REQUEST for s in shown):
        return True
    return is_in_profile and all(sentence.what <= _PASSING for sentence in shown)


def _find_endings(life: Life, sentence: Example) -> Iterator[Example]:
    """Yield the sentences that end this one, and those that end them in turn."""
    names = {sentence.name}
    for later in life.sentences:
        if names.intersection(later.ends):
            names.add(later.name)
            yield later


def print_table(results: list[list[Verdict]]) -> None:
    verdicts = [verdict for life in results for verdict in life]
    shares = [
        mean(not verdict.missing for verdict in verdicts if verdict.needs_memory),
        mean(bool(verdict.false) for verdict in verdicts),
        mean(bool(verdict.stale) for verdict in verdicts),
    ]
    tokens = mean(len(verdict.prompt) / 4 for verdict in verdicts)
    print("| Lives | Prompts | Enough | With a false line | With a stale line | Mean tokens |\n" + "|---" * 6 + "|")
    print(f"| {len(results)} | {len(verdicts)} | {' | '.join(f'{share:.0%}' for share in shares)} | {tokens:.0f} |")
    print("Not enough, by life:", *(sum(bool(verdict.missing) for verdict in life) for life in results))
    print("False or stale, by life:", *(sum(bool(v.false or v.stale) for v in life) for life in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files of lives, in place of the held-out ones")
    parser.add_argument("--show", action="store_true", help="print each prompt, and what is wrong with it")
    options = parser.parse_args()
    lives = [life for path in options.files for life in read_life_file(path)] or read_lives(held_out=True)
    results = []
    for life in lives:
        with tempfile.TemporaryDirectory() as folder, AgentMemory(folder, embeddings=Cached()) as memory:
            results.append(play(life, memory))
        for question, prompt, missing, false, stale, _ in results[-1] if options.show else ():
            print(f"{prompt}{question}\nMissing: {missing}\nFalse: {false}\nStale: {stale}\n")
    print_table(results)


if __name__ == "__main__":
    main()
