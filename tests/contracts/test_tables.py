import pytest

from kernels.tables import Layout, TableError, find_table
from kernels.text import decode

LAYOUT = Layout(lambda keys: ["name", "timeus"] if {"name", "timeus"} <= set(keys) else [])


def read(content):
    table = find_table(decode(content.encode()).splitlines(), LAYOUT)
    return [(row.cells["name"], row.number("timeus")) for row in table.rows]


@pytest.mark.parametrize(
    "content",
    [
        "Name,Time (µs)\na,1234.5\nb,-2\n",
        '\ufeffName,Time (us)\r\na,"1,234.5"\r\n,\r\nb,-2\r\n',
        'A "title\n\nNAME;TIME_US\na;1.234,5\n# a comment\nb;-2\nTotal;1.232,5\n',
        "time us\tname\n1 234,5\ta\ntime us\tname\n-2\tb\nSaved on Monday\n",
        "| Name | Time, us |\r| a | 1.2345e3 |\r| b | -2 |\r",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    assert read(content) == [("a", 1234.5), ("b", -2)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Name;Time (us)\na;1.234\n", "Line 2: 'Time .us.' is '1.234'.*two ways"),
        ("Name;Time (us)\na;1,5\nb;2.5\n", "Line 3: .* is '2.5'.*decimal comma"),
        ("Name,Time (us)\na,1e999\n", "Line 2: .* is '1e999'"),
        ("Name,Time (us)\na,1,234\n", "Line 2 has 3 cells"),
        ("Name,Time (us),time_us\na,1,2\n", "two columns named 'Time .us.'"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_place_and_the_cause(content, words):
    with pytest.raises(TableError, match=words):
        read(content)
