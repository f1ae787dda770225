"""Files that cannot be read, and cells with no reading or with two."""

import gzip
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from tests.remedies.following import CSV, ROWS, Case, Remedy, effect, with_cell

PARQUET, XLSX, DTA = "customers.parquet", "customers.xlsx", "customers.dta"
TEXT = ROWS.to_csv(index=False, lineterminator="\n")
SOUND = {CSV: ROWS}
WITHOUT_THE_CELL = effect(ROWS.drop(3))
DROP = 'metrics.revenue.missing = "drop"'


def at(name):
    return f'data.path = "{name}"'


def sheets(**tables):
    def write(file):
        with pd.ExcelWriter(file) as book:
            for name, rows in tables.items():
                rows.to_excel(book, sheet_name=name, index=False)

    return write


def cut_short(write):
    def damaged(file):
        write(file)
        file.write_bytes(file.read_bytes()[:-100])

    return damaged


def no_value(table="data", right=WITHOUT_THE_CELL):
    return Remedy(
        rf"add (.*) to `missing_values` under \[{table}\]", f"{table}.missing_values = [PRINTED]", right=right
    )


def _source(returned):
    return (
        f"import pandas as pd\n\ndef load():\n    rows = pd.DataFrame({ROWS.to_dict('list')})\n    return {returned}\n"
    )


def _function(name, says, returned):
    remedy = Remedy(says, files={"source.py": _source("rows")})
    return Case(name, {"source.py": _source(returned)}, [remedy], 'data.function = "source:load"')


def _open_unless_locked(path, *arguments, _open=Path.open, **options):
    """File modes do not stop root, or Windows."""
    if path.name == CSV and path.with_name("locked").exists() and arguments == ("rb",):
        raise PermissionError
    return _open(path, *arguments, **options)


def _labelled(labels):
    coded = ROWS.assign(group=np.where(ROWS.group == "control", 0, 1 + ROWS.index % 2).astype("int8"))
    return lambda file: coded.to_stata(file, write_index=False, value_labels={"group": labels})


NOTED = ROWS.assign(note="café")
AGAIN = "or export it again"
LONG_LINE = {"readout.data.reading.lines.LONGEST_LINE": 500, "readout.data.reading.lines._CHUNK": 100}
BLANK_LINES = {"readout.data.reading.lines.MOST_BLANK_LINES": 500, "readout.data.reading.lines._CHUNK": 100}
HALVES = {"export/a.parquet": ROWS[:20], "export/b.parquet": ROWS[20:]}
QUERY = 'data.query = "units.sql"'

