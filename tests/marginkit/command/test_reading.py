import bz2
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import marginkit as mk
from marginkit.command import csv_file
from marginkit.command.arguments import parser
from marginkit.command.reading import read

CLEAN = "a,b,y\n0,1.5,no\n1,-2,no\n3,0.25,yes\n5,4,yes\n"
LIBSVM = "no 2:1.5\nno 1:1 2:-2\nyes 1:3 2:0.25\nyes 1:5 2:4\n"
AMOUNTS = "Amount;Price\n800;no\n1.000;no\n2.000;yes\n"
X, Y = [[0, 1.5], [1, -2], [3, 0.25], [5, 4]], ["no", "no", "yes", "yes"]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def load(content, *options, name="data.csv", task="two classes"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(parser().parse_args([str(folder / name), *options]), task)

    return load


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,\n", ",\n", " \n")),
        "\ufeff" + CLEAN,
        "\n \n" + CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n"),
        "Results,,\n\n" + CLEAN,
        CLEAN.replace("yes", '"yes"', 1).replace("-", "−"),
        "".join(f",{line}\n" for line in CLEAN.split()),
        "".join(f'"{k or ""}",{line}\n' for k, line in enumerate(CLEAN.split())),
        "".join(f'"r{k}",' * bool(k) + f"{line}\n" for k, line in enumerate(CLEAN.split())),
    ],
)
def test_ways_to_write_one_table(load, content):
    loaded = load(content)
    assert (loaded.X.tolist(), loaded.y.tolist(), loaded.columns) == (X, Y, ("a", "b"))
    assert ("Results" in content) == ("line 1 skipped as a title" in loaded.notes)


@given(
    arrays(float, st.tuples(st.integers(3, 8), st.integers(1, 4)), elements=st.floats(-1e9, 1e9)),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
)
def test_any_numbers_come_back_exactly(load, values, separator, end, named):
    rows = [[*map(repr, row), str(k % 2)] for k, row in enumerate(values.tolist())]
    names = [[f"x{j}" for j in range(len(rows[0]))]] * named
    loaded = load(end.join(separator.join(row) for row in names + rows), "--decimal", ".")
    assert loaded.X.tolist() == values.tolist()
    assert loaded.y.tolist() == [k % 2 for k in range(len(values))]


