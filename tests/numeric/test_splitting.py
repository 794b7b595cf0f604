import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import train_test_split

import numeric


@pytest.mark.parametrize("n", [10, 23, 100, 490])
@pytest.mark.parametrize("test_size", [0.07, 0.1, 0.3, 0.7, 4])
def test_split_matches_scikit_learn(n, test_size):
    X, y = np.arange(2 * n).reshape(n, 2), list(range(n))
    actual = numeric.split(X, y, test_size=test_size, seed=n)
    expected = train_test_split(X, y, test_size=test_size, random_state=n)
    assert all(np.array_equal(a, b) for a, b in zip(actual, expected, strict=True))


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_table_keeps_its_type_and_row_alignment(container):
    table = container({"a": list(range(10)), "b": list(range(10, 20))})
    _, test, _, rows = numeric.split(table, np.arange(10), test_size=0.3, seed=1)
    assert type(test) is type(table)
    assert np.array_equal(test["a"], rows)
    assert np.array_equal(test["b"], rows + 10)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((), {}, "nothing to split"),
        ((3,), {}, "no rows to split"),
        (({1, 2, 3},), {}, "no rows to split"),
        (("data.csv",), {}, "no rows to split"),
        (([1, 2, 3], [1, 2]), {}, "array 1 has 3 rows but array 2 has 2"),
        ((pd.Series([1, 2]), pd.Series([1, 2])[::-1]), {}, "indexes"),
        (([1, 2, 3],), {"test_size": 1.0}, "between 0 and 1"),
        (([1, 2, 3],), {"test_size": 30}, "one side empty"),
        (([1, 2, 3],), {"seed": -1}, "seed is -1"),
    ],
)
def test_invalid_input_is_rejected(arrays, options, message):
    with pytest.raises(numeric.InputError, match=message):
        numeric.split(*arrays, **options)
