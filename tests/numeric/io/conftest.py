import pytest

from numeric.io import TableError, read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Return a function that reads text or bytes as a file."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read_content(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


@pytest.fixture(scope="session")
def apply_remedies(read):
    """Return a function that expects a refusal, and returns the columns that each remedy gives."""

    def read_columns(content, names, options):
        table = read(content, **options)
        return [[None if v != v else v for v in table[name].tolist()] for name in names]

    def apply_each_remedy(content, names, **options):
        with pytest.raises(TableError) as caught:
            read_columns(content, names, options)
        readings = []
        for remedy in caught.value.remedies:
            combined = options | remedy.options
            # A remedy may select another table, which has other names.
            has_names = set(names) <= set(read(content, **combined))
            if has_names and (len(names) == 1 or not {"missing", "strip"} & set(remedy.options)):
                readings.append(read_columns(content, names, combined))
            elif has_names:  # These remedy one column, and the next may have other invalid cells.
                try:
                    readings.append(read_columns(content, names, combined))
                except TableError:
                    readings += apply_each_remedy(content, names, **combined)
        return readings

    return apply_each_remedy
