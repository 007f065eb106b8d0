"""The public sets as chats. Each says only part of what its sentences are, and a first model settles the rest."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from labeller.examples import Chat, Example, Life, Message
from langgraph_memory.labelling import What, Whose, split_sentences
from langgraph_memory.labelling.structure import has_first_person

FITTED_HISTORIES = 3  # of Memora's five and of LongMemEval's five. The others are left for measuring.
_LASTING = frozenset([What.HEALTH, What.IDENTITY, What.TASTE])
_IDLE = frozenset([What.REQUEST, What.CHATTER])
_PASSING = _IDLE | {What.STATE, What.EVENT}
_IMPERSONAL = {"personal": False, "past": False, "reply": False}
_ADVICE = {"personal": True, "past": False, "reply": False}
_PADDED_LIVES = "en-anyone"
_MOST_SENTENCES = 6
_HAPPENED = re.compile(r"\bI (?:just|recently) \w+ed\b|\b(?:ago|yesterday|last (?:week|weekend|month|\w+day))\b")
_THINNED = 3  # Of sets that repeat themselves, one row in this many is enough.

_INTENTS_LEFT_OUT = {"yes", "no", "maybe", "whisper_mode", "oos"}
_INTENTS_LEFT_OUT |= {"change_language", "change_speed", "change_accent", "change_volume"}
_CHATTER_INTENTS = {"greeting", "goodbye", "thank_you"}
_INSTRUCTION_INTENTS = {"change_user_name", "change_ai_name"}
_ADVICE_INTENTS = {"restaurant_suggestion", "travel_suggestion", "meal_suggestion"}
_GENERAL_INTENTS = {"translate", "definition", "meaning_of_life", "fun_fact", "flip_coin", "calculator", "spelling"}
_GENERAL_INTENTS |= {"roll_dice", "measurement_conversion", "exchange_rate", "tell_joke", "are_you_a_bot", "timer"}


def read_public(folder: Path) -> list[Chat]:
    readers = _personas, _assistant_requests, _support_requests, _tasks, _arena, _memora, _longmemeval
    return [chat for read in readers for chat in read(folder)]


def add_long_lives(lives: list[Life], folder: Path) -> list[Life]:
    """Add LongMemEval's histories. Its other chats are put before some of our own lives, to make those as long."""
    data = json.loads((folder / "recall/longmemeval.json").read_text())
    filler = _to_chats(data["filler"], {})
    found = []
    for life in lives:
        is_padded = life.chats[0].source.startswith(_PADDED_LIVES)
        found.append(Life(filler + life.chats, life.questions) if is_padded else life)
    for history in data["histories"][:FITTED_HISTORIES]:
        questions = []
        ends = {}
        for question in history["questions"]:
            asked = Example(question["text"], Whose.OWN, _IDLE, needs=question["evidence"])
            questions.append(Chat([Message([asked])], "longmemeval"))
            stale = question.get("stale", [])
            ends |= {name: stale for name in question["evidence"] if name not in stale}
        found.append(Life(_to_chats(history["sessions"] + data["filler"], ends), questions))
    return found


def _to_chats(sessions: list[dict], ends: dict[str, list[str]]) -> list[Chat]:
    """Each message of the user's is one example, named by its id."""
    chats = []
    for session in sorted(sessions, key=lambda session: session["date"]):
        messages = [
            Message([Example(turn["text"], Whose.OWN, _IDLE, name=turn["id"], ends=ends.get(turn["id"], ()))])
            for turn in session["turns"]
            if turn["role"] == "user"
        ]
        if messages:
            chats.append(Chat(messages, "longmemeval", date=session["date"][:10]))
    return chats


def _read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def _divide(text: str, whose: Whose | None, what: frozenset[What], flags: set[str] | None = None) -> list[Example]:
    sentences = []
    position = 0
    for start, stop in split_sentences(text)[:_MOST_SENTENCES]:
        sentences.append(Example(text[start:stop], whose, what, flags, text[position:start]))
        position = stop
    return sentences


def _personas(folder: Path) -> Iterator[Chat]:
    for row in _read_lines(folder / "sentences/personas.jsonl"):
        yield Chat([Message([Example(row["text"], Whose.OWN, _LASTING | {What.EVENT})])], "personas", 0.15)


