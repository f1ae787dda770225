"""The manual's notebook, in a real kernel."""

import nbformat
from nbclient import NotebookClient

from fixtures.manual import ROOT
from fixtures.project import Project
from readout import Study


def test_the_notebook_goes_from_a_dataframe_to_a_quick_look_to_a_locked_plan(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs" / "quick_look.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    for name in ("TMPDIR", "IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    pages = [it.get("data", {}).get("text/html", "") for cell in notebook.cells for it in cell.get("outputs", [])]
    (look,) = (it for it in pages if "(exploratory)" in it)
    assert look.count("<svg") == 6  # two metrics, each overall and on two devices
    (folder,) = tmp_path.glob("*/autumn-offer")
    assert [it["event"] for it in Project(folder).ledger()] == ["lock"]
    assert {name: it.kind for name, it in Study(folder).plan.metrics.items()} == {
        "spend": "mean",
        "bought": "proportion",
    }
