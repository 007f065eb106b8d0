import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from langgraph_memory.checkpoint import JournalSaver


@pytest.mark.parametrize("encrypted", [False, True])
async def test_all_81_conformance_tests_pass(location, encrypted):
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16) if encrypted else None

    @checkpointer_test(name="JournalSaver")
    async def saver():
        async with JournalSaver(location, serde=serde) as opened:
            yield opened

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81
