"""A random rectangular table in an ordinary layout gives exactly its rows, or is refused."""

import csv
import io
import random

from numeric.io import TableError

LABELS = [
    *["Total", "Mean", "Std", "Standard", "Sum", "Average", "Median", "Max", "Min", "SD", "n"],
    *["All", "Std (1 ppm)", "Total N", "Blank", "north", "south", "A", "B", "s1", "s2", "#3"],
]
NAMES = ["Total", "Mean", "Std", "Standard", "x", "y", "t", "m", "V", "conc", "q1", "q2", "q3"]
TITLES = ["", "", "Run 3\n", "Exported 2024-03-01\n\n", "# a comment\n", "Gain: 10\nUser: A\n\n"]
FOOTERS = ["", "", "\n", "\nSource: survey records\n", "# end\n"]


def generate_table(rng):
    """Return the names and the rows. The first column may hold labels."""
    width, year = rng.randint(2, 6), rng.randint(1950, 2020)
    names = rng.sample(NAMES, width)
    has_labels = rng.random() < 0.7
    if rng.random() < 0.25:
        names[1:] = [str(year + 5 * step) for step in range(1, width)]
    formats = [(rng.choice([9, 100, 3000]), rng.choice([0, 0, 1, 2, 3])) for _ in names]
    rows = [
        [round(rng.uniform(0, scale), digits or None) for scale, digits in formats]
        for _ in range(rng.choice([2, 3, 4, 5, 6, 8, 12, 50]))
    ]
    return names, [[rng.choice(LABELS), *row[1:]] for row in rows] if has_labels else rows


def format_table(rng, names, rows):
    sep, mark = rng.choice(
        [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" ", ".")]
    )
    cells = [names, *([str(cell).replace(".", mark) for cell in row] for row in rows)]
    if sep == " ":
        body = "".join("".join(f"{cell:>14}" for cell in row) + "\n" for row in cells)
    else:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text := io.StringIO(), delimiter=sep, quoting=quoting).writerows(cells)
        body = text.getvalue()
    return rng.choice(TITLES) + body + rng.choice(FOOTERS)


def test_random_table_is_exact_or_refused(read, case_count=400, seed=0):
    rng, refused_count = random.Random(seed), 0
    for _ in range(case_count):
        names, rows = generate_table(rng)
        text = format_table(rng, names, rows)
        try:
            table = read(text)
            columns = {name: values.tolist() for name, values in table.items()}
        except TableError as error:
            assert error.remedies, text
            refused_count += 1
            continue
        assert columns == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), text
    assert refused_count < 0.3 * case_count
