"""Tables, plots and the review widget, on values from a real memory."""

import json
import re
import subprocess
import sys
import warnings
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import IPython
import ipywidgets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.formatters import DisplayFormatter
from matplotlib.figure import Figure

from langgraph_memory import AgentMemoryError, Budget, Hits, InvalidInputError, Note, Source
from langgraph_memory.display import lists
from langgraph_memory.notebook import plot_lineage, plot_tokens, review_widget
from langgraph_memory.testing import ScriptedModel
from tests.agents import Agent, config, side_model

ODD = "<img src=x>\"'&amp; $a$ \\(b\\)"


class Parsed(HTMLParser):
    """What a browser makes of our markup, which may hold only our own tags and attributes."""

    def __init__(self, markup):
        super().__init__()
        self.rows, self.nodes, self.open = [], [], []
        self.feed(markup)
        self.close()
        assert not self.open
        self.text = "".join(self.nodes)

    def handle_starttag(self, tag, attrs):
        assert tag in {"div", "span", "br", "table", "thead", "tbody", "tr", "th", "td"}
        assert dict(attrs).keys() <= {"style", "class", "title", "colspan"}
        self.open += [tag] * (tag != "br")
        if tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.nodes.append(data)
        if "tr" in self.open:
            self.rows[-1][-1] += data

    def column(self, name):
        return [row[self.rows[0].index(name)] for row in self.rows[1:]]


@pytest.fixture
def formatter(monkeypatch):
    shell = SimpleNamespace(display_formatter=DisplayFormatter())
    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    return shell.display_formatter.formatters["text/html"]


@pytest.fixture
def shown(formatter):
    lists.register()
    return lambda value: Parsed(formatter(value))


@pytest.fixture
def facts(open_memory):
    return open_memory(model=side_model()).facts("u")


def test_a_pinned_fact_says_so(facts, shown):
    assert "pinned" not in shown(facts.add("Likes tea")).text
    pinned = facts.add("Allergic to nuts", pinned=True)
    assert all("pinned" in shown(value).text for value in (pinned, facts.list(), facts.search("nuts")))


def test_every_value_shows_users_text_as_text(open_memory, shown):
    memory = open_memory(budgets=[Budget(ODD, model_calls=9)])
    facts, agent, thread = memory.facts("u"), Agent(memory), config(ODD)
    details = {"source": Source(ODD, ODD), "topic": ODD, "metadata": {ODD: ODD}, "key": ODD}
    added = facts.add_many([{"text": ODD, **details}, "Another"])
    link = facts.link(*added, ODD, note=ODD)
    review = facts.review(facts.add(f"{ODD}!", state="pending").id)
    agent.say(ODD, to=thread)
    notebook = agent.controls.notebook(agent.graph, thread)
    note, history = notebook.add(ODD, key="k"), memory.history(ODD)
    hits, passages = facts.search("img"), history.search("img")
    values = [added, added[0], facts.list(), facts.list()[:1], facts.remember(f"{ODD}?"), facts.history(added[0].id)]
    values += [hits, hits[0], link, facts.links(), review, [review], review.neighbours, facts.operation(ODD)]
    values += [note, notebook.list(), memory.checkpointer.notes(thread), history, passages, passages[0]]
    for value in [*values, memory.usage("u"), memory.status(ODD)]:
        page = shown(value)
        assert ODD in page.text
        assert page.rows
        assert all(len(node) == 1 for node in page.nodes if "$" in node or "\\" in node), "MathJax would typeset it"


@settings(max_examples=200)
@given(st.text(st.characters(exclude_categories=()) | st.sampled_from("<>&\"'$\\\n\0\ud800"), max_size=40))
def test_any_text_gives_well_formed_markup(text):
    markup = Note(1, text, sources=(text,))._repr_html_()
    assert Parsed(markup.encode().decode()).rows[0] == ["number", "1"]
    assert "\0" not in markup


def test_colours_come_from_the_theme(open_memory):
    memory = open_memory(budgets=[Budget("trial", model_calls=9)])
    Agent(memory).say("Hello")
    markup = memory.status("t")._repr_html_() + memory.facts("u").list()._repr_html_()
    assert set(re.findall(r"(?:color|background):([^;\"]+)", markup)) == {"inherit", "currentColor", "#8883"}


