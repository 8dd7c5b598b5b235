"""The printed text, read back by the usual rules of notation, has the value that CVXPY gives."""

import re
import unicodedata

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.atoms.affine import wraps
from cvxpy.atoms.quad_form import QuadForm
from scipy.spatial.distance import cdist

import marginkit as mk
from formulations.program.atoms import ATOMS
from formulations.program.printing.printer import Printer

SUBSCRIPT = "[₀-₉ₕᵢⱼₖₗₘₙₚᵣₛₜᵤᵥ]+"


class Reader:
    """Translates a printed formula to Python. It shares no code with the printer."""

    def __init__(self, text):
        self.rest = text

    def take(self, pattern):
        match = re.match(pattern, self.rest)
        self.rest = self.rest[match.end() :] if match else self.rest
        return match and match[0]

    def until(self, closing):
        items = [self.item()]
        while self.take(", "):
            items.append(self.item())
        assert self.take(re.escape(closing)), self.rest
        return ", ".join(items)

    def item(self):
        return self.take(r"\d*:\d*") or self.sum()

    def subscripts(self):
        found = unicodedata.normalize("NFKC", self.take(SUBSCRIPT) or "")
        return [found] if found.isdigit() else list(found)

    def sum(self):
        code = ("-" if self.take("−") else "") + self.term()
        while sign := self.take(" [+−] "):
            code += sign.replace("−", "-") + self.term()
        return f"({code})"

    def term(self):
        code = self.factor()
        while self.take(r" (?![-+−/≤≥=])|(?=‖[\w(\[](?<![²₁₂_]))") is not None:
            code = f"times({code}, {self.factor()})"
        while self.take(" / "):
            code = f"({code} / {self.factor()})"
        return code

    def over(self, function, letters, body):
        loops = " ".join(f"for {letter} in range(sizes['{letter}'])" for letter in letters)
        return f"{function}([{body} {loops}])"

    def factor(self):
        if self.take("Σ"):
            letters = self.subscripts()
            self.take(" ")
            return self.over("sum", letters, self.term())
        code = self.primary()
        if self.take("ᵀ"):
            code += ".T"
        if self.take("²"):
            return f"({code} ** 2)"
        if self.take(r"\^"):
            return f"({code} ** {self.primary()})"
        return f"({code} @ {self.primary()})" if self.take("·") else code

    def primary(self):
        if number := self.take(r"½|¼|\d[\d.]*(e[-+]\d+)?"):
            return {"½": "0.5", "¼": "0.25"}.get(number, number)
        if self.take(r"\("):
            code, letters = self.until(")"), self.subscripts()
            shape = [f"sizes['{letter}']" for letter in letters]
            family = self.over("np.array", letters, code) + f".reshape({', '.join(shape)})"
            return family if letters else code
        if self.take(r"\|"):
            return f"abs({self.until('|')})"
        if self.take("‖"):
            code, order = self.until("‖"), self.take(r"[₁₂]|_[F*∞3]")
            order = {"₁": 1, "₂": 2, "_F": "'fro'", "_*": "'nuc'", "_∞": "np.inf", "_3": 3}.get(
                order
            )
            return f"norm({code}, {order})"
        name = f"np.hstack([{self.until(']')}])" if self.take(r"\[") else None
        name = name or self.take("[A-Za-zα-ω√][A-Za-z0-9_]*").replace("√", "sqrt")
        index = self.until("]") if self.take(r"\[") else ", ".join(self.subscripts())
        if not self.take(r"\("):
            return f"entry({name}, np.s_[{index},])" if index else name
        arguments = self.until(")")
        if index and name in ("max", "min"):
            return self.over(name, index.split(", "), arguments)
        return f"{name}({', '.join(filter(None, [arguments, index]))})"


def norm(a, order):
    assert np.ndim(a) == 1 or order, "a plain ‖·‖ is of a vector"
    return np.linalg.norm(a, order)


