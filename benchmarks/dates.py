"""How many of the dates that `find_dates` gives are right, and how many it finds where none is meant. `--only speed` times it.

The labelled sentences are the DateTime specs of Microsoft's Recognizers-Text (MIT). They are split in two by a hash.
"""

import argparse
import json
import os
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from langgraph_memory.dates import DatePhrase, find_dates, read_request
from langgraph_memory.dates.periods import find_unit

NOW = datetime(2026, 3, 11, 12, tzinfo=UTC)
ONE_DAY = timedelta(days=1)
HALVES = ("tuning", "held-out")


def read_rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def agrees_with(phrase: DatePhrase, value: dict[str, str]) -> bool:
    """Whether a phrase names the days of a label.

    A label's end is the day after, the last day, or, in "March to May", the first day of the last month, quarter or year.
    """
    try:
        days = {name: date.fromisoformat(day) for name, day in value.items()}
    except ValueError:
        return False
    if "value" in days:
        return phrase.first == phrase.last == days["value"]
    if len(days) == 1:
        open_relations = ("since", "after") if "start" in days else ("until", "before")
        (edge,) = days.values()
        return phrase.relation in open_relations and edge in (phrase.first, phrase.last + ONE_DAY)

    ends = {phrase.last, phrase.last + ONE_DAY}
    if (phrase.last + ONE_DAY).day == 1:
        ends.add(phrase.last.replace(day=1))
        ends.add(find_unit(phrase.last, "quarter").first)
    if (phrase.last.month, phrase.last.day) == (12, 31):
        ends.add(date(phrase.last.year, 1, 1))
    return phrase.first == days.get("start") and days.get("end") in ends


def list_overlapping(phrase: DatePhrase, row: dict) -> list[int]:
    """The indexes of the labels whose words the phrase overlaps."""
    text = row["text"].lower()
    indexes = []
    for index, label in enumerate(row["dates"]):
        length = len(label["text"])
        if label["text"].lower() in text[max(phrase.start - length + 1, 0) : phrase.stop + length - 1]:
            indexes.append(index)
    return indexes


def score_labelled(rows: list[dict], half: str, show: bool) -> None:
    counts: dict[str, Counter] = defaultdict(Counter)
    for row in rows:
        if HALVES[zlib.crc32(row["text"].encode()) % 2] != half:
            continue
        count = counts[row["language"]]
        dated = set()
        for phrase in find_dates(row["text"], datetime.fromisoformat(row["now"]).replace(tzinfo=UTC)):
            indexes = list_overlapping(phrase, row)
            dated.update(indexes)
            values = [value for index in indexes for value in row["dates"][index]["values"]]
            if values and all(value == {"value": "not resolved"} for value in values):
                count["unlabelled"] += 1
                continue
            is_right = any(agrees_with(phrase, value) for value in values)
            count["given"] += 1
            count["right"] += is_right
            if show and not is_right:
                words = row["text"][phrase.start : phrase.stop]
                print(f"  {row['now'][:10]} {row['text'][:90]!r}: {words!r} {phrase.first} {phrase.last}, not {values}")
        count["labels"] += len(row["dates"])
        count["undated"] += len(row["dates"]) - len(dated)

    print(
        f"\n| Language, {half} half | Dates given | Right | Labels left undated | Dated, but the label has no days |\n|---|---|---|---|---|"
    )
    for language, count in counts.items():
        share = count["right"] / count["given"]
        print(
            f"| {language} | {count['given']} | {count['right']} ({share:.1%}) | {count['undated']} of {count['labels']} | {count['unlabelled']} |"
        )


def count_unrelated(texts: list[str], show: bool) -> None:
    found = [(text, find_dates(text, NOW)) for text in texts]
    dated = [(text, phrases) for text, phrases in found if phrases]
    asking = [(text, request) for text in texts if (request := read_request(text, NOW))]
    personal = [(text, request) for text, request in asking if request.is_personal]
    print(
        f"\nOf {len(texts)} unrelated requests, {len(dated)} get a date ({sum(len(phrases) for _, phrases in dated)} dates)."
    )
    print(f"{len(asking)} are read as asking by time, and {len(personal)} of those as personal.")
    if not show:
        return
    for text, phrases in dated:
        for phrase in phrases:
            marked = f"{text[max(phrase.start - 35, 0) : phrase.start]}[{text[phrase.start : phrase.stop]}]{text[phrase.stop : phrase.stop + 25]}"
            print(f"  {marked!r} {phrase.first} {phrase.last}")
    for text, request in personal:
        print(f"  {request.kind}: {request.subject[:80]!r} in {text[:80]!r}")


def time_call(function: Callable[[str, datetime], object], text: str) -> float:
    """The least CPU microseconds of a call, over five rounds."""
    calls = max(20_000 // len(text), 1)
    rounds = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(calls):
            function(text, NOW)
        rounds.append((time.process_time() - start) / calls * 1e6)
    return min(rounds)


def time_texts(unrelated: list[str]) -> None:
    prose = "\n".join(unrelated)
    texts = {
        "A sentence with no date": "I prefer window seats, and my sister is allergic to peanuts.",
        "A sentence with a date": "My sister arrives next Friday, so I am cleaning the flat.",
        "10,000 characters of requests": prose[:10_000],
        "100,000 characters of requests": prose[:100_000],
        "10,000 characters of dates alone": "from March 9 to " * 625,
        "100,000 characters of dates alone": "from March 9 to " * 6250,
    }
    print("\n| CPU µs | find_dates | read_request |\n|---|---|---|")
    for name, text in texts.items():
        print(f"| {name} | {time_call(find_dates, text):,.0f} | {time_call(read_request, text):,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("BENCH_DATA"), required="BENCH_DATA" not in os.environ
    )
    parser.add_argument("--only", choices=(*HALVES, "unrelated", "speed"))
    parser.add_argument(
        "--show", action="store_true", help="print each wrong date, and each date in an unrelated request"
    )
    arguments = parser.parse_args()

    for half in HALVES:
        if arguments.only in (None, half):
            score_labelled(read_rows(arguments.data / "time" / "dates.jsonl"), half, arguments.show)
    unrelated = [row["text"] for row in read_rows(arguments.data / "recall" / "unrelated-requests.jsonl")]
    if arguments.only in (None, "unrelated"):
        count_unrelated(unrelated, arguments.show)
    if arguments.only == "speed":
        time_texts(unrelated)


if __name__ == "__main__":
    main()