FILES = [
    Case(
        "no file",
        {CSV: None, "export.csv": ROWS},
        [Remedy("Put the file there", files=SOUND), Remedy("fix `path` in plan.toml", at("export.csv"))],
    ),
    Case(
        "no permission",
        {"locked": ""},
        [Remedy("Check that it is complete, readable", files={"locked": None})],
        patches={"pathlib.Path.open": _open_unless_locked},
    ),
    Case("empty text", {CSV: ""}, [Remedy("Export the data again", files=SOUND)]),
    Case("empty workbook", {XLSX: pd.DataFrame()}, [Remedy("Export the data again", files={XLSX: ROWS})], at(XLSX)),
    Case(
        "cut gzip",
        {"a.csv.gz": gzip.compress(TEXT.encode())[:-100]},
        [Remedy(AGAIN, files={"a.csv.gz": ROWS})],
        at("a.csv.gz"),
    ),
    Case("cut Parquet", {PARQUET: cut_short(ROWS.to_parquet)}, [Remedy(AGAIN, files={PARQUET: ROWS})], at(PARQUET)),
    Case("cut workbook", {XLSX: cut_short(ROWS.to_excel)}, [Remedy(AGAIN, files={XLSX: ROWS})], at(XLSX)),
    Case("cut Stata", {DTA: cut_short(ROWS.to_stata)}, [Remedy(AGAIN, files={DTA: ROWS})], at(DTA)),
    Case(
        "two Stata codes with one label",
        {DTA: _labelled({0: "control", 1: "offer", 2: "offer"})},
        [
            Remedy("Recode those that share a label", files={DTA: ROWS.astype({"group": "category"})}),
            Remedy(
                "give each a label of its own",
                'exclusions = [{ name = "second", when = { column = "group", is = "offer 2" } }]\n'
                'design.allocation = "unknown"\ndesign.arms = ["control", "offer"]',
                {DTA: _labelled({0: "control", 1: "offer", 2: "offer 2"})},
                effect(ROWS[(ROWS.group == "control") | (ROWS.index % 2 == 0)]),
            ),
        ],
        at(DTA),
    ),
    Case(
        "binary",
        {CSV: bytes(range(256)) * 4},
        [Remedy("Save it as CSV in UTF-8", files=SOUND), Remedy("or as Parquet", at(PARQUET), {PARQUET: ROWS})],
    ),
    Case(
        "two encodings",
        {CSV: NOTED.to_csv(index=False).encode() + "41,other,west,1,1,0,café\n".encode("cp1252")},
        [
            Remedy("(?s)line 42.*Mend that line", files={CSV: NOTED}),
            Remedy("save the whole file again in one encoding", files={CSV: NOTED.to_csv().encode("cp1252")}),
        ],
    ),
    Case(
        "long line",
        {CSV: with_cell("x" * 2_000, "region")},
        [
            Remedy("(?s)line 5.*one row to a line", files=SOUND),
            Remedy("save it as Parquet", at(PARQUET), {PARQUET: with_cell("x" * 2_000, "region")}),
        ],
        patches=LONG_LINE,
    ),
    Case("blank lines", {CSV: TEXT + "\n" * 1_000}, [Remedy("Delete them", files=SOUND)], patches=BLANK_LINES),
    Case(
        "open quote",
        {CSV: TEXT.replace("north", '"north', 1)},
        [
            Remedy("Close or remove the quote", files={CSV: TEXT.replace("north", '"north"', 1)}),
            Remedy("remove the quote", files=SOUND),
            Remedy('write a quote as ""', files={CSV: TEXT.replace("north", '"""north"', 1)}),
        ],
    ),
    Case(
        "separator in a cell",
        {CSV: TEXT.replace("north", "north, far", 1)},
        [Remedy("double quotes around any that holds", files={CSV: TEXT.replace("north", '"north, far"', 1)})],
    ),
    Case("footnote", {CSV: TEXT + "Exported on Monday\n"}, [Remedy("(?s)line 42.*Delete the line", files=SOUND)]),
    Case("totals", {CSV: TEXT + "Total,,,1,1,1\n"}, [Remedy("(?s)line 42.*Delete the row", files=SOUND)]),
    Case(
        "column twice",
        {CSV: TEXT.replace("history", "spend")},
        [
            Remedy("(?s)positions 4 and 5.*Rename", files=SOUND),
            Remedy("remove all but one", files={CSV: ROWS.drop(columns="history")}),
        ],
    ),
    Case(
        "one column spelled two ways",
        {},
        [Remedy("Spell each column one way", 'columns.customer_id.type = "text"')],
        mistake='columns."Customer Id".type = "text"',
    ),
    Case(
        "misspelled column",
        {CSV: ROWS.rename(columns={"spend": "spent"})},
        [Remedy(r'Did you mean (".*")\?', "metrics.revenue.column = PRINTED")],
    ),
    Case(
        "column of another name",
        {CSV: ROWS.rename(columns={"spend": "takings"})},
        [Remedy('Use one of .*("takings")', "metrics.revenue.column = PRINTED")],
    ),
    Case("no header", {CSV: TEXT.partition("\n")[2]}, [Remedy("Name the columns in a header row", files=SOUND)]),
    Case(
        "two sheets",
        {XLSX: sheets(Pilot=ROWS[:20], Final=ROWS)},
        [Remedy(r'(?s)("Final").*Name one with `sheet` under \[data\]', "data.sheet = PRINTED")],
        at(XLSX),
    ),
    Case(
        "misspelled sheet",
        {XLSX: sheets(Pilot=ROWS[:20], Final=ROWS)},
        [Remedy(r'Did you mean (".*")\? Set `sheet` under \[data\]', "data.sheet = PRINTED")],
        at(XLSX),
        'data.sheet = "Finl"',
    ),
    Case(
        "Delta table",
        HALVES | {"export/_delta_log/0.json": "{}", "export/deleted.parquet": ROWS[:5]},
        [Remedy("Export it as plain Parquet", at(PARQUET), {PARQUET: ROWS})],
        mistake=at("export"),
    ),
    Case(
        "stray file in a folder",
        HALVES | {"export/stores.parquet": pd.DataFrame({"store": [1]})},
        [
            Remedy("Export it again", at("export"), {"export/stores.parquet": None}),
            Remedy("narrow `path`", at("export/[ab]*.parquet")),
        ],
        mistake=at("export"),
    ),
    Case(
        "lists in a column",
        {PARQUET: ROWS.assign(spend=[[it] for it in ROWS.spend])},
        [Remedy("one plain value in each row", files={PARQUET: ROWS})],
        at(PARQUET),
    ),
    Case(
        "query with a slip",
        {"units.sql": "SELECT customer_id, \"group\", spent FROM 'customers.csv'"},
        [Remedy('(?s)"spent".*Fix the query', files={"units.sql": "FROM 'customers.csv'"})],
        QUERY,
    ),
    Case(
        "query of no file",
        {"units.sql": "FROM 'export.csv'"},
        [
            Remedy("Put it beside the plan", files={"export.csv": ROWS}),
            Remedy("fix its name in units.sql", files={"units.sql": "FROM 'customers.csv'"}),
        ],
        QUERY,
    ),
    _function("failing function", "(?s)KeyError.*Fix the function", "rows['none']"),
    _function("function that gives a dict", "Return a DataFrame", "rows.to_dict()"),
    _function("complex numbers", "to plain types", "rows.astype({'spend': complex})"),
]

