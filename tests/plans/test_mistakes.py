"""What a user is told of a plan that is wrong, and plans as editors save them."""

import pytest

from fixtures import offers
from readout import ReadoutError, Study


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(contents):
        (tmp_path / "plan.toml").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return Study().plan

    return plan


@pytest.fixture
def refusal(opened):
    def message(contents):
        with pytest.raises(ReadoutError) as caught:
            opened(contents)
        return str(caught.value)

    return message


def changed(*pairs):
    text = offers.PLAN
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def test_all_mistakes_come_at_once_each_with_its_line_and_the_nearest_name(project):
    slips = ('control = "', 'contrl = "', "column =", "colum =", '"offer"', '"ofer"', "seed = 7", "seed = 7\nalpha = 5")
    project.write("plan.toml", changed(*slips))
    lines = project.readout("plan").failed().output.splitlines()
    assert lines == [
        "plan.toml, line 4, alpha: expected less than or equal to 0.5, found 5. For 5%, write 0.05.",
        'plan.toml, line 12, design.contrl: expected a known key, found "contrl". Did you mean "control"?',
        'plan.toml, line 17, metrics.revenue.colum: expected a known key, found "colum". Did you mean "column"?',
        "plan.toml, line 21, hypotheses.H1.treatment: expected one of the plan's arms, "
        'found "ofer". Did you mean "offer"?',
    ]
    assert lines[1] in project.pytest().failed()


EXCLUSIONS = """
[[exclusions]]
name = "a"
repeats = "drop-all"
[[exclusions]]
name = "b"
[exclusions.when]
column = "x"
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (changed('"mean"', '"means"'), ["line 15,", 'Did you mean "mean"?']),
        (changed("[design]", "[desing]"), ["line 9,", 'Did you mean "design"?']),
        (changed('arm = "group"\n', ""), ["line 9,", "expected `arm`"]),
        (changed("offer = 1", "offer = 0"), ["line 12,", "greater than 0"]),
        (changed('"spend"', '"customer_id"'), ["line 7,", "used as number and as text"]),
        (offers.PLAN + EXCLUSIONS + "abov = 3", ["line 29,", 'Did you mean "above"?']),
        (offers.PLAN + EXCLUSIONS + 'above = "3"', ["line 29,", "A number takes no quotes"]),
        (offers.PLAN + EXCLUSIONS + 'above = "03/01/2026"', ["line 29,", "such as 2026-03-01"]),
        (offers.PLAN + '[derived]\nspend.sum = ["spend", "x"]', ["line 22,", "a circle"]),
        (offers.PLAN + '[derived]\nspend.cross = ["a", "b"]', ["line 16,", "used as number and as text"]),
        (changed('"Spring offer"', "“Spring offer”"), ["line 2:", "curly quotes"]),
        (changed("seed = 7", "seed\xa0= 7"), ["line 3:", "invisible character"]),
        (changed("seed = 7", "retrospective = True"), ["line 3:", "lower case"]),
        (changed("customers.csv", r"C:\Users\customers.csv"), ["line 6:", "forward slashes"]),
        (changed("customers.csv", r"data\new.csv"), ["line 6,", "a backslash"]),
    ],
    ids=lambda it: it[1] if isinstance(it, list) else "",
)
def test_one_mistake_gives_one_message(refusal, text, expected):
    message = refusal(text)
    assert message.count("plan.toml, line") == 1
    assert all(part in message for part in expected), message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_plan_saved_on_windows_is_the_same_plan(opened, encoding, line_end):
    text = changed("Spring offer", "Offre d’été, 5 €", '"customers.csv"', r"'data\customers.csv'")
    saved = opened(text.replace("\n", line_end).encode(encoding))
    assert (saved.title, saved.data.path) == ("Offre d’été, 5 €", "data/customers.csv")
    assert saved.model_dump() == opened(text).model_dump()


def test_an_editors_added_suffix_is_named(tmp_path):
    (tmp_path / "plan.toml.txt").write_text(offers.PLAN)
    with pytest.raises(ReadoutError, match=r"saved it as plan\.toml\.txt"):
        Study(tmp_path)


def test_a_later_format_is_refused_whole(refusal):
    assert refusal(changed("format = 1", "format = 2\nnew_key = true")) == (
        "plan.toml: expected format 1, found format 2.\n"
        "It was written for a later release of pytest-readout. Install that one."
    )


def test_a_changed_copy_of_a_plan_has_its_own_families_and_deciding_hypotheses(opened):
    plan = opened(offers.PLAN)
    before = plan.model_dump()
    assert (plan.deciding, plan.family("primary")) == ({"offer": "H1"}, ["H1"])
    copy = plan.model_copy(update={"hypotheses": {"H2": plan.hypotheses["H1"]}})
    assert (copy.deciding, copy.family("primary")) == ({"offer": "H2"}, ["H2"])
    assert plan.model_dump() == before
    assert plan == opened(offers.PLAN)
