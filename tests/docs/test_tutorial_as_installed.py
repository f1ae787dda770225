"""The tutorial after its installation, on the libraries of this environment, so that `make floors` can run it."""

from fixtures.manual import ROOT, blocks
from fixtures.project import Project

PAGE = ROOT / "docs" / "tutorial.md"


def test_the_tutorial_prints_what_it_shows(tmp_path):
    installation, *steps = blocks(PAGE, "sh")
    assert "pip install" in installation
    identity = {
        f"GIT_{who}_{what}": value
        for who in ("AUTHOR", "COMMITTER")
        for what, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
    }
    ran = Project(tmp_path).run("sh", "-ec", "\n".join(steps), **identity).passed()
    assert set("".join(blocks(PAGE, "text")).splitlines()) <= set(ran.output.splitlines())