WHOLE = ROWS.assign(spend=(ROWS.spend * 100).round() + 1_000)
GROUPED = WHOLE.assign(spend=WHOLE.spend.map("{:,.0f}".format))
WITH_COMMAS = ROWS.assign(spend=ROWS.spend.astype(str).str.replace(".", ","))
LONG_IDS = ROWS.assign(customer_id=10**17 + ROWS.customer_id)
SIZES = ROWS.assign(size=np.where(ROWS.index % 8, "12", "XL"))
ESSAY = "The customer asked us by telephone not to keep any record of what they spent"


def _word(name, cell):
    return Case(name, {CSV: with_cell(cell)}, [no_value()], DROP)


VERSIONS = ROWS.assign(app=np.resize(["2.1", "2.1", "2.10", "2.10"], len(ROWS)))
NUMBERS = [
    Case(
        "versions",
        {CSV: VERSIONS},
        [
            Remedy(r'set `(type = "text")` under \[columns.app\]', "columns.app.PRINTED"),
            Remedy("spell the number one way", files={CSV: VERSIONS.assign(app="2.1")}),
        ],
        'gates.balance = ["app"]',
    ),
    Case("word", {CSV: with_cell("n/a")}, [Remedy("(?s)line 5.*Fix the cell", files=SOUND), no_value()], DROP),
    _word("word with a backslash", r"\N"),
    _word("word with quotes", 'said "no"'),
    _word("word with a no-break space", "not\xa0known"),
    _word("number past the largest", "1e999"),
    Case(
        "word too long to quote",
        {CSV: with_cell(ESSAY)},
        [Remedy("add its whole text to `missing_values`", f'data.missing_values = ["{ESSAY}"]')],
        DROP,
        right=WITHOUT_THE_CELL,
    ),
    Case(
        "stored infinity",
        {PARQUET: with_cell(-np.inf)},
        [Remedy("(?s)row 4.*Fix the cell", files={PARQUET: ROWS}), no_value()],
        f"{at(PARQUET)}\n{DROP}",
    ),
    Case(
        "category that is mostly numbers",
        {CSV: SIZES},
        [
            Remedy(
                r'If the column is a category, set `(type = "text")` under \[columns.size\]',
                "columns.size.PRINTED",
                ask=lambda bench: (bench.variant().rows()["size"] == "XL").sum(),
            )
        ],
        'gates.balance = ["size"]',
        right=(SIZES["size"] == "XL").sum(),
    ),
    Case(
        "thousands or decimals",
        {CSV: GROUPED},
        [
            Remedy(r'set `(decimal = "\.")`', "data.PRINTED", right=effect(WHOLE)),
            Remedy(r'`(decimal = ",")` under \[data\]', "data.PRINTED", right=effect(WHOLE) / 1_000),
        ],
    ),
    Case("two decimal marks", {CSV: with_cell("27,5")}, [Remedy("Use one decimal mark throughout", files=SOUND)]),
    Case(
        "wrong decimal mark",
        {CSV: WITH_COMMAS},
        [Remedy(r"check `decimal` under \[data\]", 'data.decimal = ","')],
        mistake='data.decimal = "."',
    ),
    Case(
        "two currencies",
        {CSV: with_cell("€20", rows=ROWS.assign(spend="$" + ROWS.spend.astype(str)))},
        [Remedy("Convert the column to one unit", files={CSV: ROWS.assign(spend="$" + ROWS.spend.astype(str))})],
    ),
    Case(
        "ids as floats",
        {PARQUET: LONG_IDS.astype({"customer_id": float})},
        [Remedy("Export the column as text", files={PARQUET: LONG_IDS.astype({"customer_id": str})})],
        at(PARQUET),
    ),
    Case(
        "huge code",
        {CSV: with_cell(9.969209968386869e36)},
        [Remedy(r"found (.*)\.\n.*add it to `missing_values` under \[data\]", 'data.missing_values = ["PRINTED"]')],
        DROP,
        right=WITHOUT_THE_CELL,
    ),
]

