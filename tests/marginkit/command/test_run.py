import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginkit as mk
from marginkit.command import main, train
from marginkit.estimators import SVC


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n0,no\n1,no\n3,yes\n5,yes\n")
    (tmp_path / "b.csv").write_text("x,y\n0,1\n1,-1\n2,1\n")
    (tmp_path / "line.csv").write_text("y,x\n0,0\n2,1\n4,2\n")
    (tmp_path / "three.csv").write_text("x,y\n0,a\n1,a\n3,b\n4,b\n8,c\n9,c\n")


def test_with_no_arguments_it_is_the_demo(capsys):
    assert main([]) == 0
    shown = capsys.readouterr().out
    assert "26.525455" in shown
    assert "The primal and the dual agree" in shown


@pytest.mark.parametrize(
    ("line", "w", "b"),
    [
        ("a.csv", 1, -2),
        ("a.csv --model hard --solver clarabel", 1, -2),
        ("line.csv --target y --model svr --epsilon 0.5 -C 10", 1.5, 0.5),
    ],
)
def test_small_data_is_compared(command, line, w, b):
    found = command(line)
    assert (found["method"], found["certified"], found["comparison"]["ok"]) == ("compare", 1, 1)
    assert (*found["w"], found["b"]) == pytest.approx((w, b))


@pytest.mark.parametrize(
    ("line", "title"),
    [
        ("a.csv --loss logistic --kernel rbf --gamma 2", "loss=Logistic(), kernel=RBF(gamma=2.0)"),
        ("a.csv --kernel poly --degree 2 --coef0 1 --gamma auto", "degree=2, gamma=1.0, coef0=1"),
        ("a.csv --model perceptron", "Perceptron"),
        ("a.csv --model klda --ridge 0.5", "ridge=0.5"),
        ("three.csv --model klda --kernel rbf", "KLDA"),
        ("three.csv -C 2", "SoftMargin(C=2, loss=Hinge(), kernel=Linear()) for 3 pairs"),
        ("three.csv --model hard", "HardMargin"),
        ("three.csv --model nu --nu 0.4", "NuMargin(nu=0.4"),
        ("a.csv --model nu --nu 0.4", "NuMargin(nu=0.4"),
        ("line.csv --model nu-svr --nu 0.4 -C 2", "NuRegression(C=2, nu=0.4"),
        ("line.csv --model one-class --kernel rbf", "on 3 x 2"),
        ("line.csv --model svr --loss huber", "Huber"),
    ],
)
def test_options_reach_the_model(command, line, title):
    assert title in command(line)["model"]


def test_large_data_is_solved_natively(command, capsys):
    X, y = make_blobs(1001, centers=2, cluster_std=3, random_state=0)
    dump_svmlight_file(X, y, "large", zero_based=False)
    found = command("large")
    assert (found["method"], found["solver"], found["rows"]) == ("native", "native", 1001)
    assert found["objective"] == pytest.approx(mk.solve(mk.SoftMargin(X, y)).objective)
    main(["large"])
    assert "large data: solved natively" in capsys.readouterr().out
    assert command("large --solver clarabel")["method"] == "cvxpy"
    assert command("a.csv --solver native")["method"] == "native"


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_standardised_solution_takes_the_original_columns(command, kernel):
    X, y = make_blobs(40, centers=2, cluster_std=3, random_state=0)
    frame = pd.DataFrame(X * [1, 1000] + 50, columns=["p", "q"]).assign(same=7.0)
    frame.assign(y=y).to_csv("data.csv", index=False)
    command(f"data.csv --standardize --kernel {kernel} --save out.mk")
    expected = make_pipeline(StandardScaler(), SVC(kernel=kernel)).fit(frame, y)
    loaded = mk.load("out.mk")
    assert loaded.decision_function(frame) == pytest.approx(expected.decision_function(frame))
    assert "original" in str(loaded)


def test_large_sparse_data_stays_sparse_and_says_so(command, monkeypatch):
    monkeypatch.setattr(train, "MOST_DENSE_ENTRIES", 0)
    dump_svmlight_file(np.array([[0], [1], [3], [5]]), [0, 0, 1, 1], "a.libsvm")
    found = command("a.libsvm --model hard --standardize --save out.mk")
    assert "scaled but not centred" in found["notes"]
    assert mk.load("out.mk").decision_function([1, 3]) == pytest.approx([-1, 1])


