"""Splits text into the terms that are indexed and searched for.

Neither database splits Chinese, and they fold case and accents differently. So both get terms that are made
here, and give the same results.
"""

import base64
import hashlib
import unicodedata
from collections.abc import Iterable, Iterator

import regex
from Stemmer import Stemmer

# Scripts that put no spaces between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_PIECE = regex.compile(rf"([{_UNSPACED}]+)|[\p{{L}}\p{{N}}\p{{M}}\xad--[{_UNSPACED}]]+", regex.V1)
# Accents, and the optional vowels of Arabic and Hebrew. In other scripts a mark is part of the letter.
# A soft hyphen and Arabic's tatweel only shape a word.
_ACCENTS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\xad\u0640]")
_STROKED = str.maketrans("øłđı", "oldi")


def of(text: str) -> list[str]:
    """Return a text's terms in order. English words are cut to their stems."""
    return [term for term, _ in located(text)]


def located(text: str) -> Iterator[tuple[str, int]]:
    """Yield each term with where it begins. Chinese gives each character, and each pair of neighbours."""
    stemmer = Stemmer("english", 0)
    for piece in _PIECE.finditer(text):
        word = _folded(piece[0])
        if piece[1]:
            for at in range(len(word)):
                yield from (
                    (term, piece.start() + at) for term in dict.fromkeys([word[at], word[at : at + 2]])
                )
        elif word:
            yield stemmer.stemWord(word) if word.isascii() else word, piece.start()


def keys(scope: str, terms: Iterable[str]) -> list[str]:
    """Return the words that stand for terms in one user's or project's index.

    They are hashes, so they are plain to any query syntax, and a search reads nobody else's entries.
    """
    hashes = (hashlib.blake2b(f"{scope} {term}".encode(errors="replace"), digest_size=5) for term in terms)
    spelled = base64.b32encode(b"".join(each.digest() for each in hashes)).decode().lower()
    return [spelled[start : start + 8] for start in range(0, len(spelled), 8)]


def _folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", word).casefold()))
    return unicodedata.normalize("NFC", bare).translate(_STROKED)
