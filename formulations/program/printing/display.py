"""Tables and formulas, as text for a terminal and as HTML or LaTeX for a notebook."""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from formulations.program.printing.spelling import printable


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.8g}"
    if isinstance(value, np.ndarray):
        shown = [f"{entry + 0.0:.4g}" for entry in value.ravel()[:6]]
        return "[" + ", ".join(shown + ["…"] * (value.size > 6)) + "]"
    return str(value)


@dataclass(frozen=True)
class Table:
    """Cells are plain text, and stay so. No colours are set, so any notebook theme works."""

    title: str
    rows: Sequence[Sequence[Any]]
    header: Sequence[str] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        rows = filter(None, (self.header, *self.rows))
        lines = [[printable(cell(value)) for value in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return printable("\n  ".join([self.title, *body, *self.notes]))

    def html(self) -> str:
        def line(tag: str, values: Sequence[Any], span: int = 1) -> str:
            start = f'<{tag} colspan="{span}" style="text-align:left">'
            return f"<tr>{''.join(f'{start}{_html(value)}</{tag}>' for value in values)}</tr>"

        width = max(map(len, (self.header, *self.rows, "_")))
        head = line("th", [self.title], width) + (line("th", self.header) if self.header else "")
        body = [line("td", row) for row in self.rows]
        body += [line("td", [note], width) for note in self.notes]
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead>'
            f"<tbody>{''.join(body)}</tbody></table>"
        )


def _html(value: Any) -> str:
    # Notebooks typeset $…$ and \\(…\\) inside HTML too, unless an element splits the pair.
    return re.sub(r"[$\\]", lambda match: f"<span>{match[0]}</span>", escape(cell(value)))


class Tabular(ABC):
    """Something that prints as a table."""

    @abstractmethod
    def table(self) -> Table:
        """The summary to show."""

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ε", "zeta": "ζ", "eta": "η",
    "theta": "θ", "iota": "ι", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "xi": "ξ",
    "pi": "π", "rho": "ρ", "sigma": "σ", "tau": "τ", "upsilon": "υ", "phi": "φ", "chi": "χ",
    "psi": "ψ", "omega": "ω", "Gamma": "Γ", "Delta": "Δ", "Theta": "Θ", "Lambda": "Λ", "Xi": "Ξ",
    "Phi": "Φ", "Psi": "Ψ", "Omega": "Ω",
}  # fmt: skip
ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
SUBSCRIPTS = dict(zip("0123456789hijklmnprstuv", "₀₁₂₃₄₅₆₇₈₉ₕᵢⱼₖₗₘₙₚᵣₛₜᵤᵥ", strict=True))

_SYMBOLS = {letter: rf"\{name} " for name, letter in GREEK.items()} | {
    "ε": r"\varepsilon ", "φ": r"\varphi ", "Σ": r"\sum ", "Π": r"\prod ", "∂": r"\partial ",
    "½": r"\frac{1}{2}", "¼": r"\frac{1}{4}", "‖": r"\|", "·": r"\cdot ", "−": "-", "±": r"\pm ",
    "≤": r"\leq ", "≥": r"\geq ", "⪰": r"\succeq ", "⪯": r"\preceq ", "∈": r"\in ",
    "∞": r"\infty ", "ℤ": r"\mathbb{Z}", "…": r"\ldots ", "′": "'", "²": "^2 ", "ᵀ": r"^\top ",
    "{": r"\{", "}": r"\}",
}  # fmt: skip
_TOKEN = re.compile(
    rf"(?P<quoted>“.*?”)|(?P<name>[A-Za-z]{{3,}})|(?P<accented>\w[{''.join(ACCENTS.values())}])"
    rf"|(?P<subscript>[{''.join(SUBSCRIPTS.values())}]+)|\s+|."
)
# Renderers disagree on escapes inside \text, so markup becomes its full-width look-alike.
_NOT_TEXT = {ord(mark): ord(mark) + 0xFEE0 for mark in "\\{}$&#%^~<>`_"}


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _words(text: str) -> str:
    return rf"\text{{{_one_line(text).translate(_NOT_TEXT)}}}" if text else ""


