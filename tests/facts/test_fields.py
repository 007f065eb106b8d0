"""The typed profile: `ExtractionPolicy(schema=...)` and `Facts.as_model`."""

from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from langgraph_memory import ExtractionPolicy
from tests.facts.kit import code, texts
from tests.facts.scripted import Chat


class Pet(BaseModel):
    name: str
    kind: str


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True)

    home_city: str | None = Field(None, description="Where the user lives", alias="homeCity")
    postcode: str | None = None
    age: int | None = Field(None, ge=0, le=130)
    born: date | None = None
    units: Literal["metric", "imperial"] = "imperial"
    allergies: list[Annotated[str, Field(min_length=3)]] = []
    pets: list[Pet] = []


@pytest.fixture
def chat(location, open_at):
    return Chat(open_at, location, policy={"schema": Profile})


@pytest.fixture
def local(folder, open_at):
    return Chat(open_at, folder, policy={"schema": Profile})


@pytest.mark.parametrize("extractor", ["mem0", "compact"])
def test_fields_are_filled_in_the_extraction_call_and_are_in_the_profile(folder, open_at, extractor):
    chat = Chat(open_at, folder, policy={"schema": Profile, "extractor": extractor})
    assert chat.facts.as_model(Profile) == Profile()
    chat.tell("I live in Leeds", home_city="Leeds", age=None)
    chat.tell("I am 41, born 1985-02-03. Postcode 10115.", age=41, born="1985-02-03", postcode="10115")
    chat.tell("Kilometres, please", units="metric")
    chat.tell("I have a dog, Rex", pets=[{"name": "Rex", "kind": "dog"}])
    assert chat.facts.as_model(Profile) == Profile(
        homeCity="Leeds",
        age=41,
        born="1985-02-03",
        postcode="10115",
        units="metric",
        pets=[Pet(name="Rex", kind="dog")],
    )
    last_request = "".join(message.text for message in chat.side.prompts[-1])
    assert len(chat.side.prompts) == 4 and "Where the user lives" in last_request and '"Leeds"' in last_request
    prompt = chat.ask("Explain photosynthesis")
    assert "home city: Leeds" in prompt and prompt.count("Leeds") == 1 and "units: metric" in prompt


def test_a_field_has_a_source_and_a_history_and_can_be_revoked_corrected_or_erased(chat):
    chat.tell("I live in Leeds", home_city="Leeds")
    chat.tell("I moved to York", home_city="York")
    york = chat.find("York")
    assert (chat.facts.as_model(Profile).home_city, chat.find("Leeds").superseded_by) == ("York", (york.id,))
    chat.facts.revoke(york.source)
    leeds = chat.find("Leeds")
    assert chat.facts.as_model(Profile).home_city == "Leeds"
    chat.facts.update(leeds.id, "home city: Hull", version=leeds.version)
    assert chat.facts.as_model(Profile).home_city == "Hull"
    chat.memory.erase("u", fact=leeds.id)
    assert chat.facts.as_model(Profile) == Profile()


def test_a_list_gains_and_loses_items_each_with_its_own_source(chat):
    def allergies():
        return chat.facts.as_model(Profile).allergies

    chat.tell("I'm allergic to sesame", allergies=["sesame"])
    chat.tell("I'm allergic to cats too", allergies=["sesame", "cats"])
    chat.tell("And I'm allergic to latex", allergies=["latex"])  # The model has left out the others.
    assert allergies() == ["sesame", "cats", "latex"]
    chat.tell("I have outgrown the cats allergy", allergies=["sesame", "latex"])
    assert allergies() == ["sesame", "latex"] and "allergies: cats" not in texts(chat.facts.profile())
    chat.facts.revoke("t4")
    chat.facts.revoke("t1")
    assert allergies() == ["cats", "latex"]


def test_a_reply_cannot_empty_a_list_that_its_turn_does_not_speak_of(local):
    local.tell("I'm allergic to sesame", allergies=["sesame"])
    local.tell("I live in Leeds", home_city="Leeds", allergies=[], units="imperial")
    assert local.facts.as_model(Profile) == Profile(homeCity="Leeds", allergies=["sesame"])
    assert texts(local.facts.list()) == ["allergies: sesame", "home city: Leeds"]


def test_an_invalid_value_is_left_out_with_an_event(local):
    local.tell(
        "I am 410, live in Leeds and am allergic to sesame",
        age=410,
        home_city="Leeds",
        allergies=["sesame", "x"],
        shoe=9,
    )
    assert local.facts.as_model(Profile) == Profile(homeCity="Leeds", allergies=["sesame"])
    assert local.codes == ["invalid_field"] * 3 and not any("410" in event.detail for event in local.agent.events)


def test_a_value_waits_if_it_is_unsupported_or_would_replace_a_pinned_one(local):
    local.tell("I keep bees", home_city="Paris")
    local.tell("I live in Leeds", home_city="Leeds")
    local.facts.pin(local.find("Leeds").id, version=1)
    local.tell("I moved to York", home_city="York", label="independent")
    assert local.facts.as_model(Profile).home_city == "Leeds"
    assert texts(local.facts.list(state="pending")) == ["home city: Paris", "home city: York"]


def test_fields_wait_for_a_person_under_manual_review(folder, open_at):
    chat = Chat(open_at, folder, policy={"schema": Profile}, review="manual")
    chat.tell("I live in Leeds", home_city="Leeds")
    assert chat.facts.as_model(Profile).home_city is None
    chat.facts.resolve(chat.find("Leeds").id, "activate")
    assert chat.facts.as_model(Profile).home_city == "Leeds"


async def test_a_wrong_schema_and_a_missing_required_field_are_named(local):
    assert code(ExtractionPolicy, schema=dict) == code(local.facts.as_model, Profile()) == "invalid_option"
    assert code(ExtractionPolicy, schema=Profile, extractor=lambda message, context: []) == "invalid_option"
    assert code(local.facts.as_model, Pet) == "invalid_profile"
    assert await local.facts.aas_model(Profile) == Profile()


@pytest.mark.parametrize("said", ["I live in NYC", "i live in ny"])
def test_a_value_may_spell_out_initials(local, said):
    local.tell(said, home_city="New York")
    assert (local.facts.as_model(Profile).home_city, local.codes) == ("New York", [])


def test_a_choice_changes_when_the_user_speaks_again_of_what_they_chose(local):
    local.tell("I want distances in kilometres", units="metric")
    local.tell("I keep bees", units="imperial")
    assert local.facts.as_model(Profile).units == "metric"
    local.tell("I would rather have distances in miles", units="imperial")
    assert local.facts.as_model(Profile).units == "imperial"
    assert "kilometres" not in local.ask("How do I want distances?")


def test_a_plain_fact_that_replaces_a_field_is_not_its_value(local):
    local.tell("I live in Leeds", home_city="Leeds")
    local.tell("I moved away from Leeds", "User moved away from Leeds", label="supersede")
    assert local.facts.as_model(Profile).home_city is None
