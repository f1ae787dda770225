"""`Study.explore`: a cut or a metric that a recorded study did not plan."""

from readout.data.units import Units
from readout.plan import load
from readout.plan.schema import Plan
from readout.quick import scratch
from readout.quick.arguments import Questions, Table
from readout.quick.exploration import Exploration
from readout.workflow.runner import Runner

# What says who was analysed and how their columns are made. The rest of a plan is about its own questions.
KEPT = (
    *("format", "title", "seed", "alpha", "defaults", "display", "data", "events", "columns", "derived"),
    *("exclusions", "design", "looks"),
)
ADJUSTING = ("adjust", "adjustment", "cuped", "cuped_role", "max_leverage")


def explored(study: Runner, questions: Questions, opened: scratch.Opening, *, as_planned: bool) -> Exploration:
    """`as_planned` is whether a metric of the plan keeps the covariates that the plan gave it."""
    own, written = study.plan, study.plan.as_written

    def plan_for(binary: list[str]) -> Plan:
        asked = questions.tables(own.design.treatments, binary, prefix="E")
        if as_planned:
            for it in asked["hypotheses"].values():
                it |= _adjustment(own, it["metric"], it["treatment"])
        # The study's metrics stay, so that none of its outcomes is taken for a covariate.
        asked["metrics"] = written["metrics"] | asked["metrics"]
        gates = {key: it for key, it in written.get("gates", {}).items() if key != "balance"}
        kept = {key: written[key] for key in KEPT if key in written}
        return load.from_tables(kept | asked | {"gates": gates, "floor": own.privacy_floor})

    # The units of a holdout's own file are read only for a plan with [targeting].
    reading = plan_for([]).model_copy(update={"targeting": own.targeting})
    tables = opened(reading, study.folder, study.data_folders, study.frames or {})
    binary = scratch.binary_metrics(Units.of(tables), questions) if questions.undecided else []
    runner = scratch.runner_over(tables, plan_for(binary))
    runner.computation.earlier_looks = study.computation.earlier_looks
    return Exploration(runner.plan, scratch.results(runner), list(questions.metrics), [])


def _adjustment(plan: Plan, metric: str, treatment: str) -> Table:
    for name, it in plan.hypotheses.items():
        if (it.metric, it.arms) == (metric, [treatment, plan.design.control]) and not (it.where or it.interaction):
            stated = plan.as_written["hypotheses"][name]
            return {key: stated[key] for key in (*ADJUSTING, "method") if key in stated}
    return {}
