"""What is known of each of CVXPY's atoms. One with no entry prints as a call of its name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from formulations.programs.printing import linear, nonlinear, relations
from formulations.programs.printing.entries import Notation
from formulations.programs.printing.formula import ONE
from formulations.programs.printing.nonlinear import absolute, elementwise, exp, log


@dataclass(frozen=True)
class Atom:
    notation: Notation


# By the name of the atom's class, so that CVXPY need not be imported.
ATOMS: dict[str, Atom] = {
    # Affine.
    "AddExpression": Atom(linear.addition),
    "NegExpression": Atom(linear.negation),
    "multiply": Atom(linear.product),
    "DivExpression": Atom(linear.quotient),
    "MulExpression": Atom(linear.matrix_product),
    "Sum": Atom(nonlinear.summation),
    "Trace": Atom(linear.trace),
    "transpose": Atom(linear.transposition),
    "reshape": Atom(linear.reshaping),
    "index": Atom(linear.indexing),
    "special_index": Atom(linear.indexing),
    "Hstack": Atom(linear.stacking),
    "Vstack": Atom(linear.stacking),
    "Concatenate": Atom(linear.stacking),
    "Promote": Atom(linear.unchanged),
    "broadcast_to": Atom(linear.unchanged),
    "conj": Atom(linear.unchanged),
    "real": Atom(linear.unchanged),
    "nonneg_wrap": Atom(linear.unchanged),
    "nonpos_wrap": Atom(linear.unchanged),
    "psd_wrap": Atom(linear.unchanged),
    "nsd_wrap": Atom(linear.unchanged),
    "symmetric_wrap": Atom(linear.unchanged),
    # Entry by entry.
    "abs": Atom(elementwise(absolute)),
    "maximum": Atom(nonlinear.extreme("max")),
    "minimum": Atom(nonlinear.extreme("min")),
    "Power": Atom(nonlinear.power),
    "HuberAtom": Atom(nonlinear.huber),
    "exp": Atom(elementwise(exp)),
    "xexp": Atom(elementwise(lambda x: x * exp(x))),
    "log": Atom(elementwise(log)),
    "log1p": Atom(elementwise(lambda x: log(ONE + x))),
    "logistic": Atom(elementwise(lambda x: log(ONE + exp(x)))),
    "entr": Atom(elementwise(lambda x: -(x * log(x)))),
    "rel_entr": Atom(elementwise(lambda x, y: x * log(x / y))),
    "kl_div": Atom(elementwise(lambda x, y: x * log(x / y) - x + y)),
    # Along an axis.
    "max": Atom(nonlinear.along_axes("max")),
    "min": Atom(nonlinear.along_axes("min")),
    "log_sum_exp": Atom(nonlinear.log_sum_exp),
    "quad_over_lin": Atom(nonlinear.quad_over_lin),
    "norm1": Atom(nonlinear.norm(1)),
    "norm_inf": Atom(nonlinear.norm(float("inf"))),
    "Pnorm": Atom(nonlinear.norm()),
    # Of a whole vector or matrix.
    "QuadForm": Atom(nonlinear.quad_form),
    "normNuc": Atom(nonlinear.matrix_norm("*")),
    "sigma_max": Atom(nonlinear.matrix_norm("2")),
    "indicator": Atom(relations.indicator),
}


def atom_of(node: Any) -> Atom | None:
    """The node's entry. A user's own atom has none, whatever it is called."""
    kind = type(node)
    is_cvxpy = kind.__module__.startswith("cvxpy.")
    return ATOMS.get(kind.__name__.removesuffix("Approx")) if is_cvxpy else None
