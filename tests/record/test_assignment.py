"""`readout assign`, and the gate that ties the analysis to its draw."""

import hashlib
import json
import shutil
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fixtures import manual, offers, records
from fixtures.breaking import bench
from fixtures.project import Project
from readout import ReadoutError, commitments
from readout.lifecycle import assigning, locking
from readout.stats.assignment import complete_randomization, cuts
from readout.workflow.runner import open_study

N = 200
PEOPLE = offers.customers(2 * N, effect=0.0).drop(columns="group")
PEOPLE = PEOPLE.assign(customer_id="person-" + PEOPLE.customer_id.astype(str), store=PEOPLE.index // 4, gone=0)
FIRST, LATER = PEOPLE[:N], PEOPLE[N:]
REHEARSAL = "[rehearsal]\nunits = 200\nblocks = 2\nreplications = 200\ncolumns.spend = { mean = 9, sd = 1 }"
OTHER = {"control": "offer", "offer": "control"}


def design(lines):
    return offers.PLAN.replace("[design]", f"[design]\n{lines}")


PLAN = design('block = "region"') + '[[exclusions]]\nname = "left"\nwhen = { column = "gone", is = 1 }\n'


def locked(folder, plan=PLAN):
    locking.lock(open_study((project := Project(folder, plan)).folder))
    return project


def draw(project, rows, **options):
    project.save(rows, "list.csv")
    return assigning.assign(open_study(project.folder), project.folder / "list.csv", **options)


def refusal(project, rows, **options):
    before = project.ledger()
    with pytest.raises(ReadoutError) as raised:
        draw(project, rows, **options)
    assert project.ledger() == before
    return str(raised.value)


def amend(project, old, new):
    project.edit("plan.toml", old, new)
    locking.amend(open_study(project.folder), "A change.")


def lists(project):
    return {it.name: it.read_bytes() for it in (project.folder / "assigned").glob("draw-*")}


def export(project, *numbers):
    """The people of these draws, with their outcomes and the arms that were handed over."""
    files = [project.folder / "assigned" / f"draw-{it}.csv" for it in numbers or [1]]
    return pd.concat(map(pd.read_csv, files))[["customer_id", "group"]].merge(PEOPLE)


def gate(project, rows=None, **options):
    if rows is not None:
        project.save(rows)
    runner = open_study(project.folder, **options)
    return next(it for it in commitments.of_study(runner) if it.key == "drawn").run(runner)


@pytest.fixture(scope="module")
def drawn_once(tmp_path_factory):
    draw(project := locked(tmp_path_factory.mktemp("drawn")), FIRST)
    return project


@pytest.fixture
def drawn(drawn_once, tmp_path):
    return records.copy(drawn_once, tmp_path / "study")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 40), st.lists(st.integers(1, 9), min_size=2, max_size=5))
def test_each_arm_gets_its_share_rounded_and_exactly_that_share_over_all_starts(size, weights):
    sizes = np.diff([cuts(size, weights, start) for start in range(sum(weights))])
    assert (sizes.sum(1) == size).all()
    for counts, weight in zip(sizes.T, weights, strict=True):
        share = Fraction(size * weight, sum(weights))
        assert Fraction(int(counts.sum()), len(counts)) == share
        assert all(abs(int(it) - share) < 1 for it in counts)


def test_over_seeds_every_assignment_has_the_chance_of_complete_randomization():
    """At 0.1 : 0.2, four units have one control (2 times in 3) or two, and each such set is equally likely."""
    blocks, seeds = dict.fromkeys("abcd", ""), 6_000
    found = (complete_randomization(blocks, lambda _: (0.1, 0.2), str(seed), 1) for seed in range(seeds))
    controls = Counter(frozenset(name for name in it if not it[name]) for it in found)
    expected = [seeds * {1: 2 / 3 / 4, 2: 1 / 3 / 6}[len(it)] for it in controls]
    assert len(controls) == 10
    assert stats.chisquare(list(controls.values()), expected).pvalue > 0.001


def test_the_draw_is_the_documented_function_of_sha_256_in_any_row_order_and_file(tmp_path):
    project = locked(tmp_path, offers.PLAN)
    ids = [str(it) for it in range(1, 21)]
    pd.DataFrame({"Customer ID": range(20, 0, -1)}).to_parquet(tmp_path / "list.parquet")
    assigning.assign(open_study(tmp_path), tmp_path / "list.parquet")
    ranked = sorted(ids, key=lambda it: hashlib.sha256(f"7\0Spring offer\0rank\0{it}".encode()).hexdigest())
    rows = [f"{it},{'control' if it in ranked[:10] else 'offer'}\n" for it in ids]
    assert lists(project) == {"draw-1.csv": "".join(["customer_id,group\n", *rows]).encode()}


