import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from langgraph_memory.checkpoint.commits import Commits
from langgraph_memory.db import threads


@pytest.mark.parametrize("bad", [None, 0, 2])
def test_waiting_writes_share_a_commit_and_one_that_fails_fails_alone(db, bad):
    commits, transactions = Commits(db), {}

    def write(n):
        def work(tx, last):
            while not transactions and sum(len(queue.waiting) for queue in commits._queues.values()) < 4:
                time.sleep(0.001)
            transactions[n] = tx
            threads.acquire(tx, str(n))
            if n == bad:
                raise KeyError(n)

        commits.write("t", work)
        return db.read(lambda tx: threads.find(tx, str(n))).name

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(write, n) for n in range(4)]
    assert [n for n, future in enumerate(futures) if future.exception()] == ([] if bad is None else [bad])
    if bad is None:
        assert len(set(transactions.values())) == 1
    else:
        assert db.read(lambda tx: threads.find(tx, str(bad))) is None
    assert not any(queue.waiting for queue in commits._queues.values())
