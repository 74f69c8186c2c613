import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.tables import read_matrix
from hushwire.tables.matrix_columns import from_table

MATRIX = [[1.5, -2.0], [0.25, 4.0], [5.0, 6.5]]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n0.25,4\n5,6.5",
        "a,b\n1.5,-2\n0.25,4\n5,6.5\n",
        "Weights\n\na;b\n1,5;-2\n0,25;4\n5;6,5\n;\n",
        "# from numpy\n1.5e0 -2.0e0\n2.5e-1 4.0e0\n5.0e0 6.5e0\n",
        "  1.5   -2\n 0.25    4\n    5  6.5\n",
        ",0,1\n0,1.5,-2.0\n1,0.25,4.0\n2,5.0,6.5\n",
        "0,1\n1.5,-2.0\n0.25,4.0\n5.0,6.5\n",
        "sensor,a,b\nx,1.5,-2\ny,0.25,4\nz,5,6.5\n",
    ],
)
def test_a_matrix_reads_the_same_however_it_was_saved(saved, text):
    assert read_matrix(saved(text)).tolist() == MATRIX


def test_whole_numbers_are_neither_a_header_nor_an_index_nor_decimals(saved):
    assert read_matrix(saved("0,1\n1,5\n2,7\n")).tolist() == [[0, 1], [1, 5], [2, 7]]


@pytest.mark.parametrize("text", ["1.5\n-0.25\n", "y\n1.5\n-0.25\n", "y\n1,5\n-0,25\n", "1,5\n-0,25\n"])
def test_a_vector_is_one_column(saved, text):
    assert read_matrix(saved(text)).tolist() == [[1.5], [-0.25]]


def test_numpy_files(saved):
    assert read_matrix(saved(npy(np.asfortranarray(MATRIX)), "a.npy")).tolist() == MATRIX
    assert read_matrix(saved(npy(np.arange(2)), "y.NPY")).tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2.5\n3,abc\n5,6\n", "line 2, column 'column2': 'abc' is not a number"),
        ("about 1.5,2.5\n3,4\n5,6\n", "line 1.*'about 1.5' is not a number"),
        ("1.5,2\n3,4\nfoo,bar\n", "line 3.*'foo' is not a number"),
        ("y\nabout 1.5\n2\n3\n", "line 2.*'about 1.5' is not a number"),
        ("(1.5)\n2\n3\n", "line 1.*is not a number"),
        ("1.234;2\n950;4\n5;6\n", "'1.234' may mark decimals or thousands. Save it with commas"),
        ("nan\n1\n2\n", "line 1.*finite number"),
        ("1.5,2\n3\n5,6\n", "line 2.*finite number"),
        ("1.5,2\n3,4,9\n5,6\n", "line 2 has 3 cells"),
    ],
)
def test_a_bad_cell_is_named(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(saved(text))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.array([{}, {}])), "not an array of numbers"),
        (npy(np.ones(100))[:200], "not an array of numbers"),
        (b"1,2\n3,4\n", "not an array of numbers"),
        (b"", "not an array of numbers"),
        (npy(np.ones(2, complex)), "real numbers"),
        (npy(np.ones((2, 2, 2))), "shape"),
        (npy(np.array([1, np.inf])), "row 2, column 1"),
    ],
    ids=["pickle", "cut short", "text", "empty", "complex", "cube", "infinite"],
)
def test_a_bad_numpy_file_is_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_matrix(saved(content, "a.npy"))


@pytest.mark.parametrize(("text", "name"), [("1.5D+01,2\n2.5D+00,3\n", "column1"), ("n,b\n1,2\n2,3\n", "n")])
def test_a_column_that_is_left_out_is_named(saved, text, name):
    notes = []
    assert read_matrix(saved(text), notes).tolist() == [[2], [3]]
    assert notes == [f"Left out columns of labels or row numbers: {name!r}."]


@settings(derandomize=True)
@given(
    st.lists(st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3), min_size=1, max_size=6),
    st.integers(1, 3),
    st.sampled_from([",", " ", "\t", ", "]),
    st.sampled_from(["%.18e", "%.9g", "%.2f", "%12.4f"]),
)
def test_bare_numbers_read_as_any_table_does(tmp_path_factory, rows, columns, separator, form):
    path = tmp_path_factory.getbasetemp() / "bare.csv"
    np.savetxt(path, np.array([[0.5, 1.5, 2.5], *rows])[:, :columns], form, separator)
    assert read_matrix(path).tolist() == from_table(path, []).tolist()


def test_bare_numbers_and_numpy_files_need_no_pandas(saved):
    program = "import sys; sys.modules['pandas'] = None; from hushwire.tables import read_matrix as read; "
    program += "print([read(path).tolist() for path in sys.argv[1:]])"
    paths = saved("1.5,-2\n0.25,4\n5,6.5\n"), saved(npy(np.array(MATRIX)), "a.npy")
    assert subprocess.check_output([sys.executable, "-c", program, *paths], text=True) == f"{[MATRIX] * 2}\n"