def test_the_manuals_recipe_from_the_lock_to_a_clone_with_no_lists(tmp_path):
    project = Project(tmp_path / "study", PLAN)
    project.write(".gitignore", "/*.csv\n")
    project.save(FIRST, "enrolled.csv")
    project.save(PEOPLE, "enrolled_by_may.csv")
    project.run("git", "init", "-q").passed()
    (recipe,) = [it for it in manual.blocks(manual.ROOT / "docs" / "data.md", "console") if "readout assign" in it]
    records.run(project, [line[2:] for line in recipe.splitlines() if line.startswith("$ ")])
    assert records.events(project) == ["lock", "assignment", "assignment"]
    assert records.verified(project, "--no-recompute")["drawn"]["status"] == "not checked"
    project.save(export(project, 1, 2).sample(frac=1, random_state=0))
    ran = project.pytest("--record", "-v").passed()
    assert "::the units and their arms are the ones that were drawn PASSED" in ran
    project.commit()
    assert "person-" not in project.run("git", "log", "--all", "-p", "--text").passed()
    assert "assigned/" not in project.run("git", "ls-files").passed()

    shutil.rmtree(project.folder / "assigned")
    assert records.verified(project)["drawn"]["status"] == "kept"
    (project.folder / "customers.csv").unlink()
    assert records.verified(project)["drawn"]["status"] == "kept"


def test_blocks_clusters_and_block_allocation(tmp_path):
    keys = 'block = "area"\ncluster = "store"\nblock_allocation.large = { control = 1, offer = 4 }'
    derived = '[derived]\ntwice.sum = ["staff", "staff"]\narea.otherwise = "small"\n'
    derived += 'area.cases = [{ label = "large", when = { column = "twice", at_least = 40 } }]'
    project, people = locked(tmp_path, design(keys) + derived), PEOPLE.assign(staff=PEOPLE.store)
    draw(project, people[people.index % 4 > 0])
    assert draw(project, people, add=True).known == 300
    rows = export(project, 1, 2).eval("staff = store")
    assert (rows.groupby("store").group.nunique() == 1).all()
    stores = rows.drop_duplicates("store")
    assert pd.crosstab(stores.staff >= 20, stores.group).to_numpy().tolist() == [[10, 10], [16, 64]]
    assert gate(project, rows).status == "kept"
    newcomer = people[:1].assign(customer_id="new", staff=99)
    assert 'each cluster in one block, found several for "0"' in refusal(project, newcomer, add=True)


def swapped(rows):
    pair = rows.drop_duplicates("group").index
    return rows.assign(group=rows.group.mask(rows.index.isin(pair), rows.group.map(OTHER)))


def with_a_stranger(rows, **cells):
    return pd.concat([rows, rows[:1].assign(customer_id="person-0", **cells)])


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (swapped, '2 units in another arm than was drawn ("person-1", "person-'),
        (lambda it: swapped(it).assign(gone=lambda new: (new.group != it.group).astype(int)), "2 units in another arm"),
        (lambda it: it[1:], '1 unit drawn but not in the data ("person-1")'),
        (lambda it: it[8:], '"person-5" and 3 more)'),
        (with_a_stranger, '1 unit analysed but never drawn ("person-0")'),
        (lambda it: it.replace("west", "east"), "units in another block"),
    ],
    ids=["swapped", "swapped and excluded", "one lost", "eight lost", "undrawn", "moved"],
)
def test_data_that_is_not_the_draw_halts_and_only_the_terminal_names_units(drawn, change, says):
    drawn.save(change(export(drawn)))
    broken = {it.key: it.note for it in bench.record(drawn, commit=False) if it.status == "broken"}
    assert list(broken) == ["drawn"]
    assert says in broken["drawn"]
    assert records.events(drawn)[-1] == "halt"
    assert not [it for it in drawn.record.rglob("*") if it.is_file() and b"person-" in it.read_bytes()]


