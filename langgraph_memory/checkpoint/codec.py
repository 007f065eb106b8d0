"""Values to bytes and back, in pieces small enough to be shared between checkpoints.

A *leaf* is the bytes of one value that is not taken apart: a message, say. A *piece* is a leaf, or a tuple of a kind
and further pieces. Pieces are a snapshot: mutating the value afterwards does not change them.
"""

import threading
from collections.abc import Iterable
from typing import Any

import ormsgpack
import zstandard
from langchain_core import messages
from langgraph.checkpoint.serde.base import CipherProtocol, SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Overwrite, Send

from langgraph_memory.compat import DeltaSnapshot, is_stock_serde
from langgraph_memory.db.encryption.locking import find_cipher
from langgraph_memory.errors import StorageError, describe

Piece = bytes | tuple[Any, ...]

# These numbers are stored. RUN and JOIN are made only in blobs.py.
LIST, DICT, SEND, SNAPSHOT, OVERWRITE, RUN, JOIN = range(7)
_PLAIN, _SERDE = range(2)
_CLASSES: dict[int, type[messages.BaseMessage]] = {
    2: messages.HumanMessage,
    3: messages.AIMessage,
    4: messages.ToolMessage,
    5: messages.SystemMessage,
    6: messages.ChatMessage,
    7: messages.AIMessageChunk,
}
_CODES = {cls: code for code, cls in _CLASSES.items()}
_FIELDS = {code: set(cls.model_fields) for code, cls in _CLASSES.items()}

