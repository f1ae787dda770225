import pytest

from readout.data.connection import connect
from readout.data.reading import read_table
from readout.errors import DataError
from readout.plan.source import Source


@pytest.fixture(scope="package")
def connection():
    # Neither the session's zone nor its freedom to reorder rows may change a value.
    with connect()[0] as opened:
        opened.execute("SET TimeZone = 'Asia/Tokyo'; SET preserve_insertion_order = false")
        yield opened


@pytest.fixture(scope="package")
def read(connection, tmp_path_factory):
    """The rows read from a path, or from a file with these contents, in `_row` order."""
    folder = tmp_path_factory.mktemp("reading")

    def rows(contents, wanted, *, name="data.csv", section="data", **options):
        file = contents
        if isinstance(contents, str | bytes):
            file = folder / name
            file.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        source = Source(path=file.name, **options)
        relation = read_table(connection, source, file, [file.parent], wanted, section=section).rows
        assert relation.columns == [*wanted, "_row"]
        found = relation.order("_row").fetchall()
        assert [row[-1] for row in found] == list(range(len(found)))
        return [row[:-1] for row in found]

    return rows


@pytest.fixture(scope="package")
def column(read):
    """The values read from these cells, the first of which is on line 2."""

    def values(cells, kind, separator=",", **options):
        lines = [f"id{separator}x", *(f'{index}{separator}"{cell}"' for index, cell in enumerate(cells))]
        return [value for (value,) in read("\n".join(lines), {"x": kind}, **options)]

    return values


@pytest.fixture(scope="package")
def refusal():
    def message(function, *arguments, **options):
        with pytest.raises(DataError) as caught:
            function(*arguments, **options)
        return str(caught.value)

    return message
