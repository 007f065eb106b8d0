"""Encrypting the checkpoints that were written before a database had a key."""

from langgraph.checkpoint.serde.base import CipherProtocol
from sqlalchemy import bindparam, select, update

from langgraph_memory.checkpoint.codec import decrypt, encrypt, is_encrypted
from langgraph_memory.db import Tx
from langgraph_memory.db.schema.checkpoints import blobs, checkpoints, vaults, writes
from langgraph_memory.errors import StorageError


def encrypt_checkpoints(cipher: CipherProtocol, tx: Tx) -> None:
    """Encrypt each row that is in the clear. Raises if some thread's rows are encrypted with another key."""
    for (secret,) in tx.rows(select(vaults.c.secret), {}):
        if is_encrypted(secret):
            _check_key(cipher, secret)
    for column in (checkpoints.c.data, writes.c.data, blobs.c.data, vaults.c.secret):
        table = column.table
        keys = list(table.primary_key)
        read = select(column, *keys).where(table.c.thread == bindparam("of"))
        at_row = (key == bindparam(f"at_{key.name}") for key in keys)
        write = update(table).where(*at_row).values({column: bindparam("encrypted")})
        for (thread,) in tx.rows(select(table.c.thread).distinct(), {}):
            for data, *values in tx.rows(read, {"of": thread}):
                if not is_encrypted(data):
                    place = {f"at_{key.name}": value for key, value in zip(keys, values, strict=True)}
                    tx.run(write, {**place, "encrypted": encrypt(data, cipher)})


def _check_key(cipher: CipherProtocol, secret: bytes) -> None:
    try:
        decrypt(secret, cipher)
    except StorageError:
        raise StorageError(
            "undecodable",
            "The checkpoints here are encrypted with another key, so nothing was changed. Pass the serde that they "
            "were written with.",
        ) from None