def read(expression, values, change=lambda text: text):
    """The array that the printed entry stands for."""
    printer = Printer(also=[expression])
    with printer.entries.running(expression.shape) as index:
        text = change(printer.entries.at(expression, index).math.text)
    names = {
        **{"np": np, "sizes": {}, "norm": norm, "log": np.log, "exp": np.exp, "sqrt": np.sqrt},
        "times": lambda a, b: a @ b if np.ndim(a) and np.ndim(b) else a * b,
        "entry": lambda a, index: a[index],
        "huber": lambda z, M: z**2 if abs(z) <= M else 2 * M * abs(z) - M**2,
        **{"diag": np.diag, "cumsum": np.cumsum},
        **values,
    }
    for line in (line.math.text for line in printer.where()):
        for letters, last in re.findall(r"(\w(?:, \w)*) = 0, (?:…, )?(\d+)", line):
            names["sizes"] |= dict.fromkeys(letters.split(", "), int(last) + 1)
        if found := re.fullmatch(r"(\w+) holds the positions (.*)", line):
            names[found[1]] = np.array(eval(found[2]))
    reader = Reader(text)
    code = compile(reader.sum(), text, "eval")
    assert not reader.rest, text
    letters, array = [position.math.text for position in index], np.empty(expression.shape)
    for at in np.ndindex(expression.shape):
        array[at] = eval(code, names | dict(zip(letters, at, strict=True)))
    return array


rng = np.random.default_rng(0)
SHAPES = {"a": (), "c": (), "u": (4,), "v": (4,), "z": (3,), "A": (4, 3), "B": (4, 3), "S": (3, 3)}
VALUES = {name: rng.normal(size=shape) for name, shape in SHAPES.items()}
LEAVES = {name: cp.Variable(v.shape, name=name, value=v) for name, v in VALUES.items()}
a, c, u, v, z, A, B, S = LEAVES.values()


def positive(e):
    return cp.abs(e) + 1


def bounded(e):
    return e / positive(e)


# Each makes an expression from others: s() is a scalar, x() a vector, and M() a matrix.
SCALARS = """cp.sum(x()); cp.sum(M()); x() @ x(); x()[2]; x()[-1]; M()[1, 2]; cp.max(x())
    cp.norm(x()); cp.norm1(x()); cp.norm_inf(x())
    cp.pnorm(x(), 3); cp.norm(M(), 'fro')
    cp.norm1(M()); cp.norm(M(), 1); cp.min(M())
    cp.norm(M(), 2); cp.normNuc(M()); cp.sum_squares(x()); cp.sum_squares(M())
    cp.quad_over_lin(x(), positive(s())); cp.log_sum_exp(x()); cp.trace(S + s()); cp.mean(x())
    cp.sum(x()[1:]); cp.norm(x()[:2]); cp.norm(x()[::2]); cp.norm(M()[1]); cp.vdot(x(), x())
    QuadForm(z, cp.psd_wrap(wraps.symmetric_wrap(S + S.T))); cp.norm(s() + np.zeros(4))
    cp.sum(cp.hstack([x(), s(), z])); cp.norm(cp.hstack([s(), x()])); cp.norm(M().T @ x())
    cp.normNuc(M().T + z[:, None]); cp.normNuc(M().T @ M()); cp.sum(s() + np.zeros(3))"""
VECTORS = """M() @ z; z @ M().T; cp.sum(M(), axis=1); cp.max(M(), axis=1); cp.min(M().T, axis=0)
    cp.norm(M(), 2, axis=1); cp.norm1(M(), axis=1); cp.log_sum_exp(M(), axis=1); M()[:, 1]
    cp.sum_squares(M(), axis=1); x()[::-1]; x()[[2, 0, 3, 3]]; M()[np.arange(4), [2, 0, 0, 1]]
    cp.hstack([x()[1:], s()]); cp.concatenate([x()[2:], z[:2]]); s() * x(); x() - s(); x() / 4
    cp.hstack([x(), z])[np.array([1, 0, 1, 1, 0, 0, 1], bool)]; cp.vstack([x(), x()])[1]
    cp.hstack([cp.diag(S + s()), s()]); x() * cp.normNuc(cp.diag(x()))
    x() * cp.norm(cp.cumsum(x()))"""
MATRICES = """M() @ S; cp.outer(x(), z); M() + z; M() - x()[:, None]; M()[::-1]; M()[[3, 1, 1, 0]]
    cp.multiply(M(), cp.sum(M(), axis=0, keepdims=True)); cp.vstack([x(), x(), x()]).T; s() * M()
    cp.hstack([M()[:, 1:], cp.reshape(x(), (4, 1), order='C')]); cp.vstack([M()[:3], z]); M() * 0
    cp.broadcast_to(z, (4, 3)); cp.transpose(M().T, (1, 0))"""
