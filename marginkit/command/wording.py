"""The library's messages, with the command's options in place of Python's names."""

from __future__ import annotations

import re

_REWORDINGS = {
    r" \(see this error's \.weights\)": "",
    r"\b(?<=[Uu]se )SoftMargin\b": "--model soft",
    r"Try mk\.solve\(model\) with solver=\"auto\"": "Try --solver auto",
    r"mk\.solve\(model\)": "--solver native",
    r",? or (use )?kernel=mk\.LowRank\([^)]*\)": "",
    r"use kernel=mk\.LowRank\([^)]*\)": "use fewer rows",
    r"mk\.RBF\(\)": "--kernel rbf",
    r"\b(solver|kernel|loss)=\"(\w+)\"": r"--\1 \2",
    r"\bStandardise X\b": "Try --standardize",
    r"\bstandardise X\b": "try --standardize",
    r"\bon standardised X\b": "with --standardize",
    r"(^|: |, )X: ": r"\1the data: ",
    r"(^|: |, )y has\b": r"\1the target has",
    r"(^|: |, )(solver|kernel|loss): ": r"\1--\2: ",
    r"(^|: |, | from | of | to )(tol|nu) = ": r"\1--\2 ",
    r"(^|: |, )(tol|nu|gamma|degree|coef0|epsilon|ridge) must\b": r"\1--\2 must",
    r"\b(larger|loosen|than|raise the) (tol|nu|gamma|ridge)\b": r"\1 --\2",
    r"^C must\b": "-C must",
    r"\b([Ll]ower|[Rr]aise) C\b": r"\1 -C",
}


def for_the_shell(message: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message
