"""How many secrets are masked, and how often other text is.

`secrets.jsonl` has model-labelled messages, each with the exact text of its secrets. One with none is a look-alike,
such as an order number. A secret is caught if all of it is masked. The unrelated requests are real ones, from
`lmarena/arena-hard-auto`, and a few of them do contain credentials: read them with `--show`.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from langgraph_memory.secret_finder import find_secrets


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def is_caught(secret: str, text: str) -> bool:
    start = text.index(secret)
    masked = {at for span in find_secrets(text) for at in range(*span)}
    return all(at in masked for at, character in enumerate(secret, start) if character.isalnum())


def report(name: str, count: int, total: int) -> None:
    print(f"{name}: {count} of {total} ({count / max(total, 1):.1%})")


def count_caught(rows: list[dict[str, Any]], show: bool) -> None:
    secrets = [(secret, row["text"]) for row in rows for secret in row["secrets"]]
    missed = [(secret, text) for secret, text in secrets if not is_caught(secret, text)]
    report("secrets caught", len(secrets) - len(missed), len(secrets))
    for secret, text in missed if show else ():
        print(f"  missed {secret!r} in {text!r}")


def count_alarms(name: str, texts: list[str], show: bool) -> None:
    alarms = [(text, spans) for text in texts if (spans := find_secrets(text))]
    report(f"{name} with something masked", len(alarms), len(texts))
    for text, spans in alarms if show else ():
        start, stop = spans[0]
        print(f"  masked {text[start:stop]!r} in {text[max(start - 60, 0) : stop + 30]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labelled", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    parser.add_argument("--show", action="store_true", help="print each mistake")
    arguments = parser.parse_args()
    rows = read_rows(arguments.labelled)
    count_caught(rows, arguments.show)
    count_alarms("look-alikes", [row["text"] for row in rows if not row["secrets"]], arguments.show)
    unrelated = read_rows(Path(os.environ["BENCH_DATA"], "recall/unrelated-requests.jsonl"))
    count_alarms("unrelated requests", [row["text"] for row in unrelated], arguments.show)


if __name__ == "__main__":
    main()