def test_exclusions_account_for_dropouts_and_strangers_and_a_clone_says_what_it_cannot_check(drawn):
    rows = with_a_stranger(export(drawn).assign(gone=[1, 1, *[0] * (N - 2)]), gone=1)
    assert gate(drawn, rows[5:]).status == "not yet due"
    drawn.save(rows)
    assert {it.key: it.status for it in bench.record(drawn, commit=False)}["drawn"] == "kept"
    assert "no look has said to continue" in refusal(drawn, LATER, add=True)
    shutil.rmtree(drawn.folder / "assigned")
    found = {it.key: it.status for it in bench.verify(drawn)}
    assert (found["drawn"], found["recomputes:gates"]) == ("not checked", "kept")

    amend(drawn, "seed = 7", "seed = 8")
    assert "results have been seen" in refusal(drawn, FIRST, redraw="Unlucky.")
    assert "run `readout assign` again on each list" in gate(drawn).note
    draw(drawn, FIRST)
    assert gate(drawn).status == "kept"


def test_enrolment_goes_on_between_looks_and_the_last_look_needs_everyone(tmp_path):
    project = locked(tmp_path, PLAN + f"[looks]\nunits = {2 * N - 1}\nat = [0.4, 1]\n")
    draw(project, FIRST)
    assert gate(project, export(project)).status == "kept"
    assert "another arm" in gate(project, swapped(export(project)[9:])).note
    project.save(export(project)[9:])
    first = {it.key: it for it in bench.record(project, commit=False)}["drawn"]
    assert (first.status, "9 units drawn but not in this look" in first.note) == ("flagged", True)
    draw(project, LATER, add=True)
    verified = {it.key: it for it in bench.verify(project)}
    assert (verified["drawn"].note, verified["recomputes:gates"].status) == (first.note, "kept")
    assert "1 unit drawn but not" in gate(project, export(project, 1, 2)[1:], record_through="gates").note
    assert gate(project, export(project, 1, 2), record_through="gates").status == "kept"


def test_a_lost_list_comes_back_with_no_new_draw(drawn):
    draw(drawn, PEOPLE, add=True)
    before, ledger = lists(drawn), drawn.ledger()
    (drawn.folder / "assigned" / "draw-1.csv").unlink()
    assert draw(drawn, FIRST[::-1]).new is None
    assert lists(drawn) == before
    shutil.rmtree(drawn.folder / "assigned")
    assert "is not the list of draw 1" in refusal(drawn, FIRST[1:], add=True)
    draw(drawn, FIRST)
    for copy in (drawn.folder / "assigned").glob("*.parquet"):
        pd.read_parquet(copy).replace({"arm": OTHER}).to_parquet(copy)
    draw(drawn, FIRST)
    draw(drawn, PEOPLE)
    assert (lists(drawn), drawn.ledger()) == (before, ledger)
    drawn.write("assigned/draw-1.csv", "outcomes, typed in")
    assert "left as it is" in refusal(drawn, FIRST)
    assert lists(drawn)["draw-1.csv"] == b"outcomes, typed in"


def test_no_other_seed_list_or_new_start_draws_again(drawn, drawn_once, tmp_path):
    before, twin = lists(drawn), records.copy(drawn_once, tmp_path / "twin")
    drawn.edit("plan.toml", "seed = 7", "seed = 8")
    assert "not the one that was locked" in refusal(drawn, FIRST)
    locking.amend(open_study(drawn.folder), "Another seed.")
    assert (draw(drawn, FIRST[1:]).unlisted, lists(drawn)) == (1, before)
    assert '1 ids that were not in the draw ("person-201")' in refusal(drawn, PEOPLE[1 : N + 1])
    assert "only in case" in refusal(drawn, FIRST.assign(customer_id=FIRST.customer_id.str.upper()), add=True)
    assert "block and cluster that it was drawn in" in refusal(drawn, FIRST.assign(region="north"))
    locking.supersede(open_study(drawn.folder), "Afresh.")
    draw(drawn, PEOPLE, add=True)
    draw(twin, LATER, add=True)
    assert lists(drawn) == lists(twin)
    assert gate(drawn, export(drawn, 1, 2)).status == "kept"


def test_a_draw_that_was_rolled_back_is_remembered(drawn):
    before = lists(drawn)
    shutil.rmtree(drawn.record)
    locked(drawn.folder, PLAN.replace("seed = 7", "seed = 8"))
    assert "which the ledger has lost" in refusal(drawn, FIRST)
    amend(drawn, "seed = 8", "seed = 7")
    assert draw(drawn, FIRST).new
    assert lists(drawn) == before


