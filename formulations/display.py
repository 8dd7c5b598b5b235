"""Tables and formulas, as text for a terminal and as HTML or LaTeX for a notebook."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from formulations.spelling import printable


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


_SYMBOLS = {
    "α": r"\alpha ", "β": r"\beta ", "γ": r"\gamma ", "δ": r"\delta ", "ε": r"\varepsilon ",
    "λ": r"\lambda ", "μ": r"\mu ", "ν": r"\nu ", "ξ": r"\xi ", "ρ": r"\rho ", "τ": r"\tau ",
    "φ": r"\varphi ", "Σ": r"\sum ", "½": r"\tfrac12 ", "‖": r"\|", "·": r"\cdot ", "−": "-",
    "≤": r"\le ", "≥": r"\ge ", "∈": r"\in ", "∞": r"\infty ", "²": "^2 ", "ᵀ": r"^\top ",
    "ᵢ": "_i ", "ⱼ": "_j ", "ₖ": "_k ", "₀": "_0 ", "₁": "_1 ", "₊": "_+ ", "₋": "_- ",
}  # fmt: skip
# Renderers disagree on escapes inside \text, so markup becomes its full-width look-alike.
_NOT_TEXT = {ord(mark): ord(mark) + 0xFEE0 for mark in "\\{}$&#%^~<>`_"} | {ord("\n"): ord(" ")}


def _words(text: str) -> str:
    return rf"\text{{{text.translate(_NOT_TEXT)}}}"


def latex(formula: str) -> str:
    """LaTeX for a formula written in Unicode. Runs of three letters or more are names."""

    def convert(match: re.Match[str]) -> str:
        token = match[0]
        if match["quoted"]:
            return _words(token[1:-1])
        if match["name"]:
            return rf"\operatorname{{{token}}}"
        if match["hatted"]:
            return rf"\hat{{{_SYMBOLS.get(token[0], token[0])}}}"
        if token.isspace():
            return r"\quad " if len(token) > 1 else " "
        return _SYMBOLS.get(token) or (token if token == token.translate(_NOT_TEXT) else "")

    return re.sub(
        r"(?P<quoted>“.*”)|(?P<name>[A-Za-z]{3,})|(?P<hatted>\w\u0302)|\s+|.", convert, formula
    )


@dataclass(frozen=True)
class Statement:
    """An optimisation problem, as (keyword, formula) lines. Words in “quotes” stay words."""

    title: str
    lines: Sequence[tuple[str, str]]

    def text(self) -> str:
        plain = [(word, re.sub("[“”]", "", formula)) for word, formula in self.lines]
        return Table(self.title, plain).text()

    def latex(self) -> str:
        rows = [rf"{_words(word)}\quad & {latex(formula)}" for word, formula in self.lines]
        body = r" \\ ".join([f"& {_words(self.title)}", *rows])
        return rf"$$\begin{{aligned}} {body} \end{{aligned}}$$"


class Stated(ABC):
    """Something that prints as its mathematics."""

    @abstractmethod
    def statement(self) -> Statement:
        """The problem to show."""

    def __repr__(self) -> str:
        return self.statement().text()

    def _repr_latex_(self) -> str:
        return self.statement().latex()