def _latex(match: re.Match[str]) -> str:
    token = match[0]
    if match["quoted"]:
        return _words(token[1:-1])
    if match["name"]:
        return rf"\operatorname{{{token}}}"
    if match["accented"]:
        accent = next(name for name, mark in ACCENTS.items() if mark == token[1])
        return rf"\{accent}{{{_SYMBOLS.get(token[0], token[0])}}}"
    if match["subscript"]:
        return f"_{{{unicodedata.normalize('NFKC', token)}}}"
    if token.isspace():
        return r"\quad " if len(token) > 1 else " "
    return _SYMBOLS.get(token, token)


@dataclass(frozen=True)
class Math:
    """Some mathematics, as text and as LaTeX."""

    text: str
    latex: str

    @staticmethod
    def of(template: str, *parts: Math) -> Math:
        """From Unicode, with a part in place of each {}. Never give it a user's text.

        Words in “quotes” stay words, and other runs of three letters or more name functions.
        """
        is_tall = any(r"\sum" in part.latex or r"\frac" in part.latex for part in parts)
        text = latex = ""
        for piece, part in zip(template.split("{}"), (*parts, Math("", "")), strict=True):
            typeset = _TOKEN.sub(_latex, piece)
            if is_tall and "“" not in template:
                typeset = typeset.replace("(", r"\left(").replace(")", r"\right)")
            text += re.sub("[“”]", "", piece) + part.text
            latex += typeset + part.latex
        return Math(text, latex)

    @staticmethod
    def words(text: str) -> Math:
        """Any text, which stays text."""
        return Math(_one_line(text), _words(text))

    def join(self, parts: Iterable[Math]) -> Math:
        parts = list(parts)
        return Math(self.text.join(p.text for p in parts), self.latex.join(p.latex for p in parts))


class Line(NamedTuple):
    """Such as "subject to", ξᵢ ≥ 0, "slack"."""

    keyword: str
    math: Math
    name: str = ""


def block(keyword: str, lines: Iterable[Line | Math]) -> list[Line]:
    """The lines, with the keyword before the first."""
    listed = [Line("", line) if isinstance(line, Math) else line for line in lines]
    return [line._replace(keyword=keyword) for line in listed[:1]] + listed[1:]


@dataclass(frozen=True)
class Statement:
    """An optimisation problem, line by line."""

    title: str
    lines: Sequence[Line]

    def text(self) -> str:
        formulas = [printable(line.math.text) for line in self.lines]
        named = [text for text, line in zip(formulas, self.lines, strict=True) if line.name]
        width = max(map(_width, named), default=0)
        rows = [
            (line.keyword, f"{text}{' ' * (width - _width(text))}   ({_one_line(line.name)})")
            if line.name
            else (line.keyword, text)
            for text, line in zip(formulas, self.lines, strict=True)
        ]
        return Table(self.title, rows).text().lstrip("\n" * (not self.title))

    def latex(self) -> str:
        rows = [f"& {_words(self.title)}"] if self.title else []
        for keyword, math, name in self.lines:
            beside = rf" \qquad {_words(f'({name})')}" if name else ""
            rows.append(rf"{_words(keyword)}\quad & {math.latex}{beside}")
        body = r" \\ ".join(rows)
        return rf"$$\begin{{aligned}} {body} \end{{aligned}}$$"


def _width(text: str) -> int:
    return sum(not unicodedata.combining(letter) for letter in text)


class Stated(ABC):
    """Something that prints as its mathematics."""

    @abstractmethod
    def statement(self) -> Statement:
        """The problem to show."""

    def __repr__(self) -> str:
        return self.statement().text()

    def _repr_latex_(self) -> str:
        return self.statement().latex()
