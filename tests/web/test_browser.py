"""Both pages in Chromium, and the command that serves one of them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright

from langgraph_memory.web import create_app
from tests.agents import Agent, config
from tests.loopback import serving

MARKUP = '<img src=x onerror="document.title=1"></textarea><script>document.title=1</script>'
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that may ask for nothing but loopback, and must break no rule of the content security policy."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("http://127.0.0.1:") or complaints.append(request.url)
        )
        yield page
    assert complaints == []


@pytest.fixture
def inspector(memory, ana, page):
    with serving(create_app(memory, token="the-token")) as address:
        page.goto(f"{address}/?token=the-token")
        page.get_by_role("link", name="ana").click()
        yield page


def press(page, name, role="button"):
    """Reach a control with the Tab key, and use it with the keyboard."""
    control = page.get_by_role(role, name=name, exact=True).first
    expect(control).to_be_visible()
    for _ in range(80):
        if control.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Space" if role == "checkbox" else "Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key does not reach {name!r}.")


def test_an_operator_adds_pins_and_deletes_in_bulk_by_keyboard(ana, inspector):
    press(inspector, "Add", "link")
    expect(inspector.get_by_label("Text", exact=True)).to_be_focused()
    inspector.keyboard.insert_text(f"Has a cat\n{MARKUP}")
    press(inspector, "Each line is a memory of its own", "checkbox")
    press(inspector, "Add")
    press(inspector, "3 memories", "checkbox")
    press(inspector, "Pin")
    expect(inspector.get_by_label("Profile")).to_contain_text(MARKUP)
    assert [fact.pinned for fact in ana.list()] == [True] * 3 and inspector.title() != "1"

    press(inspector, "Select: Has a cat", "checkbox")
    press(inspector, "Delete")
    expect(inspector.get_by_role("heading")).to_have_text("Delete this memory?")
    press(inspector, "Delete")
    expect(inspector.get_by_role("status")).to_have_text("Deleted.")
    assert [fact.text for fact in ana.list()] == ["Lives in Porto", MARKUP]


def test_a_stale_edit_is_refused_and_keeps_what_was_typed(ana, inspector):
    (fact,) = ana.list()
    inspector.get_by_role("link", name="Lives in Porto").click()
    inspector.get_by_role("button", name="Edit").click()
    inspector.get_by_role("textbox").fill(MARKUP)
    ana.update(fact.id, "Lives in Braga", version=fact.version)
    inspector.get_by_role("button", name="Save").click()
    expect(inspector.get_by_role("alert")).to_contain_text("changed by someone else")
    expect(inspector.get_by_role("textbox")).to_have_value(MARKUP)
    assert ana.get(fact.id).text == "Lives in Braga"
    inspector.get_by_role("button", name="Save").click()
    expect(inspector.get_by_role("status")).to_have_text("Saved.")
    assert ana.get(fact.id).text == MARKUP


def test_an_operator_sees_why_then_erases_and_sees_that_it_is_gone(memory, inspector):
    agent = Agent(memory)
    agent.say("I'm allergic to peanuts.", to=config("monday", "ana"))
    agent.say("Suggest a dinner", "Try a risotto.", to=config("tuesday", "ana"))
    inspector.get_by_label("Main").get_by_role("link", name="Threads").click()
    inspector.get_by_role("link", name="tuesday").click()
    inspector.get_by_role("link", name="Why this reply").click()
    thread = inspector.url.partition("#")[0]
    expect(inspector.get_by_role("img", name="1 model call")).to_be_visible()
    supplied = inspector.get_by_label("What memory supplied")
    supplied.get_by_role("listitem").filter(has_text="peanuts").first.get_by_role("link", name="Open").click()
    inspector.get_by_role("button", name="Erase…").click()
    expect(inspector.get_by_role("table")).to_contain_text("Would be erased")
    assert "peanuts" in "".join(memory.export("ana"))
    inspector.get_by_role("button", name="Erase for good").click()
    expect(inspector.get_by_role("status")).to_have_text("The erasure is complete.")
    assert "peanuts" not in "".join(memory.export("ana"))
    inspector.goto(thread)
    expect(supplied).to_contain_text("revoked or erased")


def test_an_operator_replaces_an_old_memory_in_the_review_queue(ana, inspector):
    ana.add("Lives in Oslo", state="pending")
    inspector.get_by_role("link", name="Review").click()
    old, new = (inspector.get_by_role("heading", name=name).bounding_box() for name in ("Already remembered", "New"))
    assert old["y"] == new["y"] and old["x"] > new["x"]
    inspector.get_by_role("button", name="Keep only the new").click()
    expect(inspector.get_by_text("Nothing waits for review")).to_be_visible()
    assert [fact.text for fact in ana.list()] == ["Lives in Oslo"]


def test_an_end_user_manages_their_memory_on_a_phone(memory, ana, page):
    agent = Agent(memory)
    for text in ("I'm allergic to peanuts.", "ok thanks"):
        agent.say(text, "Noted.", to=config("t", "ana"))
    ana.add("x" * 500)
    application = FastAPI()
    application.mount("/my account/memory", create_app(memory, user=lambda request: "ana"))
    page.set_viewport_size({"width": 360, "height": 700})
    with serving(application) as address:
        page.goto(f"{address}/my account/memory")
        expect(page.get_by_text("peanuts")).to_be_visible()
        expect(page.get_by_text("ok thanks")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.get_by_role("searchbox").fill("porto")
        page.keyboard.press("Enter")
        page.wait_for_url("**q=porto")
        press(page, "Correct", "link")
        page.get_by_role("textbox").fill("Lives in Oslo")
        press(page, "Save")
        press(page, "Remembered", "link")
        page.get_by_role("listitem").filter(has_text="peanuts").get_by_role("button", name="Forget").click()
        press(page, "Yes, forget it")
        press(page, "Done", "link")
        with page.expect_download() as download:
            press(page, "Download", "link")
        text = Path(download.value.path()).read_text()
        assert "- Lives in Oslo (" in text and "You: ok thanks\nAssistant: Noted." in text and "peanuts" not in text

        press(page, "Pause")
        expect(page.get_by_role("button", name="Turn memory on")).to_be_visible()
        assert ana.paused
        press(page, "Forget everything")
        press(page, "Yes, forget everything")
        expect(page.get_by_role("heading")).to_have_text("Forgotten")
    assert not ana.list(state=None) and not memory.threads("ana")


def test_the_command_serves_on_loopback_beside_an_open_memory(ana, folder):
    arguments = ["inspect", "--memory", folder, "--embeddings", "hash", "--no-browser", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "langgraph_memory.cli", *arguments], stdout=subprocess.PIPE
    ) as process:
        try:
            url = httpx.URL(json.loads(process.stdout.readline())["url"])
            assert url.host == "127.0.0.1" and len(url.params["token"]) >= 32
            with httpx.Client(base_url=url.copy_with(query=None), follow_redirects=True, trust_env=False) as client:
                assert client.get("/users/ana").status_code == 401
                assert client.get(url, headers={"host": "other.example"}).status_code == 400
                client.get(url)
                ana.add("Has a cat")
                assert "Has a cat" in client.get("/users/ana").text
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