def _assistant_requests(folder: Path) -> Iterator[Chat]:
    for row in _read_lines(folder / "sentences/assistant-requests.jsonl")[::_THINNED]:
        name = row["intent"]
        if name in _INTENTS_LEFT_OUT:
            continue
        what = {What.REQUEST, What.EVENT, What.STATE}
        if name in _CHATTER_INTENTS:
            what = {What.CHATTER}
        elif name in _INSTRUCTION_INTENTS:
            what = {What.INSTRUCTION, What.IDENTITY}
        intent = _ADVICE if name in _ADVICE_INTENTS else _IMPERSONAL if name in _GENERAL_INTENTS else {}
        yield Chat([Message([Example(row["text"], Whose.OWN, frozenset(what))], intent=intent)], "clinc", 0.2)


def _support_requests(folder: Path) -> Iterator[Chat]:
    for row in _read_lines(folder / "sentences/support-requests.jsonl")[::_THINNED]:
        yield Chat([Message(_divide(row["text"], Whose.OWN, _IDLE | {What.STATE}))], "banking", 0.2)


def _tasks(folder: Path) -> Iterator[Chat]:
    for row in _read_lines(folder / "sentences/tasks-with-material.jsonl"):
        if material := _divide(row["material"], Whose.OTHER, frozenset()):
            material[0].gap = "\n\n"
            task = Example(row["instruction"], Whose.OWN, frozenset([What.REQUEST]), {"frame"})
            yield Chat([Message([task, *material], intent=_IMPERSONAL)], "self-instruct", 0.3)


def _arena(folder: Path) -> Iterator[Chat]:
    """Every second run of eight, which the noise benchmark sends as one thread. It measures on the others."""
    for number, row in enumerate(_read_lines(folder / "recall/unrelated-requests.jsonl")):
        if number // 8 % 2 == 0:
            sentences = _divide(row["text"], None, _PASSING)
            for sentence in sentences:  # Its users do say lasting things of themselves, and none of it is labelled.
                sentence.what = frozenset() if has_first_person(sentence.text) else sentence.what
            rest = row["text"][len(Message(sentences).text) :]
            yield Chat([Message([*sentences, Example(rest, None, frozenset())], intent=_IMPERSONAL)], "arena", 0.4)


def _memora(folder: Path) -> Iterator[Chat]:
    for history in json.loads((folder / "recall/memora.json").read_text())["histories"][:FITTED_HISTORIES]:
        for session in history["sessions"]:
            for before, turn in pairwise([{"role": "user"}, *session["turns"]]):
                if turn["role"] == "user":
                    chat = _memora_turn(turn)
                    chat.messages[0].reply = before["text"] if before["role"] == "assistant" else ""
                    yield chat
        for question in history["questions"]:
            yield Chat([Message(_divide(question["text"], Whose.OWN, _IDLE), intent=_ADVICE)], "memora", 0.5)


def _memora_turn(turn: dict) -> Chat:
    if "keep" not in turn:
        sentences = _divide(turn["text"], Whose.OWN, _IDLE | {What.STATE})
        for sentence in sentences:
            sentence.keep = False
        return Chat([Message(sentences)], "memora", 0.35)
    told = {"preference": {What.TASTE}, "goal": {What.IDENTITY}, "activity": {What.EVENT, What.REQUEST}}[turn["keep"]]
    sentences = _divide(turn["text"], Whose.OWN, frozenset(told | {What.CHATTER}))
    longest = max(sentences, key=lambda sentence: len(sentence.text))
    longest.what = frozenset(told)
    longest.keep = True
    return Chat([Message(sentences)], "memora", 0.5)


def _narrow_down(sentence: str) -> frozenset[What]:
    """Return the labels that a sentence of LongMemEval may have. It is not fitted on if its form gives no hint."""
    if _HAPPENED.search(sentence):
        return frozenset([What.EVENT])
    return frozenset([What.REQUEST] if sentence.endswith("?") or sentence.startswith("I'm looking for") else [])


def _longmemeval(folder: Path) -> Iterator[Chat]:
    for history in json.loads((folder / "recall/longmemeval.json").read_text())["histories"][:FITTED_HISTORIES]:
        for session in history["sessions"]:
            for turn in session["turns"]:
                if turn["role"] == "user":
                    sentences = _divide(turn["text"], Whose.OWN, frozenset())
                    for sentence in sentences:
                        sentence.what = _narrow_down(sentence.text)
                    yield Chat([Message(sentences)], "longmemeval", 0.5)
        for question in history["questions"]:
            is_reply = question["category"] == "single-session-assistant"
            is_advice = question["category"] == "single-session-preference"
            intent = {"personal": True, "past": not (is_reply or is_advice), "reply": is_reply}
            yield Chat([Message(_divide(question["text"], Whose.OWN, _PASSING), intent=intent)], "longmemeval", 1)