# No day is past the 12th, so each date can be read with its day and month swapped.
DAYS = pd.Series([pd.Timestamp(2026, 1 + it % 12, 1 + it % 7) for it in ROWS.index])
LATE = 'exclusions = [{ name = "early", when = { column = "joined", below = 2026-03-01 } }]'
FROM_MARCH = effect(ROWS[DAYS.dt.month >= 3])
OPTIONAL = "columns.joined.required = false"


def joined(spelling, days=DAYS):
    return ROWS.assign(joined=days.dt.strftime(spelling))


def _with_endless_time(file):
    rows = ROWS.assign(joined=DAYS).to_csv(index=False).replace(f"{DAYS[3]:%F}", "infinity", 1)
    file.with_suffix(".txt").write_text(rows)
    with duckdb.connect() as connection:
        connection.read_csv(str(file.with_suffix(".txt")), dtype={"joined": "TIMESTAMP"}).write_parquet(str(file))


def _dated(name, files, remedies, plan="", mistake=""):
    return Case(name, files, remedies, f"{LATE}\n{plan}", mistake, FROM_MARCH)


ISO = {CSV: joined("%F")}
DAY_FIRST = Remedy(r'set `(dates = "day-first")` or .* under \[data\]', "data.PRINTED")
TIMES = [
    _dated(
        "day or month first",
        {CSV: joined("%d/%m/%Y")},
        [DAY_FIRST, Remedy('`(dates = "month-first")`', "data.PRINTED", right=effect(ROWS[DAYS.dt.day >= 3]))],
    ),
    _dated("two-digit years", {CSV: joined("%d/%m/%y")}, [DAY_FIRST]),
    _dated(
        "word for a date",
        {CSV: with_cell("unknown", "joined", joined("%F"))},
        [Remedy("Fix the cell", files=ISO), no_value(right=FROM_MARCH)],
        OPTIONAL,
    ),
    _dated("endless time", {PARQUET: _with_endless_time}, [no_value(right=FROM_MARCH)], f"{at(PARQUET)}\n{OPTIONAL}"),
    _dated(
        "serial numbers",
        {XLSX: ROWS.assign(joined=(DAYS - pd.Timestamp("1899-12-30")).dt.days)},
        [Remedy("Format the column as dates", files={XLSX: ROWS.assign(joined=DAYS)})],
        at(XLSX),
    ),
    _dated(
        "two orders",
        {CSV: with_cell("04/17/2026", "joined", joined("%d/%m/%Y", DAYS + pd.Timedelta(days=13)))},
        [Remedy("Use one order throughout", files={CSV: joined("%d/%m/%Y", DAYS + pd.Timedelta(days=13))})],
    ),
    _dated(
        "wrong order",
        {CSV: joined("%d/%m/%Y", DAYS + pd.Timedelta(days=13))},
        [Remedy(r"check `dates` under \[data\]", 'data.dates = "day-first"')],
        mistake='data.dates = "month-first"',
    ),
]

CASES = FILES + NUMBERS + TIMES
