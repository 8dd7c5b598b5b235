import marginkit as mk
from checks import data
from marginkit.testing import assert_kkt, assert_strong_duality


def three_points(answer):
    w, b, alpha, alpha_hat, xi, xi_hat = answer()
    model = mk.EpsilonSVR([0, 1, 2], [0, 3, 2], C=2, epsilon=0.5)
    assert_kkt(model, w=w, b=b, alpha=alpha, alpha_hat=alpha_hat, slack=xi, slack_hat=xi_hat)


def flat_epsilon(answer):
    X, y = data.curve()
    epsilon = answer(y.copy())
    below, above = mk.path(mk.EpsilonSVR(X, y), epsilon=[0.999 * epsilon, 1.001 * epsilon])
    assert not len(above.support), "β = 0 is not optimal: no flat tube this narrow holds every row."
    assert len(below.support), "This is not the smallest: a narrower flat tube holds every row too."


def least_squares(answer):
    X, y = data.curve()
    beta, b = answer(data.KERNEL(X), y, 3.0)
    assert_kkt(mk.Regression(X, y, 3.0, "squared", kernel=data.KERNEL), beta=beta, b=b)


def quantile_dual(answer):
    X, y = data.curve()
    dual = answer(mk.KernelMatrix(X), y, 2.0, 0.8)
    assert_strong_duality(mk.Regression(X, y, 2.0, mk.Quantile(0.8)).primal(), dual)
