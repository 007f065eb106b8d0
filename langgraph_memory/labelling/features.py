"""A text as hashed n-grams of words and characters. The fitting script and the labeller share this."""

import re
import unicodedata
from functools import cache

from langgraph_memory.arrays import Array, np

BITS = 17
BUCKETS = 1 << BITS
_HEAD, _TAIL = 400, 200  # the characters that are read of a long text
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_TOKEN = re.compile(rf"[^\W_{_UNSPACED}]+|\S")
_IGNORED = re.compile("[\u0300-\u036f'’]")  # accents and apostrophes, which people often leave out
_DIGIT = re.compile(r"\d")
_WORD_GRAMS = (1, 2, 3)
_CHARACTER_GRAMS = (3, 4, 5)

# The hash of any run of characters follows from two prefix sums of a polynomial, so all are found at once.
_BASE = 0x9E3779B97F4A7C15
_MIX = 0xD6E8FEB86659FD93
_MOST_CHARS = 4 * (_HEAD + _TAIL)


def hash_features(text: str) -> tuple[Array, Array]:
    """Return the bucket and the value of each n-gram. Those of words have a length of 1, as do those of characters."""
    codes = np.frombuffer(_normalise(text).encode("utf-32-le", "replace"), np.uint32)[:_MOST_CHARS]
    powers, inverses = _find_powers()
    sums = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(codes * powers[: len(codes)], out=sums[1:])
    spaces = np.flatnonzero(codes == ord(" "))
    words = np.concatenate([(sums[spaces[n:]] - sums[spaces[:-n]]) * inverses[spaces[:-n]] for n in _WORD_GRAMS])
    characters = np.concatenate([(sums[n:] - sums[:-n]) * inverses[: len(sums) - n] for n in _CHARACTER_GRAMS])
    hashes = np.concatenate([~words, characters])
    buckets = ((hashes ^ (hashes >> np.uint64(29))) * np.uint64(_MIX)) >> np.uint64(64 - BITS)
    counts = [len(words), len(characters)]
    return buckets.astype(np.intp), np.repeat(np.array(counts, np.float32) ** -0.5, counts)


@cache
def _find_powers() -> tuple[Array, Array]:
    powers = np.cumprod(np.full(_MOST_CHARS, _BASE, np.uint64))
    return powers, np.cumprod(np.full(_MOST_CHARS, pow(_BASE, -1, 1 << 64), np.uint64))


def _normalise(text: str) -> str:
    """Return the tokens with a space on each side, between marks for the text's start, its end and how short it is."""
    if len(text) > _HEAD + _TAIL:
        text = f"{text[:_HEAD]} {text[-_TAIL:]}"
    plain = unicodedata.normalize("NFC", _IGNORED.sub("", unicodedata.normalize("NFKD", text.casefold())))
    tokens = _TOKEN.findall(_DIGIT.sub("0", plain))
    # People end a sentence with a full stop or without, and a model that noticed would learn who wrote the examples.
    if tokens[-1:] in (["."], ["。"]):
        tokens.pop()
    return f" \x02 {' '.join(tokens)} \x03 \x04{min(len(tokens).bit_length(), 3)} "
