"""Names as people type and paste them."""

import re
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