def test_options(load):
    content = ",y,name,a,b\n0,no,p,0,1.5\n1,no,q,1,-2\n2,yes,r,3,0.25\n3,yes,s,5,4\n"
    loaded = load(content, "--target", "y", "--ignore", "0", "--ignore", "name")
    assert (loaded.X.tolist(), loaded.y.tolist()) == (X, Y)
    assert load(CLEAN.replace("a,b", "2019,2020"), "--header").columns == ("2019", "2020")
    assert load(CLEAN.encode("utf-16"), "--encoding", "utf-16").X.tolist() == X
    assert load(gzip.compress(CLEAN.encode()), name="data.CSV.gz").X.tolist() == X
    assert load(CLEAN, "--format", "csv", name="data").X.tolist() == X
    assert load(bz2.compress(CLEAN.encode()), name="data.txt.bz2").X.tolist() == X
    assert load(LIBSVM, name="data.txt").X.toarray().tolist() == X
    assert load(CLEAN.replace(",", "~"), "--delimiter", "~", name="data").X.tolist() == X
    assert load("a;y\n1,234;p\n2,500;q\n", "--decimal", ",").X.tolist() == [[1.234], [2.5]]
    assert load("a,y\n1,1\n2,+1\n3,1.0\n4,-1\n").y.tolist() == [1, 1, 1, -1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2", ""), r"row 1 \(line 3\), column 'b' is empty"),
        (CLEAN.replace("-2", "NaN"), r"row 1 \(line 3\), column 'b' holds 'NaN'"),
        (CLEAN.replace("-2", "inf"), r"row 1 .* column 'b' holds 'inf'"),
        (CLEAN.replace("-2", "1e200"), r"row 1 .* column 'b' .* too large"),
        (CLEAN.replace("-2", "1_0"), r"row 1 .* column 'b' holds '1_0'"),
        (CLEAN.replace("\n3,", "\n\n\n#3,"), r"row 2 \(line 6\), column 'a' holds '#3'"),
        ("name,a,y\nAda,1,p\nBo,2,q\n", r"row 0 .* column 'name' holds 'Ada'.*--ignore"),
        (CLEAN.replace("4,yes", "4,"), r"row 3 .* column 'y' is empty"),
        (CLEAN.replace("4,yes", "4,NA"), r"row 3 .* column 'y' holds 'NA'"),
        (CLEAN.replace("4,yes", "4,Yes"), r"row 3 .* column 'y' holds 'Yes'"),
        (CLEAN.replace("yes", "s\xed", 1).replace("yes", "si\u0301"), r"row 3 .* one class one"),
        (CLEAN + "9,9,maybe\n", r"row 4 .* 'maybe'"),
        (CLEAN.replace("no", "0"), r"row 2 .* column 'y' holds 'yes'"),
        (CLEAN.replace("-2,no", "-2"), r"row 1 .* ends before column 'y'"),
        (CLEAN.replace("-2,no", "-2,no,7"), r"row 1 .* column 3 holds '7'"),
        (CLEAN.replace("-2,no", '-2,"no'), r"line 3 .* quotes"),
        (CLEAN.replace("-2,no", '-2,"no').replace("25,yes", '25,yes"'), r"row 1 .* quotes"),
        (CLEAN.replace("a,b", "a,a"), "both column 0 and column 1"),
        (CLEAN.replace("a,b", "a,"), "column 1 has no name"),
        (CLEAN.replace("a,b", "2019,2020"), "--header"),
        (CLEAN.replace("a,b,y", "7,?,no"), r"line 1 .* column 1 holds '\?'"),
        ("0,1,2\n4,5,1\n6,7,2\n", "--header"),
        ("a;y\n1,234;p\n2,500;q\n", r"row 0 .* column 'a' .* decimals or thousands"),
        *(
            (AMOUNTS.replace(";", separator), r"row 1 .* '1.000', .* decimals or thousands")
            for separator in ";\t| "
        ),
        (AMOUNTS.replace("800", "0,5"), r"'0,5', but .* '1.000'.*--decimal"),
        (AMOUNTS + "1;no\n" * 1000 + "1.200,5;no", r"'1.200,5'.* --decimal \",\""),
        (AMOUNTS + "1.200,5;no\n1,200.5;no", r"row 4 .* '1,200.5'"),
        ("a;y\n1,5;p\n2.5;q\n", r"row 0 .* '1,5', but row 1 .* '2.5'"),
        (CLEAN.replace("no", "né").encode("cp1252"), "--encoding"),
        (CLEAN.replace("-2", "1'250.5"), "row 1 .* column 'b' .* thousands"),
        (CLEAN.encode("utf-16-le"), "line 1 holds a NUL"),
        ("", "no rows"),
        ("a,y\n$5,p\n$5,q\n$7,q\n", r"'\$5', which is not a number"),
        ("a,y\nred,p\nRed,q\nred,q\n", "one level one way"),
        ("a,y\nred,p\nred.,q\nred,q\n", "one level one way"),
        ("a,y\n3,5,p\n1,5,q\n", "no such column"),
        ("a,y\nred,p\nNA,q\nred,q\n", r"row 1 .*'NA'.*--drop-incomplete"),
        ("a,y\n" + "red,p\n" * 1000 + "7,q\n", r"row 1000 .* a number among text"),
        ("a,y\n" + "".join(f"w{k % 11},{k % 2}\n" for k in range(20)), "id or free text"),
        ("id,a,y\n" + "".join(f"{k + 1},7,{k % 2}\n" for k in range(20)), "--ignore id"),
        ("a,b,y\n", "fewer than two rows"),
        ("y\n1\n2\n", "columns"),
    ],
)
def test_nothing_is_dropped_or_guessed(load, content, message):
    with pytest.raises(mk.InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("800;850 1.000;1.100 2.000;2.150", "--decimal ,", [800, 850, 1000, 1100, 2000, 2150]),
        ("800;850 1.000;1.100 2.000;2.150", "--decimal .", [800, 850, 1, 1.1, 2, 2.15]),
        ("1.234,5;-1.000.000 0,5;1,250", "--decimal ,", [1234.5, -1e6, 0.5, 1.25]),
        ("1,234.5;-1,000,000 0.5;1.250", "--decimal .", [1234.5, -1e6, 0.5, 1.25]),
        ("1.000;2.150,75 3;4", "", [1000, 2150.75, 3, 4]),
        ("1.000;2 3;1.000.000", "", [1000, 2, 3, 1e6]),
        ('"1,000",2.5 3,"2,150.75"', "", [1000, 2.5, 3, 2150.75]),
        ("1.000,1.100 2.000,2.150", "", [1, 1.1, 2, 2.15]),
        *(
            (f"1.000;1.100 2.000;{cell}", "", [1, 1.1, 2, float(cell)])
            for cell in ("2.5", "0.125", "-.125", "1234.567", "1.2345", "1.000e3")
        ),
    ],
)
def test_points_are_decimals_or_thousands_only_when_that_is_settled(load, rows, options, expected):
    loaded = load(rows.replace(" ", "\n"), *options.split(), task="regression")
    assert np.c_[loaded.X, loaded.y].ravel().tolist() == expected


