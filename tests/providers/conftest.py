"""One mock of each provider, and one chat model for it, shared by the tests because they are slow to build."""

import functools

import pytest

from tests.providers.mocks import MOCKS


@pytest.fixture(scope="session")
def _started():
    mocks = []

    @functools.cache
    def start(name):
        mocks.append(mock := MOCKS[name]())
        mock.chat = mock.model()
        return mock

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_GCE_CHECK", "true")
        yield start
    for mock in mocks:
        mock.close()


@pytest.fixture(params=MOCKS)
def provider(request):
    """The name of a mock. A test that is for some of them only gives its own values."""
    return request.param


@pytest.fixture
def mock(_started, provider):
    """That provider's server, with nothing recorded yet. Its chat model is `mock.chat`."""
    mock = _started(provider)
    mock.reset()
    return mock
