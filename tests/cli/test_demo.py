"""The `demo` command."""

import re
import shlex
import shutil

from langgraph_memory.index import minilm


def words(text):
    return set(re.findall(r"[\w']+", text.lower()))


def test_the_demo_shows_each_step_in_80_columns(cli, tmp_path):
    shown = cli("demo")
    program, command, option, folder = shlex.split(shown.out.splitlines()[-1])
    assert (program, command) == ("langgraph-memory", "inspect")
    assert "noor" in cli("status", option, folder).out
    shutil.rmtree(folder)
    intro, _, lasting, correction, forgetting, replaced, revoked, read_back = (
        " ".join(step.split()) for step in re.split(r"^\d\. .*", shown.out, flags=re.MULTILINE)
    )
    assert "recorded" in intro

    question, fact = re.fullmatch(r"On Tuesday: (.*) Memory adds .* user: (.*)", lasting).groups()
    assert "surgery on my left knee" in fact and not words(question) & words(fact)

    supplied = correction.partition("Memory adds")[2]
    assert supplied.index("only Fridays suit me") < supplied.index("only Mondays suit me")

    assert "Forgot 1 fact" in forgetting and question in forgetting
    assert re.search(r"adds [1-9]\d* lines to the prompt. None mentions the knee.$", forgetting)

    assert "finds: Deliver to 8 Quay Street" in replaced
    assert "finds: Deliver to 14 Alder Row" in revoked
    assert "no longer in the prompt" in read_back and "WF3-0925-77146" in read_back
    assert max(map(len, shown.out.splitlines()[:-1])) <= 80
    assert not shown.err
    assert not list(tmp_path.iterdir())


def test_with_no_hub_the_demo_runs_by_keyword_and_says_so_once(cli, monkeypatch):
    def offline():
        raise OSError("no route")

    monkeypatch.delenv("LANGGRAPH_MEMORY_EMBEDDINGS")
    monkeypatch.setattr(minilm, "_download", offline)
    monkeypatch.setattr(minilm, "SHARED", minilm.MiniLM())
    shown = cli("demo")
    assert shown.err.count("Warning") == 1 and "keyword" in shown.err
    assert "left knee" in shown.out and "WF3-0925-77146" in shown.out
    *_, folder, option, embeddings = shlex.split(shown.out.splitlines()[-1])
    assert (option, embeddings) == ("--embeddings", "hash")
    shutil.rmtree(folder)