ANY = """e() + e(); e() - e(); -e(); 2 - e(); -3 * e(); e() / 2; cp.multiply(e(), e()); cp.abs(e())
    e() / positive(e()); cp.square(e()); cp.power(positive(e()), 1.5); cp.sqrt(positive(e()))
    cp.inv_pos(positive(e())); cp.power(positive(e()), -2); cp.pos(e()); cp.neg(e()); cp.real(e())
    cp.maximum(e(), e(), 1); cp.huber(e(), 0.5); cp.exp(bounded(e())); cp.xexp(bounded(e()))
    cp.log(positive(e())); cp.log1p(cp.abs(e())); cp.logistic(e()); cp.entr(positive(e()))
    cp.rel_entr(positive(e()), positive(e())); cp.kl_div(positive(e()), positive(e()))
    wraps.nonneg_wrap(e()); wraps.nonpos_wrap(e()); -e() - e(); e() / -4; 1e-7 * e()"""
RULES = {
    kind: [rule.strip() for rule in re.split("[;\n]", f"{rules};{ANY.replace('e()', f'{kind}()')}")]
    for kind, rules in {"s": SCALARS, "x": VECTORS, "M": MATRICES}.items()
}


def composed(rule, depth, rng):
    def part(kind, *leaves):
        if depth == 0 or rng.random() < 0.2:
            return leaves[rng.integers(2)]
        return composed(rng.choice(RULES[kind]), depth - 1, rng)

    parts = {
        "s": lambda: part("s", a, c),
        "x": lambda: part("x", u, v),
        "M": lambda: part("M", A, B),
    }
    return eval(rule, {"wraps": wraps, "QuadForm": QuadForm} | globals() | parts)


def kinds(node):
    return {type(node).__name__.removesuffix("Approx")}.union(*map(kinds, node.args))


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("kind", RULES)
def test_random_expressions_read_back_to_their_values(kind, depth):
    rng = np.random.default_rng(depth)
    for rule in RULES[kind]:
        expression = composed(rule, depth, rng)
        np.testing.assert_allclose(
            read(expression, VALUES),
            expression.value,
            rtol=1e-5,
            atol=1e-9,
            err_msg=str(expression),
        )


def test_every_notation_is_among_those_read_back():
    seen = set().union(*(kinds(composed(r, 0, rng)) for rules in RULES.values() for r in rules))
    assert ATOMS.keys() - seen - {"huber", "HuberAtom"} == {"indicator", "nsd_wrap"}


def test_the_reader_notices_a_lost_bracket():
    expression = cp.sum(cp.multiply(u, 1 - v))
    assert read(expression, VALUES) == pytest.approx(expression.value)
    broken = read(expression, VALUES, lambda text: text.replace("(1 − vᵢ)", "1 − v₀"))
    assert broken != pytest.approx(expression.value)


@pytest.mark.parametrize("outputs", [None, 3])
def test_kernel_forms_read_back_with_the_kernel_itself(outputs):
    X = np.random.default_rng(1).normal(size=(4, 2))
    K, beta = mk.KernelMatrix(X, mk.RBF(gamma=0.5)), u if outputs is None else A
    f, gram = mk.Function(K, outputs=outputs), np.exp(-0.5 * cdist(X, X, "sqeuclidean"))
    coefficients = (v if outputs is None else B).value
    f.w.value, f.b.value = K.matrix.T @ coefficients, np.ones(f.b.shape)
    values = VALUES | {
        "x": np.arange(4),
        "k": lambda i, j: gram[i, j],
        "f": lambda i, *output: (gram @ coefficients + 1)[i, *output],
    }
    for expression in (
        K.squared_norm(beta),
        cp.sum_squares(a * K.combination(beta) / 3 - K.combination(beta[::-1])),
        cp.quad_over_lin(-K.combination(1 - beta), positive(c)),
        K.Phi @ K.combination(beta),
        2 - f.values[[3, 0, 1]],
        cp.sum_squares(f.values - beta),
    ):
        np.testing.assert_allclose(read(expression, values), expression.value, rtol=1e-6)


def test_a_dual_over_some_of_the_rows_reads_back():
    X = np.random.default_rng(2).normal(size=(7, 2))
    f, gram = mk.Function(X, mk.RBF(gamma=0.5)), np.exp(-0.5 * cdist(X, X, "sqeuclidean"))
    constraints = {"u": f.values[1:5] >= 1, "z": f.values[[6, 0, 5]] <= -2}
    objective = mk.Program(cp.Minimize(f.squared_norm), constraints).dual().problem.objective.expr
    for variable in objective.variables():
        variable.value = VALUES[variable.name()]
    values = VALUES | {"x": np.arange(7), "k": lambda i, j: gram[i, j]}
    assert read(objective, values) == pytest.approx(objective.value, rel=1e-6)