SMALL = 256  # bytes; sharing less than this would not pay for the rows
_DEPTH = 8
_ENCRYPTED = b"E"  # no zstd frame starts with this
# Refuse whatever msgpack would not give back as it was, which is then left to the serde.
_ONLY_PLAIN = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=3, write_checksum=True).compress
        # Without entropy coding, whose tables take longer to build than a small row is worth.
        self.compress_small = zstandard.ZstdCompressor(level=-1, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class Codec:
    """What a serde makes of values. Encryption is taken out of it and done last, as ciphertext does not compress."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self.serde = self._inner = serde
        self.cipher: CipherProtocol | None = None
        if isinstance(serde, EncryptedSerializer) and type(serde).dumps_typed is EncryptedSerializer.dumps_typed:
            self.cipher, self._inner = serde.cipher, serde.serde
        self._any_cipher = find_cipher(serde)  # A serde that encrypts by itself needs this for converted rows.
        # Only LangGraph's own serde is known well enough to be bypassed for plain data and standard messages.
        self._native = is_stock_serde(self._inner)
        # If it never gives the same bytes twice, nothing can be shared, and taking values apart would only add rows.
        self._depth = _DEPTH if self._inner.dumps_typed("probe") == self._inner.dumps_typed("probe") else 0

    def split(self, value: Any) -> Piece:
        return self._split(value, self._depth)

    def _split(self, value: Any, depth: int, element: bool = False) -> Piece:
        kind, depth = type(value), depth - 1
        if depth < 0:
            return self.leaf(value)
        if kind is list or kind is dict:
            plain = self._plain(value)
            # A long list of numbers is cheaper to handle as bytes than one by one.
            if plain and (element or len(plain) < SMALL or len(value) > max(SMALL, len(plain) / 12)):
                return plain
            if kind is list:
                return (LIST, *self._elements(value, depth))
            # Erasure has to see a message or a note in dict form whole.
            if all(type(key) is str for key in value) and "content" not in value and "uid" not in value:
                pairs = [(self.leaf(key), self._split(item, depth)) for key, item in list(value.items())]
                return (DICT, *(piece for pair in pairs for piece in pair))
        elif kind is Send:
            return (SEND, self.leaf(value.node), self._split(value.arg, depth), self.leaf(value.timeout))
        elif kind is DeltaSnapshot or kind is Overwrite:
            return (OVERWRITE if kind is Overwrite else SNAPSHOT, self._split(value.value, depth))
        return self.leaf(value)

    def _elements(self, values: list[Any], depth: int) -> list[Piece]:
        # Nodes mutate messages in place, so every one is packed at every step. This is the hot loop.
        pack, codes = ormsgpack.packb, _CODES if self._native else {}
        pieces: list[Piece] = []
        for value in values:
            if code := codes.get(type(value)):
                try:
                    pieces.append(pack((code, value.__dict__, value.__pydantic_extra__), None, _ONLY_PLAIN))
                    continue
                except TypeError:
                    pass
            pieces.append(self._split(value, depth, element=True))
        return pieces

    def leaf(self, value: Any) -> bytes:
        if plain := self._plain(value):
            return plain
        kind, data = self._inner.dumps_typed(value)
        return ormsgpack.packb((_SERDE, kind, bytes(data)))

    def _plain(self, value: Any) -> bytes | None:
        if not self._native or type(value) is bytearray:
            return None
        code = _CODES.get(type(value))
        try:
            fields = (code, value.__dict__, value.__pydantic_extra__) if code else (_PLAIN, value)
            return ormsgpack.packb(fields, None, _ONLY_PLAIN)
        except TypeError:
            return None

    def build(self, piece: Piece) -> Any:
        """A new value, which shares nothing with any other."""
        if isinstance(piece, bytes):
            return self._thaw(piece)
        kind, thaw = piece[0], self._thaw
        parts = [thaw(part) if type(part) is bytes else self.build(part) for part in piece[1:]]
        if kind == LIST:
            return parts
        if kind == DICT:
            return dict(zip(parts[::2], parts[1::2], strict=True))
        if kind == SEND:
            return Send(parts[0], parts[1], timeout=parts[2])
        return Overwrite(parts[0]) if kind == OVERWRITE else DeltaSnapshot(parts[0])

    def _thaw(self, leaf: bytes) -> Any:
        parts = ormsgpack.unpackb(leaf)
        if parts[0] == _PLAIN:
            return parts[1]
        code, fields, extra = parts
        if code == _SERDE:
            try:
                return self._inner.loads_typed((fields, extra))
            except Exception as error:
                raise _undecodable(f"this serde cannot read it ({describe(error)})") from error
        cls, names = _CLASSES[code], set(fields)
        if names != _FIELDS[code]:  # written by another version of langchain-core
            return cls(**fields, **(extra or {}))
        # The fields come from a live message, so validating them again would only cost time.
        message, assign = cls.__new__(cls), object.__setattr__
        assign(message, "__dict__", fields)
        assign(message, "__pydantic_extra__", extra)
        assign(message, "__pydantic_fields_set__", names.union(extra) if extra else names)
        assign(message, "__pydantic_private__", None)
        return message

    def seal(self, record: Any) -> bytes:
        """Pack, compress and perhaps encrypt what goes in a row."""
        data = ormsgpack.packb(record)
        data = _zstd.compress(data) if len(data) >= SMALL else _zstd.compress_small(data)
        return encrypt(data, self.cipher) if self.cipher else data

    def unseal(self, data: bytes) -> Any:
        if is_encrypted(data):
            if self._any_cipher is None:
                raise _undecodable("it is encrypted")
            data = decrypt(data, self._any_cipher)
        try:
            return ormsgpack.unpackb(_zstd.decompress(data))
        except (zstandard.ZstdError, ValueError, TypeError, MemoryError):
            raise damaged("fails its checksum") from None


def encrypt(data: bytes, cipher: CipherProtocol) -> bytes:
    return _ENCRYPTED + ormsgpack.packb(cipher.encrypt(data))


def decrypt(data: bytes, cipher: CipherProtocol) -> bytes:
    try:
        return cipher.decrypt(*ormsgpack.unpackb(data[1:]))
    except Exception as error:
        raise _undecodable(f"it does not decrypt with this key ({describe(error)})") from error


def is_encrypted(data: bytes) -> bool:
    return data[:1] == _ENCRYPTED


def main_text(leaf: bytes) -> bytes:
    """The string that makes up much of a leaf, if one does: the same in `("user", text)` and in its message."""

    def strings(values: Iterable[Any], depth: int) -> Iterable[str]:
        for value in values:
            if type(value) is str:
                yield value
            elif depth and type(value) in (list, dict) and len(value) <= 16:
                yield from strings(value.values() if type(value) is dict else value, depth - 1)

    text = max(strings(ormsgpack.unpackb(leaf), 3), key=len, default="").encode()
    return text if len(text) >= max(SMALL, len(leaf) / 4) else b""


def damaged(how: str) -> StorageError:
    return StorageError("damaged", f"Part of a checkpoint {how}: the database is damaged. Restore it from a backup.")


def _undecodable(why: str) -> StorageError:
    return StorageError("undecodable", f"Cannot read a checkpoint: {why}. Pass the serde that it was written with.")
