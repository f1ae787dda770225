"""readout.md."""

from readout.report import story
from readout.report.run import Run


def render(run: Run) -> str:
    plan = run.contents.plan
    return "\n\n".join([f"# {plan.title}", story.headline(run), *story.evidence(run, plan)]) + "\n"