@pytest.mark.parametrize("cell", ["1.5", "0.500", "1234.567", "1.00.000", "1,000.5"])
def test_a_point_that_cannot_separate_thousands_is_not_dropped(load, cell):
    with pytest.raises(mk.InputError, match=f"row 0 .* '{cell}'"):
        load(AMOUNTS.replace("800", cell), "--decimal", ",")


def test_rows_keep_their_numbers_across_batches(load, monkeypatch):
    monkeypatch.setattr(csv_file, "CELLS_AT_ONCE", 500)
    rows = "".join(f"{k},{k % 2}\n" for k in range(9000))
    assert load("a,y\n" + rows).X.ravel().tolist() == list(range(9000))
    with pytest.raises(mk.InputError, match=r"row 9000 \(line 9002\), column 'a'"):
        load("a,y\n" + rows + "x,1\n")


@pytest.mark.parametrize(
    "content",
    [
        LIBSVM,
        "\ufeff" + LIBSVM.replace("\n", "\r\n\r\n").replace(" ", "\t"),
        "# about\n" + LIBSVM.replace("\n", " # 3:1\n"),
        LIBSVM.replace(" 1:", " 0:").replace(" 2:", " 1:"),
    ],
)
def test_ways_to_write_one_libsvm_file(load, content):
    loaded = load(content, name="data")
    assert (loaded.X.toarray().tolist(), loaded.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    "entry", ["2:x", "2:", "2", "2:nan", "2:0,25", "2:1_0", "1:7", "0:7", "-1:2", "99999999999:1"]
)
def test_a_bad_libsvm_entry_is_named(load, entry):
    with pytest.raises(mk.InputError, match=rf"row 2 \(line 4\) has the bad entry '{entry}'"):
        load("\n" + LIBSVM.replace("2:0.25", entry), name="data.libsvm")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LIBSVM.replace("yes 1:3", "1:3"), "row 2 .* not with one label"),
        (LIBSVM.replace("yes 1:3", "yes qid:1 1:3"), "row 2 .* 'qid:1'"),
        (CLEAN, "--format csv"),
    ],
)
def test_other_files_are_not_read_as_libsvm(load, content, message):
    with pytest.raises(mk.InputError, match=message):
        load(content, name="data")


def test_a_public_file_reads_as_scikit_learn_reads_it(shared_file, libsvm_data):
    loaded = read(parser().parse_args([str(shared_file("splice.gz"))]), "two classes")
    X, y = libsvm_data("splice.gz")
    assert np.array_equal(loaded.X.toarray(), X.toarray())
    assert np.array_equal(loaded.y, y)


def test_text_is_encoded_and_the_choices_are_listed(load):
    loaded = load(
        "c,a,t,y\nred,1,TRUE,p\nblue,2,FALSE,q\n,3,TRUE,q\nred,4,True,q\n", "--drop-incomplete"
    )
    assert loaded.columns == ("c=blue", "c=red", "a", "t=FALSE", "t=TRUE")
    assert loaded.X.tolist() == [[0, 1, 1, 0, 1], [1, 0, 2, 1, 0], [0, 1, 4, 0, 1]]
    assert "column 'c' one-hot encoded (blue, red)" in loaded.notes
    assert "1 of 4 rows dropped as incomplete" in loaded.notes
    assert load("u,p\nv,q\nu,q\nv,p\n").X.tolist() == [[1, 0], [0, 1], [1, 0], [0, 1]]
    assert load("a,y\ns\xed,p\nsi\u0301,q\nno,q\n").columns == ("a=no", "a=s\xed")
    assert load(CLEAN, "--categorical", "a").columns == ("a=0", "a=1", "a=3", "a=5", "b")
    numbered = "id,a,y\n" + "".join(f"{k},7,{k % 2}\n" for k in range(20))
    assert load(numbered, "--numeric", "id").columns == ("id", "a")


def test_a_precomputed_kernels_columns_follow_the_serials(load):
    content = "1 0:3 1:1 2:9 3:4\n-1 0:1 1:2 2:9 3:1\n"
    loaded = load(content, "--kernel", "precomputed", name="K")
    assert loaded.X.toarray().tolist() == [[4, 1], [1, 2]]
    with pytest.raises(mk.InputError, match="--kernel precomputed"):
        load("1 0:1 1:2 2:1\n-1 0:2 1:1 2:4\n", name="K")
