"""Names as people type and paste them."""

import re
from collections.abc import Sequence
from unicodedata import normalize

INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u2060\ufeff]")
ADDRESS = re.compile(r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}", re.IGNORECASE)
UNDECODED = "\ufffd"


def plain_name(text: str) -> str:
    """With single, ordinary spaces, composed accents and no invisible characters."""
    return " ".join(normalize("NFC", INVISIBLE.sub("", text)).split())


def access_point(name: str) -> str:
    """One spelling for a MAC address, which each scanning app writes in its own way."""
    return name.lower().replace("-", ":") if ADDRESS.fullmatch(name) else name


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def usual_spellings(written: Sequence[str], counts: Sequence[int]) -> list[str]:
    """For each name, the commonest of those that differ from it only in spaces, case, width or a final full stop."""
    names = list(map(plain_name, written))
    ranked = sorted(zip(names, counts, strict=True), key=lambda pair: (pair[1], pair[0] == _key(pair[0])))
    usual = {_key(name): name for name, _ in ranked}
    return [usual[_key(name)] for name in names]


def _key(name: str) -> str:
    """Single letters stay apart, since a and A may both be in use."""
    return normalize("NFKC", name).casefold().removesuffix(".") if len(name) > 1 else name
