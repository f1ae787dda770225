import tomllib

from fixtures.manual import ROOT
from fixtures.project import Project


def test_the_command_names_the_release_that_the_changelog_opens_with(tmp_path):
    release = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert Project(tmp_path).readout("--version").passed().output == f"readout {release}\n"
    assert (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split("## ")[1].startswith(release)
