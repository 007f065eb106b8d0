import os
import random
import signal
import sqlite3
import time
import uuid
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from sqlalchemy import delete, text, update

from langgraph_memory.checkpoint import JournalSaver
from langgraph_memory.db.schema.checkpoints import blobs
from langgraph_memory.db.sqlite.backend import Sqlite
from langgraph_memory.errors import StorageError
from tests.checkpoint.chats import chat, config, noise, say, texts


def test_every_acknowledged_checkpoint_loads_after_kill_9(location):
    pause = random.Random(0)
    for _ in range(6):
        reader, writer = os.pipe()

        class Acknowledging(JournalSaver):
            def put(self, config, checkpoint, *args, writer=writer):
                where = super().put(config, checkpoint, *args)
                os.write(
                    writer, f"{checkpoint['id']} {len(checkpoint['channel_values'].get('messages', []))}\n".encode()
                )
                return where

        if not (child := os.fork()):
            try:
                app = chat(Acknowledging(location))
                for turn in count():
                    say(app, noise(turn))
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader) as pipe:
            lines = [pipe.readline()]
            time.sleep(pause.uniform(0, 0.08))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            lines += pipe
        with JournalSaver(location) as saver:
            for id_, length in map(str.split, lines):
                assert len(saver.get(config(checkpoint_id=id_))["channel_values"].get("messages", [])) == int(length)


def test_a_full_disk_is_named_and_earlier_data_stays(folder, monkeypatch):
    connect = Sqlite._connect

    def cramped(self):
        connection = connect(self)
        connection.execute("PRAGMA max_page_count = 1").fetchall()  # no more pages than it has
        return connection

    with JournalSaver(folder) as saver:
        app = chat(saver)
        say(app, noise(0))
        saver.close()
        with monkeypatch.context() as patch, pytest.raises(StorageError) as caught:
            patch.setattr(Sqlite, "_connect", cramped)
            say(app, noise(1, 200_000))
        assert caught.value.code == "disk_full"
        assert texts(app) == [noise(0), "reply 1"]
        saver.close()
        say(app, noise(1, 200_000))
        saver.close()
        assert texts(app)[2] == noise(1, 200_000)


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_file_is_named_and_left_as_it_is(folder, start):
    with JournalSaver(folder) as saver:
        say(chat(saver), "hello")
    file = Path(folder, "journal.db")
    file.write_bytes(broken := file.read_bytes()[:start].ljust(file.stat().st_size, b"x"))
    with JournalSaver(folder) as saver, pytest.raises(StorageError) as caught:
        say(chat(saver), "again")
    assert caught.value.code == "damaged"
    assert file.read_bytes() == broken


def test_a_flipped_bit_in_a_message_is_noticed(folder):
    with JournalSaver(folder) as saver:
        say(chat(saver), noise(0))
    with closing(sqlite3.connect(Path(folder, "journal.db"))) as connection:
        (data,) = connection.execute("SELECT data FROM lgm_blobs ORDER BY length(data) DESC").fetchone()
    file = Path(folder, "journal.db")
    file.write_bytes(file.read_bytes().replace(data, data[:300] + bytes([data[300] ^ 1]) + data[301:]))
    with JournalSaver(folder) as saver, pytest.raises(StorageError, match="checksum"):
        texts(chat(saver))


@pytest.mark.parametrize("harm", [delete(blobs).where(blobs.c.number == 1), update(blobs).values(data=b"junk")])
def test_a_lost_or_garbled_row_is_an_error_and_not_a_shorter_thread(saver, db, harm):
    say(chat(saver), noise(0))
    db.write(lambda tx: tx.execute(harm))
    with pytest.raises(StorageError) as caught:
        texts(chat(JournalSaver(db)))
    assert caught.value.code == "damaged"


def test_lost_connections_are_replaced(postgres_url):
    name = uuid.uuid4().hex
    ending = text("SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE application_name = :name")
    with JournalSaver(f"{postgres_url}&application_name={name}") as saver, JournalSaver(postgres_url) as other:
        app = chat(saver)
        for turn in range(3):
            say(app, str(turn), durability="async")
            assert other._db.read(lambda tx: tx.execute(ending, {"name": name}).all())
        assert texts(app)[::2] == ["0", "1", "2"]