def test_long_lists_and_long_text_are_cut_and_say_so(facts, shown):
    fact = facts.add("x" * 32_000)
    many = [replace(fact, version=number) for number in range(5_000)]
    page = shown(many)
    assert "5,000 facts" in page.text
    assert ["… 4,970 more …"] in page.rows
    assert "4,999" in page.rows[-1]
    assert len(page.text) < 12_000
    assert "(32,000 characters)" in shown(fact).text
    assert len(shown(fact).text) < 4_500
    assert Note(1, "a\n" * 500)._repr_html_().count("<br>") < 100


def test_a_table_says_what_is_unusual(facts, shown):
    facts.add("Old", topic="home", valid_from="2020-01-01")
    facts.add("New", topic="home", valid_from="2021-01-01", expires_at="2022-01-01")
    assert shown(facts.list(state=None)).column("state") == ["disabled (superseded)", "active (expired)"]
    page = facts.list(state=None, limit=1)
    assert f"after={page.next!r}" in shown(page).text
    assert shown(facts.search("old")).text == "Nothing found"
    assert "keyword only" in shown(Hits(degraded=True)).text


def test_reports_show_their_figures(open_memory, shown):
    memory = open_memory(budgets=[Budget("trial", model_calls=9)])
    agent = Agent(memory)
    agent.say("I keep bees")
    agent.say("Tell me about my bees", to=config("other"))
    status = memory.status("t")
    assert ["messages", f"{status.parts['messages']:,}", ""] in shown(status).rows
    assert ["trial", "model calls", "2", "9", "7", ""] in shown(memory.usage("u")).rows
    assert "agree" in shown(memory.reconcile()).text
    report = memory.erase("u", thread="t", dry_run=True)
    page = shown(report)
    assert "nothing was erased" in page.text
    assert ["facts", "1"] in page.rows
    assert [report.later_replies[0][1], "other"] in page.rows
    assert [report.out_of_reach[0]] in page.rows
    unfinished = shown(replace(report, dry_run=False, pending=("the index",)))
    assert "incomplete" in unfinished.text
    assert ["the index"] in unfinished.rows


def test_other_lists_are_shown_as_before(formatter):
    class Own(tuple):
        def _repr_html_(self):
            return "its own"

    formatter.for_type(list, lambda items: "earlier")
    lists.register()
    lists.register()
    note = Note(1, "Text")
    assert [formatter(each) for each in ([], [1], [note, 1], (1,), Own([note]))] == [*["earlier"] * 3, None, "its own"]
    assert "2 notes" in formatter([note, note])


def test_the_token_plot_stacks_each_call_and_marks_compactions(memory):
    Agent(memory, window=4_000).chat(8)
    status = memory.status("t")
    figure = plot_tokens(status)
    [ax] = figure.axes
    steps = {patch.get_label(): list(patch.get_data().values) for patch in ax.patches}
    assert steps["messages"] == [sum(call["parts"].values()) for call in status.calls]
    assert steps["trigger"] == [status.trigger] * 8
    assert steps["summaries"][0] == status.parts["tools"] < steps["summaries"][-1]
    marked = list(ax.lines[0].get_xdata())
    assert len(marked) == status.compactions > 0
    assert all(status.calls[number - 1]["compacted"] for number in marked)
    assert figure._repr_png_().startswith(b"\x89PNG")
    own = Figure()
    assert plot_tokens(replace(status, calls=[]), ax=own.add_subplot()) is own


def drawn(figure):
    with warnings.catch_warnings(action="error"):
        figure._repr_png_()
    return [text.get_text() for text in figure.axes[0].texts]


def test_the_lineage_plot_shows_what_came_before_and_after_and_the_links(facts):
    _, fact, _ = facts.add_many({"text": text, "topic": "home"} for text in ("Porto", "Lisbon", "Faro"))
    facts.add("Unrelated")
    texts = drawn(plot_lineage(facts, fact))
    assert [text for text in texts if text.istitle()] == ["Porto", "Lisbon", "Lisbon", "Faro"]
    assert texts.count("superseded by") == 2

    price, gone = facts.add_many(["Costs $\\frac$ 🦜\0", "Gone"])
    facts.link(gone, price, "$\\nope$")
    facts.delete(gone.id, version=1)
    assert {"Costs $\\frac$ ?\ufffd", "$\\nope$", "deleted", "no longer holds"} <= set(
        drawn(plot_lineage(facts, price))
    )