def test_a_redraw_needs_a_reason_and_is_flagged(drawn):
    drawn.save(with_a_stranger(PEOPLE, region="west."), "list.csv")
    assert "--why" in drawn.readout("assign", "list.csv", "--redraw").failed()
    ran = drawn.readout("assign", "list.csv", "--redraw", "--why", "Half a list.").passed()
    assert 'these blocks lack an arm so far: "west."' in ran
    found = gate(drawn, pd.read_csv(drawn.folder / "assigned" / "draw-2.csv").assign(spend=1, gone=0))
    assert (found.status, "Half a list." in found.note) == ("flagged", True)


def test_a_ramp_needs_a_block_for_each_stage(drawn):
    amend(drawn, "offer = 1", "offer = 3")
    assert "`block_allocation`" in refusal(drawn, LATER, add=True)
    amend(drawn, "offer = 3 }", "offer = 1 }\nblock_allocation.May = { control = 1, offer = 3 }")
    assert 'spelled as in plan.toml, found others: "may"' in refusal(drawn, LATER.assign(region="may"), add=True)
    assert draw(drawn, LATER.assign(region="May"), add=True).new.arms == {"control": 50, "offer": 150}


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        (LATER[:0], "found no"),
        (pd.concat([LATER, LATER[:1]]), 'one row for each unit, found more for "person-201"'),
        (LATER.replace("person-203", None), "found 1 empty, first in data row 3"),
        (LATER.replace("west", None), "every unit's block"),
        (LATER.replace("person-203", "1.23457E+15"), "scientific notation"),
        (LATER.drop(columns="region"), 'a column named "region"'),
    ],
    ids=["empty", "repeat", "no id", "no block", "rounded", "no column"],
)
def test_a_doubtful_list_draws_nothing(drawn, rows, says):
    assert says in refusal(drawn, rows, add=True)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('unit = "customer_id"', "", "expected a `unit`"),
        ("{ control = 1, offer = 1 }", '"unknown"\narms = ["control", "offer"]', "expected an `allocation`"),
        ("seed = 7", "seed = 7\nretrospective = true", "results have been seen"),
    ],
)
def test_a_plan_that_cannot_be_drawn_from(tmp_path, old, new, says):
    assert says in refusal(locked(tmp_path, PLAN.replace(old, new)), FIRST)


def test_no_draw_before_the_lock_or_after_the_results(tmp_path, recorded):
    with pytest.raises(ReadoutError, match="Run `readout lock`"):
        draw(Project(tmp_path / "draft", PLAN), FIRST)
    assert "randomize nothing" in refusal(recorded, FIRST)


def test_ids_that_a_spreadsheet_would_run_are_not_put_in_a_csv(tmp_path):
    ids = ["=1+1", "@home", 'say "hi", twice', "007", "é"]
    project = locked(tmp_path, offers.PLAN)
    (file,) = draw(project, pd.DataFrame({"customer_id": ids})).files
    rows = pd.DataFrame(map(json.loads, file.read_text().splitlines()))
    assert (file.name, sorted(rows.customer_id)) == ("draw-1.jsonl", sorted(ids))
    assert gate(project, rows.assign(spend=1.0)).status == "kept"


def test_simulated_data_is_not_held_to_the_draw(drawn):
    drawn.write("test_own.py", "def test_an_estimate(study):\n    assert study['H1'].se\n")
    drawn.write("plan.toml", PLAN + REHEARSAL)
    assert "Tried 1 of the study's own tests" in drawn.readout("amend", "--why", "A test of our own.").passed()
    assert "were drawn" not in drawn.pytest("--rehearse", "-v").passed()


def test_the_draws_of_two_branches_both_bind_after_a_merge(drawn):
    drawn.write(".gitignore", "/*.csv\n")
    drawn.commit()
    rows, store, apart = [export(drawn)], drawn.folder / "assigned", drawn.folder.parent / "apart"
    shutil.copytree(store, apart)
    for branch, start, people in (("east", "HEAD", LATER[:100]), ("west", "HEAD~", LATER[100:])):
        drawn.run("git", "switch", "-qc", branch, start).passed()
        draw(drawn, people, add=True)
        drawn.commit()
        rows.append(export(drawn, 2))
        shutil.rmtree(store)  # each site has its own clone
        shutil.copytree(apart, store)
    drawn.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "merge", "east").failed()
    drawn.readout("amend", "--why", "Both sites.").passed()
    assert gate(drawn, pd.concat(rows)).status == "kept"
    assert gate(drawn, pd.concat(rows[:2]), record_through="gates").status == "broken"
