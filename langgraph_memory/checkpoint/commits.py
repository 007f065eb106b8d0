"""Group commit: concurrent writes to one LangGraph thread share a transaction.

LangGraph saves a step's writes and its checkpoint from several workers at once, and the commit is most of the cost.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary, ref

from langgraph_memory.checkpoint.blobs import Vault
from langgraph_memory.db import Database, Tx
from langgraph_memory.waiting import after_fork

Work = Callable[[Tx], None]


@dataclass
class _Line:
    turn: threading.Lock = field(default_factory=threading.Lock)
    waiting: dict[Work, None] = field(default_factory=dict)


class Commits:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._last = threading.local()
        self._reset()
        after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._lines: WeakValueDictionary[str, _Line] = WeakValueDictionary()

    def write(self, thread: str, work: Work) -> None:
        """Like `db.write`, but `work` must be safe to run twice. The write is durable when this returns."""
        if self._db.in_transaction:
            self._db.write(work)
            return
        with self._lock:
            line = self._lines.setdefault(thread, _Line())
        line.waiting[work] = None
        with line.turn:
            try:
                if work in line.waiting:
                    self._commit(line, work)
            finally:
                line.waiting.pop(work, None)

    def keep_vault(self, vault: Vault) -> None:
        """Leave a write's vault, with its thread's row, to the next write of the same transaction."""
        # The reference is weak, since the transaction keeps its vaults alive for as long as they are of use.
        self._last.kept = (ref(vault), vault.tx.statements)

    def last_vault(self, tx: Tx, thread: str) -> Vault | None:
        """The vault that was kept, unless a statement has run since, which could have changed what it knows."""
        kept, statements = getattr(self._last, "kept", (lambda: None, 0))
        vault: Vault | None = kept()
        return vault if vault and (vault.tx, vault.thread.name, statements) == (tx, thread, tx.statements) else None

    def _commit(self, line: _Line, own: Work) -> None:
        batch: list[Work] = []

        def together(tx: Tx) -> None:
            # A second pass picks up the writes that arrived during the first.
            batch.clear()
            for _ in range(2):
                for work in [work for work in list(line.waiting) if work not in batch]:
                    batch.append(work)
                    work(tx)

        try:
            self._db.write(together)
        except Exception:
            if batch in ([], [own]):
                raise
            # Another caller's write may have caused the failure, so retry ours alone. The others retry their own.
            self._db.write(own)
        else:
            for work in batch:
                line.waiting.pop(work, None)
