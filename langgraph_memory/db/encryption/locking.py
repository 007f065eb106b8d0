"""Whether a database is encrypted, unlocking it, and encrypting one that was not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.serde.base import CipherProtocol, SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from sqlalchemy import Table, bindparam, delete, insert, select

from langgraph_memory.db.encryption.keyring import Keyring
from langgraph_memory.db.schema import metadata
from langgraph_memory.db.schema.core import settings
from langgraph_memory.db.sql import upsert
from langgraph_memory.db.transaction import Tx
from langgraph_memory.errors import StorageError

SETTING = "encryption"
_READ = select(settings.c.value).where(settings.c.name == SETTING)
_WRITE = upsert(settings, replace=["value"])
# A table is rewritten in groups of rows, so that the whole of it is never in memory. The first that it has is used.
_GROUPS = (("kind", "corpus"), ("scope",), ("thread",), ("namespace",), ("subject",))


@dataclass(frozen=True, slots=True)
class Encryption:
    """How a `Database` treats encryption.

    Attributes:
        cipher: What unlocks an encrypted database. Without one, such a database is refused.
        converters: If there are any, a database that is not encrypted is encrypted when it is opened. They do that
            for what the columns' types do not cover, and are called once the transaction has its keyring.
        is_opaque: Rows are only copied as they are, so an encrypted database needs no cipher.
    """

    cipher: CipherProtocol | None = None
    converters: Sequence[Callable[[Tx], object]] = ()
    is_opaque: bool = False


@dataclass(frozen=True, slots=True)
class _WholeSerde(CipherProtocol):
    """As a cipher, a serde that encrypts in a way of its own."""

    serde: SerializerProtocol

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return self.serde.dumps_typed(plaintext)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        return bytes(self.serde.loads_typed((ciphername, ciphertext)))


def find_cipher(serde: SerializerProtocol | None) -> CipherProtocol | None:
    if not isinstance(serde, EncryptedSerializer):
        return None
    return serde.cipher if type(serde).dumps_typed is EncryptedSerializer.dumps_typed else _WholeSerde(serde)


def read_state(tx: Tx) -> dict[str, Any] | None:
    """The `locked` secret, and whether the files are `clean` of the clear text. None if nothing is encrypted."""
    state: dict[str, Any] | None = tx.execute(_READ).scalar()
    return state


def unlock(state: dict[str, Any], cipher: CipherProtocol | None, label: str) -> Keyring:
    if cipher is None:
        raise StorageError(
            "undecodable",
            f"{label} is encrypted, and no key was given. Pass the serde that it was written with. On the command "
            "line, name your application's memory, as in --memory app.py:memory.",
        )
    try:
        return Keyring.unlock(cipher, state["locked"])
    except StorageError:
        raise StorageError(
            "undecodable", f"{label} is encrypted with another key. Pass the serde that it was written with."
        ) from None


def convert(tx: Tx, cipher: CipherProtocol, converters: Sequence[Callable[[Tx], object]]) -> None:
    """Encrypt every row. The caller keeps all other writers out, and then cleans the files."""
    keyring = Keyring.create(cipher)
    for table in metadata.sorted_tables:
        if any(keyring.find_conversion(column.type) for column in table.c):
            _rewrite(tx, table, keyring)
    tx.keyring = keyring
    for converter in converters:
        converter(tx)
    tx.execute(_WRITE, {"name": SETTING, "value": {"locked": keyring.lock(), "clean": False}})


def note_clean(tx: Tx) -> None:
    if state := read_state(tx):
        tx.execute(_WRITE, {"name": SETTING, "value": state | {"clean": True}})


def _rewrite(tx: Tx, table: Table, keyring: Keyring) -> None:
    names = next(names for names in _GROUPS if set(names) <= set(table.c.keys()))
    group = [table.c[name] for name in names]
    in_group = [column == bindparam(f"of_{column.name}") for column in group]
    read = select(table).where(*in_group)
    remove = delete(table).where(*in_group)
    add = insert(table)
    tx.keyring = None
    for values in tx.rows(select(*group).distinct(), {}):
        params = {f"of_{column.name}": value for column, value in zip(group, values, strict=True)}
        tx.keyring = None
        rows = [dict(row._mapping) for row in tx.execute(read, params).all()]
        tx.execute(remove, params)
        tx.keyring = keyring
        tx.execute_each(add, rows)
