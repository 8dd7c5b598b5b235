"""What is drawn is read back from the axes, and checked against the solution."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_moons

import marginkit as mk
from marginkit import plot

X, Y = make_moons(60, noise=0.25, random_state=0)
WAVE = np.linspace(-3, 3, 40), np.sin(np.linspace(-3, 3, 40)) + 0.3 * np.cos(np.arange(40) ** 2)
APART = make_blobs(30, centers=[[0, 0], [4, 3]], cluster_std=0.7, random_state=0)
WEIGHT = np.arange(60) % 4
MODEL = mk.SoftMargin(X, Y, C=3, kernel="rbf")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def solution():
    return mk.solve(MODEL)


def marks(ax, marker=None):
    lines = [line for line in ax.lines if line.get_linestyle() == "None"]
    chosen = [line.get_xydata() for line in lines if marker in (None, line.get_marker())]
    return np.vstack([np.empty((0, 2)), *chosen])


def as_set(points):
    return set(map(tuple, np.round(points, 9)))


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata()


def contours(ax):
    """(level, vertices) for each curve drawn."""
    drawn = [each for each in ax.collections if isinstance(each, ContourSet) and not each.filled]
    return [
        (level, path.vertices)
        for each in drawn
        for level, path in zip(each.levels, each.get_paths(), strict=True)
    ]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def distance_to_polyline(points, vertices):
    start, along = vertices[:-1], np.diff(vertices, axis=0)
    offset = points[:, None] - start
    share = (offset * along).sum(axis=2) / np.maximum((along**2).sum(axis=1), 1e-300)
    return np.linalg.norm(offset - share.clip(0, 1)[..., None] * along, axis=2).min(axis=1)


# Fits.


def test_the_boundary_and_margins_are_level_curves_of_f(solution, ax):
    plot.boundary(solution, ax=ax)
    assert sorted(level for level, _ in contours(ax)) == [-1, 0, 1]
    for level, vertices in contours(ax):
        assert solution.decision_function(vertices) == pytest.approx(level, abs=0.01)


def test_each_row_is_drawn_once_in_the_shape_of_its_role(solution, ax):
    plot.boundary(solution, ax=ax)
    assert len(marks(ax)) == len(X)
    for marker, role in (("X", "misclassified"), ("^", "inside the margin")):
        assert as_set(marks(ax, marker)) == as_set(X[solution.roles == role]) != set()
    assert set(solution.roles) <= set(legend(ax))


def test_rows_of_weight_zero_are_left_out(ax):
    plot.boundary(mk.solve(MODEL.replace(sample_weight=WEIGHT)), ax=ax)
    assert as_set(marks(ax)) == as_set(X[WEIGHT > 0])


def test_a_nu_form_is_drawn_with_the_margin_that_it_found(ax):
    found = mk.solve(mk.NuMargin(X, Y, 0.5, kernel="rbf"))
    plot.boundary(found, ax=ax)
    assert sorted(level for level, _ in contours(ax)) == [-found.rho, 0, found.rho]


@pytest.mark.parametrize(
    "model",
    [
        mk.SoftMargin(np.column_stack([X, X**2]), Y),
        mk.SoftMargin(sp.csr_array(np.column_stack([X, X**2])), Y),
        mk.SoftMargin(np.eye(2), [0, 1], kernel="precomputed"),
    ],
    ids=["dense", "sparse", "precomputed"],
)
def test_with_no_plane_to_draw_f_is_the_vertical_axis(model, ax):
    found = mk.solve(model)
    plot.boundary(found, ax=ax)
    assert as_set(marks(ax)) == as_set(np.column_stack([np.arange(len(found.f)), found.f]))


def test_a_constant_f_has_no_boundary_to_draw(ax):
    plot.boundary(mk.solve(mk.SoftMargin([[0, 0], [1, 0], [2, 0]], [1, -1, 1])), ax=ax)
    assert 0 not in [level for level, _ in contours(ax)]
    assert len(marks(ax)) == 3


def test_the_tube_is_f_plus_and_minus_epsilon(ax):
    found = mk.solve(mk.EpsilonSVR(*WAVE, epsilon=0.2, kernel="rbf"))
    plot.tube(found, ax=ax)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert np.abs(y - found.predict(x)) == pytest.approx(0.2)
    assert as_set(marks(ax)) == as_set(np.column_stack(WAVE))


def test_in_more_dimensions_the_tube_is_a_band_around_the_diagonal(ax):
    found = mk.solve(mk.EpsilonSVR(X, X[:, 0] ** 2, epsilon=0.3))
    plot.tube(found, ax=ax)
    f, y = marks(ax, "^").T
    assert len(f) == (found.roles == "outside the tube").sum() > 0
    assert (np.abs(f - y) > 0.3).all()


def test_the_projection_of_three_classes_is_transform(ax):
    points, labels = make_blobs(45, centers=3, random_state=0)
    found = mk.solve(mk.KLDA(points, labels, kernel="rbf"))
    plot.projection(found, ax=ax)
    assert as_set(marks(ax, "s")) == as_set(found.transform(points)[labels == 1])
    assert legend(ax) == ["0", "1", "2"]


def test_the_projection_of_two_classes_is_a_histogram_of_their_weight(ax):
    plot.projection(mk.solve(mk.KLDA(X, Y, sample_weight=WEIGHT)), ax=ax)
    totals = [patch.get_data().values.sum() for patch in ax.patches]
    assert totals == [WEIGHT[Y == 0].sum(), WEIGHT[Y == 1].sum()]


# The proof.

FAMILY = {
    **{loss: MODEL.replace(loss=loss) for loss in ("hinge", "squared_hinge", "logistic")},
    "exponential": MODEL.replace(loss="exponential"),
    "weighted": MODEL.replace(sample_weight=WEIGHT),
    "hard": mk.HardMargin(*APART),
    "perceptron": mk.Perceptron(X, Y, margin=2),
    "nu": mk.NuMargin(X, Y, kernel="rbf"),
    "one class": mk.OneClass(X, kernel="rbf"),
    "svr": mk.EpsilonSVR(*WAVE, C=2),
    "nu svr": mk.NuRegression(*WAVE, C=2),
    "huber": mk.Regression(*WAVE, C=2, loss=mk.Huber(0.3)),
    "quantile": mk.Regression(*WAVE, C=2, loss=mk.Quantile(0.8)),
}


@pytest.mark.parametrize("name", FAMILY)
def test_an_optimum_lies_on_the_kkt_curve(name, ax):
    plot.kkt(mk.solve(FAMILY[name], tol=1e-9), ax=ax)
    assert len(marks(ax)) == np.count_nonzero(FAMILY[name].sample_weight)
    assert distance_to_polyline(marks(ax), line(ax, "KKT")).max() < 0.01
    assert ax.get_title().startswith("Certified")
    assert len(marks(ax, "s")) == 0


def test_exactly_the_rows_off_the_curve_are_boxed(solution, ax):
    plot.kkt(MODEL, alpha=solution.alpha, b=solution.b + 0.3, ax=ax)
    rows = np.vstack([marks(ax, marker) for marker in "o^X"])
    off = distance_to_polyline(rows, line(ax, "KKT")) > 1e-6
    assert as_set(marks(ax, "s")) == as_set(rows[off]) != set()
    assert ax.get_title().startswith("NOT certified")
    assert "on the margin" not in legend(ax)


def test_every_multiplier_outside_its_box_is_boxed(solution, ax):
    plot.kkt(MODEL.replace(C=1), alpha=solution.alpha, b=solution.b, ax=ax)
    assert (marks(ax, "s")[:, 1] > 1).sum() == (solution.alpha > 1).sum() > 5


def test_every_row_that_breaks_a_hard_margin_is_boxed(ax):
    best = mk.solve(FAMILY["hard"])
    plot.kkt(FAMILY["hard"], w=best.w / 4, b=best.b / 4, ax=ax)
    assert (marks(ax, "s")[:, 0] < 1).sum() == (best.margins < 4).sum() > 5


def test_primal_against_dual_shows_both_sides_values(solution, ax):
    other = mk.solve(MODEL.replace(C=1))
    plot.primal_dual(mk.compare(solution, other), "alpha", ax=ax)
    assert np.array_equal(marks(ax), np.column_stack([solution.alpha, other.alpha]))
    assert f"{other.objective:.8g}" in ax.get_title()


# Theory, paths and tuning.


def test_the_losses_are_the_textbooks(ax):
    plot.losses(ax=ax)
    assert legend(ax) == ["0/1", "hinge", "exponential", "logistic", "logistic / log 2"]
    assert line(ax, "0/1").tolist() == [[-2, 1], [0, 1], [0, 0], [3, 0]]
    for bound in ("hinge", "exponential", "logistic / log 2"):
        z, loss = line(ax, bound).T
        assert (loss >= (z <= 0) - 1e-12).all()
    z, logistic = ax.lines[3].get_xydata().T
    assert logistic == pytest.approx(np.log1p(np.exp(-z)))
    assert line(ax, "hinge")[:, 1] == pytest.approx(np.maximum(1 - z, 0))


def test_the_perceptrons_last_boundary_is_its_answer(ax):
    run = mk.train_perceptron(*APART)
    plot.perceptron(run, ax=ax)
    assert run.decision_function(contours(ax)[-1][1]) == pytest.approx(0, abs=1e-9)
    assert legend(ax)[-1] == f"step {len(run.updates)}"


@pytest.mark.parametrize("every_step_below", [1e8, 0])
def test_the_perceptrons_errors_are_each_iterates(every_step_below, ax, monkeypatch):
    monkeypatch.setattr("marginkit.plot.theory.EVERY_STEP_BELOW", every_step_below)
    run = mk.train_perceptron(X, Y, order="cyclic", max_updates=100)
    steps, errors = plot.perceptron(run, "errors", ax=ax).lines[0].get_xydata().T
    assert errors.tolist() == [(run.at(int(k)).predict(X) != Y).sum() for k in steps]
    assert len(steps) == (101 if every_step_below else 40)
    assert ax.get_title().startswith("NOT converged")


def test_a_run_with_no_updates_can_be_drawn(ax):
    assert legend(plot.perceptron(mk.train_perceptron(X, Y, max_updates=0), ax=ax))[-1] == "step 0"


def test_the_path_is_drawn_in_rising_c(ax):
    found = mk.path(mk.SoftMargin(pd.DataFrame(X, columns=["a", "b"]), Y), C=[10, 0.1, 1])
    plot.path(found, "w", ax=ax)
    assert line(ax, "b").tolist() == [[found.C[k], found[k].w[1]] for k in (1, 2, 0)]
    counts = plot.path(found, ax=Figure().add_subplot()).lines
    assert sum(each.get_ydata() for each in counts).tolist() == [len(X)] * 3


def test_the_heat_map_puts_each_score_in_its_cell(ax):
    tuned = mk.tune(MODEL, C=[10, 0.01, 1], gamma=[3, 0.1], cv=3)
    cells = plot.tuning(tuned, ax=ax).images[0].get_array()
    Cs, gammas = ([float(t.get_text()) for t in a.get_ticklabels()] for a in (ax.xaxis, ax.yaxis))
    for row in tuned.scores.itertuples():
        assert cells[gammas.index(row.gamma), Cs.index(row.C)] == row.mean_score
    column, row = np.rint(ax.patches[0].get_center()).astype(int)
    assert {"C": Cs[column], "gamma": gammas[row]} == tuned.best_params


def test_tuning_c_alone_is_a_curve(ax):
    tuned = mk.tune(MODEL, C=[0.01, 1], cv=3)
    curve = plot.tuning(tuned, ax=ax).lines[0]
    assert curve.get_ydata().tolist() == tuned.scores["mean_score"].tolist()


# What all the pictures share.


@pytest.mark.parametrize(
    ("problem", "panels"),
    [
        (lambda: MODEL, 2),
        (lambda: FAMILY["svr"], 2),
        (lambda: FAMILY["one class"], 2),
        (lambda: mk.KLDA(X, Y), 1),
        (lambda: mk.ZeroOneMargin(X[:12], Y[:12]), 1),
        (lambda: mk.SoftMargin(X, Y, kernel=mk.LowRank("rbf", 10)), 2),
        (lambda: mk.SoftMargin(X, Y).primal().modified(), 2),
        (lambda: mk.HardMargin(*APART).geometric(), 2),
    ],
    ids=["classifier", "svr", "one class", "klda", "0/1", "low rank", "variant", "geometric"],
)
def test_the_overview_suits_any_solution_and_opens_no_window(problem, panels):
    before = plt.get_fignums()
    figure = plot.overview(mk.solve(problem()))
    assert len(figure.axes) == panels
    assert all(ax.get_xlabel() and ax.get_ylabel() and ax.get_title() for ax in figure.axes)
    assert plt.get_fignums() == before


SUBJECTS = {
    "boundary": lambda: mk.solve(MODEL),
    "geometry": lambda: mk.solve(mk.SoftMargin(X, Y)),
    "hulls": lambda: mk.solve(mk.HardMargin(*APART)),
    "kkt": lambda: mk.solve(MODEL),
    "losses": mk.Hinge,
    "path": lambda: mk.path(MODEL, [1, 2]),
    "perceptron": lambda: mk.train_perceptron(*APART),
    "primal_dual": lambda: mk.compare(mk.KLDA(X, Y)),
    "projection": lambda: mk.solve(mk.KLDA(X, Y)),
    "tube": lambda: mk.solve(FAMILY["svr"]),
    "tuning": lambda: mk.tune(MODEL, gamma=[1], cv=2),
}


@pytest.mark.parametrize("name", SUBJECTS)
def test_each_plot_labels_and_returns_the_axes_that_it_was_given(name, ax):
    assert getattr(plot, name)(SUBJECTS[name](), ax=ax) is ax
    assert all((ax.get_xlabel(), ax.get_ylabel(), ax.get_title()))


def test_without_axes_a_new_figure_is_made(solution):
    plt.switch_backend("agg")
    first, second = plot.boundary(solution), plot.kkt(solution)
    assert first.figure is not second.figure is plt.gcf()
    plt.close("all")


def test_users_words_stay_words():
    names = [r"$\frac{$", "_cost in $ or $"]
    model = mk.SoftMargin(pd.DataFrame(X, columns=names), np.array(names)[Y])
    figure = plot.overview(mk.solve(model))
    plot.path(mk.path(model, [1, 2]), "w", ax=figure.add_subplot(1, 2, 1))
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    for name in names:
        assert svg.getvalue().count(f">{name}<") == 2  # an axis, and the path's legend
        assert svg.getvalue().count(f">{name} (y = ") == 2


def test_fifty_thousand_rows_are_all_drawn_and_make_a_small_file():
    points, labels = make_moons(50_000, noise=0.25, random_state=0)
    figure = plot.overview(mk.solve(mk.SoftMargin(points, labels)))
    assert [len(marks(ax)) for ax in figure.axes] == [50_000, 50_000]
    figure.savefig(svg := io.StringIO(), format="svg")
    assert len(svg.getvalue()) < 1_000_000


@pytest.mark.parametrize(
    ("draw", "cure"),
    [
        (lambda s: plot.boundary(MODEL), "from mk.solve"),
        (lambda s: plot.tube(s), "use plot.boundary"),
        (lambda s: plot.boundary(mk.solve(FAMILY["svr"])), "use plot.tube"),
        (lambda s: plot.projection(s), "of a KLDA"),
        (lambda s: plot.kkt(s, b=1), "pass the model"),
        (lambda s: plot.kkt(MODEL, alhpa=s.alpha), "no 'alhpa'"),
        (lambda s: plot.kkt(MODEL, alpha=s.alpha * np.nan, b=0), "NaN"),
        (lambda s: plot.kkt(mk.solve(mk.ZeroOneMargin(X[:8], Y[:8]))), "not convex"),
        (lambda s: plot.primal_dual(s), "mk.compare"),
        (lambda s: plot.path(mk.path(MODEL, [1]), "w"), "w_norm"),
        (lambda s: plot.perceptron(mk.train_perceptron([0, 1], [0, 1]), "boundaries"), "errors"),
        (lambda s: plot.losses("hnige"), "hinge"),
        (lambda s: plot.tuning(s), "mk.tune"),
    ],
)
def test_a_mistake_names_its_cure_and_leaves_no_figure(draw, cure, solution):
    before = plt.get_fignums()
    with pytest.raises(mk.InputError, match=cure):
        draw(solution)
    assert plt.get_fignums() == before


def test_rows_on_a_cluster_are_not_fetched():
    da = pytest.importorskip("dask.array")
    spread = mk.solve(mk.SoftMargin(da.from_array(X, chunks=(30, 2)), da.from_array(Y, chunks=30)))
    with pytest.raises(mk.InputError, match="Fit a sample"):
        plot.overview(spread)


def test_a_loaded_solution_has_no_rows_to_draw(solution, tmp_path):
    solution.save(tmp_path / "saved")
    with pytest.raises(mk.InputError, match="loaded"):
        plot.overview(mk.load(tmp_path / "saved"))
