"""The `marginkit` command."""

from __future__ import annotations

import marginkit as mk


def main() -> int:
    """Solve the primal and the dual on the breast-cancer data, and print the proof."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.preprocessing import scale

    data = load_breast_cancer()
    model = mk.SoftMargin(scale(data.data), data.target_names[data.target])
    comparison = mk.compare(model)
    print(model, comparison, comparison.primal.certificate, sep="\n\n")
    return 0 if comparison else 1