def test_the_lineage_plot_is_bounded(facts):
    fact = facts.add_many({"text": f"Home {number}", "topic": "home"} for number in range(12))[-1]
    for number in range(9):
        fact = facts.update(fact.id, f"{number}{'W' * 5_000}", version=fact.version)
        facts.link(fact, facts.add(f"Other {number}"))
    figure = plot_lineage(facts, fact.id)
    assert {"Not shown: further earlier facts, links", "update, after 5 not shown"} <= set(drawn(figure))
    assert figure.get_figheight() < 12
    assert max(text.get_window_extent().width for text in figure.axes[0].texts) < 3.7 * figure.dpi


def test_wrong_arguments_are_named(memory, facts):
    for call, cause in [
        (lambda: plot_tokens(memory), "memory.status"),
        (lambda: review_widget("u"), "memory.facts"),
        (lambda: plot_lineage(facts, "unknown"), "no such fact"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            call()


def test_the_extra_is_loaded_late_and_named_if_missing(facts, monkeypatch):
    code = "import sys, langgraph_memory.notebook; print({'matplotlib', 'ipywidgets', 'IPython'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    for call in (lambda: plot_lineage(facts, facts.add("Text")), lambda: review_widget(facts)):
        with pytest.raises(AgentMemoryError, match='"notebook" extra'):
            call()


def control(box, label):
    rows = [child for child in box.children if isinstance(child, ipywidgets.HBox)]
    return next(each for row in rows for each in row.children if each.description == label)


def said(box):
    return Parsed("".join(child.value for child in box.children if isinstance(child, ipywidgets.HTML))).text


def states(facts):
    return {fact.text: fact.reason or fact.state for fact in facts.list(state=None)}


def pend(facts, *texts):
    return facts.add_many({"text": text, "state": "pending"} for text in texts)


def test_the_widget_works_through_the_pending_facts(facts):
    facts.add("Porto")
    *_, elsewhere = pend(facts, ODD, "Faro", "Braga", "Evora")
    box = review_widget(facts)
    assert "1 of 4" in said(box)
    assert ODD in said(box)
    facts.resolve(elsewhere.id, "reject")
    for label in ("Accept proposal", "Skip", "Reject"):
        control(box, label).click()
    assert list(states(facts).values()) == ["superseded", "active", "pending", "rejected", "rejected"]
    assert "2 decided, 1 skipped" in said(box)
    control(box, "Look again").click()
    control(box, "Activate").click()
    assert states(facts)["Faro"] == "active"
    assert "No facts are pending" in said(review_widget(facts))


def test_the_widget_applies_a_decision_to_the_ticked_neighbours(memory):
    facts = memory.facts("u")
    facts.add_many(["Tea", "Porto"])
    [fact] = pend(facts, "Lisbon")
    box = review_widget(facts)
    control(box, "Supersede").click()
    assert "Tick at least one" in said(box)
    number = [each.fact.text for each in facts.review(fact.id).neighbours].index("Porto") + 1
    control(box, str(number)).value = True
    control(box, "Supersede").click()
    assert states(facts) == {"Tea": "active", "Porto": "superseded", "Lisbon": "active"}


def test_a_double_click_decides_one_fact(facts):
    pend(facts, "One", "Two")
    button = control(review_widget(facts), "Reject")
    button.click()
    button.click()
    assert states(facts) == {"One": "rejected", "Two": "pending"}


def test_the_widget_reviews_again_what_has_changed(facts):
    pend(facts, "Lisbon")
    box = review_widget(facts)
    facts.add("Berlin")
    control(box, "Accept proposal").click()
    assert states(facts) == {"Lisbon": "pending", "Berlin": "active"}
    assert "Nothing was decided" in said(box)
    assert "Berlin" in said(box)


def test_the_widget_shows_a_failed_review_and_tries_again(open_memory):
    model = ScriptedModel(["No JSON", json.dumps({"labels": {"f1": {"f2": "independent"}}})])
    facts = open_memory(model=model).facts("u")
    facts.add("Tea")
    pend(facts, "Lisbon")
    box = review_widget(facts)
    assert "not the JSON that was asked for" in said(box)
    control(box, "Try again").click()
    control(box, "Accept proposal").click()
    assert states(facts) == {"Tea": "active", "Lisbon": "active"}
