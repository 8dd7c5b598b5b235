"""Mathematics spelled out, for an output that is not Unicode, such as a pipe on Windows."""

from __future__ import annotations

import re
import sys
import unicodedata

_SPELLED = {
    "Σ": "sum", "Π": "prod", "√": "sqrt", "∂": "d", "∞": "inf", "∈": "in", "λ": "lambda",
    "≤": "<=", "≥": ">=", "≠": "!=", "⪰": ">=", "↦": "->", "→": "->", "‖": "||", "′": "'",
    "−": "-", "–": "-", "±": "+/-", "·": "*", "∘": "*", "×": "x", "½": "1/2", "…": "...",
    "“": '"', "”": '"', "\N{COMBINING CIRCUMFLEX ACCENT}": "_hat",
    "\N{COMBINING TILDE}": "_tilde", "\N{COMBINING MACRON}": "_bar", "⪯": "<=", "¼": "1/4",
    "Λ": "Lambda",
}  # fmt: skip
_SCRIPT_MARKS = {"<sub>": "_", "<super>": "^"}


def printable(text: str) -> str:
    """The text itself if standard output can encode it. Otherwise αᵢ ≤ C is alpha_i <= C."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if text.encode(encoding, "replace").decode(encoding) == text:
        return text
    return re.sub(r"[^\x00-\x7f]", _spelled, text).encode(encoding, "replace").decode(encoding)


def _spelled(match: re.Match[str]) -> str:
    """One symbol's spelling, kept apart from the letters beside it."""
    symbol, text, at = match[0], match.string, match.start()
    before, after = text[at - 1 : at], text[at + 1 : at + 2]
    word, mark = _spelling(symbol), _script_mark(symbol)
    if word == symbol:
        return symbol
    if mark:
        word = word if mark == _script_mark(before) else mark + word
    elif word[0].isalnum() and before.isascii() and before.isalnum():
        word = " " + word
    touches = word[-1].isalnum() and after.isalnum() and not _script_mark(after)
    return word + " " if touches else word


def _spelling(symbol: str) -> str:
    if symbol in _SPELLED:
        return _SPELLED[symbol]
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(symbol, "")):
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].title()
    plain = unicodedata.normalize("NFKC", symbol)
    return symbol if plain == symbol else "".join(map(_spelling, plain))


def _script_mark(symbol: str) -> str:
    """_ for a subscript, ^ for a superscript, and nothing for any other symbol."""
    return _SCRIPT_MARKS.get(unicodedata.decomposition(symbol or " ").partition(" ")[0], "")
