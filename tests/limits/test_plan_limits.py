"""A plan at each limit is read, and one just past it is refused before any data is."""

import pytest

from fixtures import offers
from readout import ReadoutError, Study
from readout.plan.schema import Plan

PLAN, TARGETED = offers.PLAN, offers.PLAN + offers.TARGETING


def many(count, pattern, separator=""):
    return separator.join(pattern.replace("#", str(at)) for at in range(count))


def names(count):
    return str([f"x{at}" for at in range(count)])


@pytest.fixture
def opened(tmp_path):
    def plan(text):
        (tmp_path / "plan.toml").write_text(text)
        return Study(tmp_path).plan

    return plan


METRIC = '[metrics.x#]\nkind = "mean"\ncolumn = "x#"\n'
CONDITION = '{ column = "x#", is = 1 }'
LIMITS = {
    "arms": (100, lambda n: PLAN.replace("offer = 1", "offer = 1" + many(n - 2, ", a# = 1"))),
    "levels": (1_000, lambda n: PLAN + f"[columns.x]\nlevels = {names(n)}"),
    "hypotheses": (5_000, lambda n: PLAN + many(n - 1, '[hypotheses.X#]\nmetric = "revenue"\ntreatment = "offer"\n')),
    "segment metrics": (100, lambda n: PLAN + many(n, METRIC) + f'[segments]\nmetric = {names(n)}\ndimensions = ["a"]'),
    "columns": (1_000, lambda n: PLAN + f"[gates]\nbalance = {names(n - 3)}"),
    "columns to adjust for": (100, lambda n: PLAN + f"adjust = {names(n)}"),
    "resamples": (1_000_000, lambda n: PLAN + f"[bootstrap]\nresamples = {n}"),
    "event tables": (20, lambda n: PLAN + many(n, '[events.e#]\npath = "e.csv"\ncolumns.x#.take = "any"\n')),
    "event columns": (100, lambda n: PLAN + '[events.e]\npath = "e.csv"\n' + many(n, 'columns.x#.take = "any"\n')),
    "derived columns": (200, lambda n: PLAN + many(n, '[derived.d#]\nsum = ["a", "b"]\n')),
    "inputs": (100, lambda n: PLAN + f"[derived.d]\nsum = {names(n)}"),
    "cases": (100, lambda n: PLAN + many(n, f"[[derived.d.cases]]\nlabel = #\nwhen = {CONDITION}\n")),
    "conditions": (100, lambda n: PLAN + f"where = [{many(n, CONDITION, ',')}]"),
    "exclusions": (100, lambda n: PLAN + many(n, f'[[exclusions]]\nname = "e#"\nwhen = {CONDITION}\n')),
    "parts of an index": (100, lambda n: PLAN + f'[metrics.i]\nkind = "index"\ncolumns = {names(n)}'),
    "looks": (50, lambda n: PLAN + f"[looks]\nunits = 1000\nat = {[(at + 1) / n for at in range(n)]}"),
    "costs": (1_000, lambda n: PLAN + f"[decision]\ncost = 1\ncost_grid = {{ low = 1, high = {n}, step = 1 }}"),
    "rankings": (50, lambda n: TARGETED + many(n - 1, "[targeting.rankings.r#]\n")),
    # Sending nothing and the blanket send are always among them.
    "policies": (500, lambda n: TARGETED + many(n - 2, '[targeting.policies.p#]\nrule = "top"\n')),
    "grid": (1_000, lambda n: TARGETED + f"[targeting.rankings.r]\ngrid.max_iter = {list(range(n))}"),
    "rehearsed units": (10**10, lambda n: PLAN + f"[rehearsal]\nunits = {n}"),
    "replications": (20_000, lambda n: PLAN + f"[rehearsal]\nreplications = {n}"),
    "bytes": (1_000_000, lambda n: PLAN.ljust(n, "\n")),
    # The file, three tables and `settings` are the first five.
    "nesting": (32, lambda n: TARGETED + f"[targeting.rankings.r]\nsettings.a = {'[' * (n - 5)}{']' * (n - 5)}"),
}


@pytest.mark.parametrize(("most", "text"), LIMITS.values(), ids=LIMITS)
def test_the_limit_is_allowed_and_one_more_is_not(opened, most, text):
    as_locked = opened(text(most)).model_dump(mode="json")
    assert Plan.of(as_locked).model_dump(mode="json") == as_locked
    with pytest.raises(ReadoutError, match=rf"expected .*(at most|or equal to) ({most}|{most:,})\b"):
        opened(text(most + 1))


@pytest.mark.parametrize(
    "deep",
    [
        "a." * 400_000 + "a = 1",
        "[" + '"a" . ' * 100_000 + "a]",
        "a = { " + "a." * 400_000 + "a = 1 }",
        "a = " + "[" * 5_000,
    ],
    ids=["key", "header", "inline table", "list"],
)
def test_nesting_far_past_the_limit_is_refused(opened, deep):
    with pytest.raises(ReadoutError, match="nested at most 32 deep"):
        opened(PLAN + deep)


@pytest.mark.parametrize(
    "slip", ["key# = 1\n", '[hypotheses.X#]\nmetric = "revenu"\ntreatment = "offer"\n', "[metrics.x#]\n"]
)
def test_only_the_first_fifty_mistakes_are_listed(opened, slip):
    with pytest.raises(ReadoutError) as caught:
        opened(PLAN + many(500, slip))
    *listed, last = str(caught.value).splitlines()
    assert (len(listed), last) == (50, "And more.")


def test_derived_columns_that_share_their_inputs_are_followed_once(opened):
    """There are as many paths from the last to the first as the 200th Fibonacci number."""
    chain = "".join(f'[derived.d{at + 2}]\nsum = ["d{at + 1}", "d{at}"]\n' for at in range(200))
    assert opened(PLAN.replace('"spend"', '"d201"') + chain).metrics["revenue"].column == "d201"


def test_targetings_resamples_are_limited_by_how_much_is_resampled(opened):
    resampled = TARGETED.replace("resamples = 200", "resamples = 1_000_000")
    policy = '[targeting.policies.p#]\nrule = "top"\n'
    assert len(opened(resampled + many(17, policy)).targeting.policies) == 19
    with pytest.raises(ReadoutError, match=r"at most 20,000,000 as resamples .* found 21,000,000"):
        opened(resampled + many(18, policy))
