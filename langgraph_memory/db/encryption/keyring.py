"""Encrypting and keying the values of single columns."""

import base64
import hashlib
import hmac
import json
import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langgraph.checkpoint.serde.base import CipherProtocol

from langgraph_memory.db.sql import KeyedInt, KeyedStr, SealedBytes, SealedJson, SealedStr, SealedText
from langgraph_memory.errors import StorageError, describe

_ROUNDS = 4  # of the Feistel network, which is what makes it a strong pseudorandom permutation
_HALF = 0xFFFFFFFF
_TAG_BYTES = 16


class Conversion(NamedTuple):
    """How one type of column is written and read. Neither function is given None."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


class Keyring:
    """The application's cipher, and a secret of the database's own that is stored under that cipher.

    Text goes through the cipher. A value that SQL has to compare must always look the same, which a cipher does not
    allow, so it is *keyed* with the secret instead.

    Attributes:
        compiled: The statements that were compiled for this keyring.
    """

    def __init__(self, cipher: CipherProtocol, secret: bytes) -> None:
        self._cipher = cipher
        self._secret = secret
        self._rounds = [hashlib.blake2b(key=secret, digest_size=4, person=b"round%d" % at) for at in range(_ROUNDS)]
        self.compiled: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        self._conversions: dict[type, Conversion] = {
            SealedBytes: Conversion(self._encrypt, self._decrypt),
            SealedStr: Conversion(self._seal_text, self._unseal_text),
            SealedText: Conversion(self._seal_text, self._unseal_text),
            SealedJson: Conversion(self._seal_json, self._unseal_json),
            KeyedStr: Conversion(self._key_text, self._unkey_text),
            KeyedInt: Conversion(self.key_number, self._unkey_number),
        }

    @classmethod
    def create(cls, cipher: CipherProtocol) -> "Keyring":
        return cls(cipher, secrets.token_bytes(32))

    @classmethod
    def unlock(cls, cipher: CipherProtocol, locked: str) -> "Keyring":
        """Raises `StorageError` if `cipher` is not the one that made `locked`."""
        secret, _, check = cls(cipher, b"")._decrypt(base64.b64decode(locked)).rpartition(b":")
        if check != _checksum(secret):  # A cipher need not notice a wrong key itself.
            raise StorageError("undecodable", "The stored secret does not decrypt with this key.")
        return cls(cipher, secret)

    def lock(self) -> str:
        """The secret under the cipher, to be stored."""
        return base64.b64encode(self._encrypt(self._secret + b":" + _checksum(self._secret))).decode()

    def find_conversion(self, column_type: object) -> Conversion | None:
        return self._conversions.get(type(column_type))

    def _encrypt(self, data: bytes) -> bytes:
        name, encrypted = self._cipher.encrypt(bytes(data))
        return name.encode() + b"\0" + encrypted

    def _decrypt(self, stored: bytes) -> bytes:
        name, _, encrypted = bytes(stored).partition(b"\0")
        try:
            return self._cipher.decrypt(name.decode(), encrypted)
        except Exception as error:
            raise _damaged(describe(error)) from error

    def _seal_text(self, text: str) -> str:
        return base64.b64encode(self._encrypt(text.encode(errors="surrogatepass"))).decode()

    def _unseal_text(self, stored: str) -> str:
        return self._decrypt(_from_base64(stored)).decode(errors="surrogatepass")

    def _seal_json(self, value: Any) -> Any:
        return value if value in ({}, []) else self._seal_text(json.dumps(value, separators=(",", ":")))

    def _unseal_json(self, stored: Any) -> Any:
        return json.loads(self._unseal_text(stored)) if isinstance(stored, str) else stored

    def _key_text(self, text: str) -> str:
        """Deterministic authenticated encryption in the SIV manner: the text's tag seeds the stream that hides it."""
        data = text.encode(errors="surrogatepass")
        tag = self._tag(data)
        return base64.b64encode(tag + self._apply_stream(tag, data)).decode()

    def _unkey_text(self, stored: str) -> str:
        raw = _from_base64(stored)
        tag = raw[:_TAG_BYTES]
        data = self._apply_stream(tag, raw[_TAG_BYTES:])
        if not hmac.compare_digest(tag, self._tag(data)):
            raise _damaged("its tag is wrong")
        return data.decode(errors="surrogatepass")

    def _tag(self, data: bytes) -> bytes:
        return hashlib.blake2b(data, key=self._secret, digest_size=_TAG_BYTES, person=b"tag").digest()

    def _apply_stream(self, tag: bytes, data: bytes) -> bytes:
        stream = hashlib.shake_256(self._secret + tag).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))

    def key_number(self, number: int) -> int:
        """Map a signed 64-bit hash to another, one to one. So stored hashes can be keyed without their texts."""
        return _permute(int(number), self._rounds)

    def _unkey_number(self, stored: int) -> int:
        return _permute(stored, self._rounds[::-1])


def read_column(conversion: Conversion, values: Iterable[Any]) -> list[Any]:
    """Convert a column of a result. A search returns each term many times, so numbers are converted once."""
    read_number = cache(conversion.read)
    return [
        None if value is None else read_number(value) if type(value) is int else conversion.read(value)
        for value in values
    ]


def _permute(number: int, rounds: Sequence[Any]) -> int:
    left = (number >> 32) & _HALF
    right = number & _HALF
    for keyed_hash in rounds:
        mixer = keyed_hash.copy()
        mixer.update(right.to_bytes(4))
        left, right = right, left ^ int.from_bytes(mixer.digest())
    return int.from_bytes(right.to_bytes(4) + left.to_bytes(4), signed=True)


def _checksum(secret: bytes) -> bytes:
    return hashlib.blake2b(secret, digest_size=8).hexdigest().encode()


def _from_base64(stored: str) -> bytes:
    try:
        return base64.b64decode(stored, validate=True)
    except ValueError:
        raise _damaged("it is not ciphertext") from None


def _damaged(why: str) -> StorageError:
    return StorageError("damaged", f"A stored value cannot be decrypted ({why}). Restore the database from a backup.")
