"""What is known of each of CVXPY's atoms: its notation, and its conjugate or its adjoint.

With no notation an atom prints as a call of its name. With no conjugate it is dualised through
CVXPY's cones, and with no adjoint through its Jacobian.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from formulations.program.derivation import adjoints, conjugates
from formulations.program.printing import linear, nonlinear, relations
from formulations.program.printing.entries import Notation
from formulations.program.printing.formula import ONE
from formulations.program.printing.nonlinear import absolute, elementwise, exp, log


@dataclass(frozen=True)
class Atom:
    notation: Notation
    conjugate: conjugates.Rule | None = None
    adjoint: adjoints.Adjoint | None = None


# By the name of the atom's class, so that CVXPY need not be imported.
ATOMS: dict[str, Atom] = {
    # Affine.
    "AddExpression": Atom(linear.addition, adjoint=adjoints.addition),
    "NegExpression": Atom(linear.negation, adjoint=adjoints.negation),
    "multiply": Atom(linear.product, adjoint=adjoints.product),
    "DivExpression": Atom(linear.quotient, adjoint=adjoints.quotient),
    "MulExpression": Atom(linear.matrix_product, adjoint=adjoints.matrix_product),
    "Sum": Atom(nonlinear.summation, adjoint=adjoints.summation),
    "Trace": Atom(linear.trace, adjoint=adjoints.trace),
    "transpose": Atom(linear.transposition, adjoint=adjoints.transposition),
    "reshape": Atom(linear.reshaping, adjoint=adjoints.reshaping),
    "index": Atom(linear.indexing, adjoint=adjoints.indexing),
    "special_index": Atom(linear.indexing, adjoint=adjoints.indexing),
    "Hstack": Atom(linear.stacking, adjoint=adjoints.stacking),
    "Vstack": Atom(linear.stacking, adjoint=adjoints.stacking),
    "Concatenate": Atom(linear.stacking, adjoint=adjoints.stacking),
    "Promote": Atom(linear.unchanged, adjoint=adjoints.addition),
    "broadcast_to": Atom(linear.unchanged, adjoint=adjoints.addition),
    "conj": Atom(linear.unchanged, adjoint=adjoints.addition),
    "real": Atom(linear.unchanged, adjoint=adjoints.addition),
    "nonneg_wrap": Atom(linear.unchanged, adjoint=adjoints.addition),
    "nonpos_wrap": Atom(linear.unchanged, adjoint=adjoints.addition),
    "psd_wrap": Atom(linear.unchanged, adjoint=adjoints.addition),
    "nsd_wrap": Atom(linear.unchanged, adjoint=adjoints.addition),
    "symmetric_wrap": Atom(linear.unchanged, adjoint=adjoints.addition),
    "diag_vec": Atom(linear.diagonal, adjoint=adjoints.diagonal),
    "diag_mat": Atom(linear.diagonal, adjoint=adjoints.diagonal),
    "cumsum": Atom(nonlinear.function_call, adjoint=adjoints.cumulative_sum),
    # Entry by entry.
    "abs": Atom(elementwise(absolute), conjugates.absolute),
    "maximum": Atom(nonlinear.extreme("max"), conjugates.maximum),
    "minimum": Atom(nonlinear.extreme("min"), conjugates.maximum),
    "Power": Atom(nonlinear.power, conjugates.power),
    "HuberAtom": Atom(nonlinear.huber, conjugates.huber),
    "huber": Atom(nonlinear.huber, conjugates.huber),  # its name in CVXPY 1.9
    "exp": Atom(elementwise(exp), conjugates.exp),
    "xexp": Atom(elementwise(lambda x: x * exp(x))),
    "log": Atom(elementwise(log), conjugates.log),
    "log1p": Atom(elementwise(lambda x: log(ONE + x)), conjugates.log),
    "logistic": Atom(elementwise(lambda x: log(ONE + exp(x))), conjugates.logistic),
    "entr": Atom(elementwise(lambda x: -(x * log(x))), conjugates.entropy),
    "rel_entr": Atom(elementwise(lambda x, y: x * log(x / y)), conjugates.entropy),
    "kl_div": Atom(elementwise(lambda x, y: x * log(x / y) - x + y)),
    # Along an axis.
    "max": Atom(nonlinear.along_axes("max"), conjugates.largest),
    "min": Atom(nonlinear.along_axes("min"), conjugates.largest),
    "log_sum_exp": Atom(nonlinear.log_sum_exp, conjugates.log_sum_exp),
    "quad_over_lin": Atom(nonlinear.quad_over_lin, conjugates.squares),
    "norm1": Atom(nonlinear.norm(1), conjugates.absolute),
    "norm_inf": Atom(nonlinear.norm(float("inf")), conjugates.norm),
    "Pnorm": Atom(nonlinear.norm(), conjugates.norm),
    # Of a whole vector or matrix.
    "QuadForm": Atom(nonlinear.quad_form, conjugates.quadratic_form),
    "normNuc": Atom(nonlinear.matrix_norm("*"), conjugates.norm),
    "sigma_max": Atom(nonlinear.matrix_norm("2"), conjugates.norm),
    "indicator": Atom(relations.indicator),
}


def atom_of(node: Any) -> Atom | None:
    """The node's entry. A user's own atom has none, whatever it is called."""
    kind = type(node)
    is_cvxpy = kind.__module__.startswith("cvxpy.")
    return ATOMS.get(kind.__name__.removesuffix("Approx")) if is_cvxpy else None
