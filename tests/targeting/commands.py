"""A project whose commands run in this process, and recompute a study only when its plan or data has changed."""

import io
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from fixtures.project import Project, Ran
from readout.cli import main
from readout.workflow.runner import open_study


class Recorded(Project):
    def __init__(self, folder, plan=None, data=None):
        super().__init__(folder, plan, data)
        self.runners = {}
        if plan:
            Project(self.folder).recorded()

    def _opened(self, path):
        folder = path.absolute()
        key = folder, (folder / "plan.toml").read_text(), (folder / "customers.csv").read_bytes()
        if key not in self.runners:
            self.runners[key] = open_study(folder)
        self.runners[key].record.refresh()
        return self.runners[key]

    def readout(self, *arguments):
        output, code = io.StringIO(), 0
        with (
            chdir(self.folder),
            redirect_stdout(output),
            redirect_stderr(output),
            patch("sys.argv", ["readout", *map(str, arguments)]),
            patch("readout.workflow.runner.open_study", self._opened),
        ):
            try:
                main()
            except SystemExit as ending:
                code = ending.code
        return Ran(code, output.getvalue())
