"""A memory's files are kept from other accounts and from Git."""

import os
import stat

import pytest

from langgraph_memory import JournalSaver
from tests.agents import config


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_and_list_modes(folder):
    with JournalSaver(folder) as saver:
        saver.get_tuple(config())
        return {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("journal.db*")}


def test_a_new_folder_is_private_and_ignored(tmp_path):
    assert open_and_list_modes(tmp_path / "new") == {0o600}
    assert (tmp_path / "new" / ".gitignore").read_text() == "*\n"


def test_a_folder_with_other_files_is_not_hidden_from_git(tmp_path):
    (tmp_path / "app.py").touch()
    assert open_and_list_modes(tmp_path) == {0o600} and not (tmp_path / ".gitignore").exists()


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o664, 0o660), (0o640, 0o640)])
def test_a_database_that_everyone_could_read_is_restricted(tmp_path, before, after):
    open_and_list_modes(tmp_path)
    (tmp_path / "journal.db").chmod(before)
    assert open_and_list_modes(tmp_path) == {after}