@pytest.mark.parametrize("line", ["a.csv", "line.csv --model svr", "three.csv --model klda"])
def test_plot(command, tmp_path, line):
    command(f"{line} --plot out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("line", ["b.csv --model hard", "a.csv --loss logistic --tol 1e-30"])
def test_without_a_proof_the_status_is_1_and_nothing_is_saved(command, tmp_path, line):
    found = command(f"{line} --save out.mk", status=1)
    assert not found["certified"]
    assert "fault in marginkit" not in found["error"]
    assert not (tmp_path / "out.mk").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        (". --format csv", "directory"),
        ("a.csv --target z", "'x', 'y'"),
        ("a.csv -C -1", "C must be"),
        ("a.csv --loss huber", "hinge"),
        ("a.csv --gamma 1", "--gamma does not apply to --kernel linear"),
        ("a.csv --epsilon 1", "--epsilon does not apply to --model soft"),
        ("a.csv --model hard -C 1", "-C does not apply to --model hard"),
        ("a.csv --model svr", "row 0 (line 2), column 'y'"),
        ("a.csv --loss logistic --solver osqp", "quadratic"),
        ("a.csv --encoding none", "--encoding"),
        ("--encoding cp1252", "--encoding does not apply to the demo"),
        ("line.csv --model svr --loss huber --epsilon 1", "--epsilon does not apply to --loss"),
        ("a.csv --save a.csv", "overwrite"),
        ("a.csv --save absent/out.mk", "folder"),
        ("a.csv --plot out.txt", ".png"),
        ("a.csv --nu 0.1", "--nu does not apply to --model soft"),
        ("a.csv --model nu --nu 2", "--nu must be"),
        ("b.csv --model nu --nu 0.9", "--nu 0.9 is infeasible"),
        ("a.csv --model svr --class-weight balanced", "--class-weight does not apply"),
        ("a.csv --class-weight maybe=2", "The classes are no, yes"),
        ("a.csv --cv 1", "2 folds or more"),
        ("a.csv --tune -C 1", "neither left"),
        ("a.csv --save-format libsvm", "without --save"),
        ("a.csv --test b.csv", "none of its labels"),
        ("a.csv --test b.csv --save b.csv", "overwrite"),
        ("three.csv --plot out.png", "--plot does not apply to over two classes"),
        ("three.csv --model perceptron", "--model soft"),
    ],
)
def test_bad_input_is_status_2(command, line, message):
    assert message in command(line, status=2)["error"]


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("b.csv", "--loss logistic, or --kernel rbf"),
        ("b.csv --solver native", "--kernel rbf"),
        ("line.csv --model svr --epsilon 9 --kernel rbf", "a smaller --epsilon"),
    ],
)
def test_a_constant_model_is_named_with_its_cure(command, capsys, line, cure):
    found = command(line)
    assert found["w"] in ([0], None)
    assert cure in found["warning"]
    main(line.split())
    shown = capsys.readouterr().out
    assert (shown.count("The optimum is w = 0"), shown.splitlines()[-1]) == (1, found["warning"])
    assert command("a.csv")["warning"] is None


@pytest.mark.parametrize("line", ["a.csv --kernel rbf", "b.csv --model hard", "a.csv --target ν"])
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_redirected_output_on_windows_holds_no_escapes(monkeypatch, line, stream):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252", "backslashreplace", write_through=True)
    monkeypatch.setattr(sys, stream, output)
    main(line.split())
    assert b"\\u" not in output.buffer.getvalue()


def test_a_terminal_without_greek(request):
    program = "import sys; from marginkit.command import main; sys.exit(main())"
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPATH": request.config.rootpath}
    line = [sys.executable, "-c", program, "b.csv", "--model", "hard", "--solver", "native"]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "HardMargin" in done.stdout
    assert done.stderr.splitlines()[-1].startswith("marginkit: ")
    assert "Traceback" not in done.stderr


def test_messages_name_options(command):
    assert command("b.csv --model hard", status=1)["error"].endswith(
        "prove. Use --model soft, or a richer kernel."
    )


def test_an_error_prints_on_windows(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    print(mk.InputError("ν ≤ 1"), end="")
    assert output.buffer.getvalue() == b"nu <= 1"
