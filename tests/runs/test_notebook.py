"""A run as a notebook, which a real Jupyter kernel runs."""

import base64
import itertools
import json

import pytest

import paddock
from harness.machine import PATIENCE_S, environment
from harness.study import IDS, run_study
from paddock._cli.runs import notebook_code, notebook_data


@pytest.fixture(scope="module")
def exported(one_slot, tmp_path_factory):
    path = tmp_path_factory.mktemp("notebook") / "study.ipynb"
    with paddock.connect(one_slot.url, queue=one_slot.name) as client:
        replies = run_study(client, "study", charts=True)
    done = one_slot.cli("runs", "export", "study", path)
    assert (done.returncode, done.stderr) == (0, "")
    return path, json.loads(path.read_text()), replies


def job_cells(notebook):
    """Id → the cell that starts the job, and the one with its code."""
    cells = notebook["cells"]
    return {
        cell["metadata"]["paddock"]["id"]: (before, cell)
        for before, cell in itertools.pairwise(cells)
        if "paddock" in cell["metadata"]
    }


def test_it_holds_the_recorded_outputs_and_failed_jobs_only_as_text(exported):
    _, notebook, replies = exported
    cells = job_cells(notebook)
    assert list(cells) == [id for id in IDS if replies[id].ok]
    printed, value = cells["base"][1]["outputs"]
    assert (printed["text"], value["data"]["text/plain"]) == ("loaded\n", "20")
    # On a host with no font cache yet, a line of matplotlib's on stderr comes before the chart.
    (chart,) = (each for each in cells["right"][1]["outputs"] if each["output_type"] == "display_data")
    assert base64.b64decode(chart["data"]["image/png"]) == replies["right"].charts["figure-1.png"]
    assert "<table" in cells["maker"][1]["outputs"][0]["data"]["text/html"]
    for text in ("ZeroDivisionError", "this must never run"):
        assert [cell["cell_type"] for cell in notebook["cells"] if text in cell["source"]] == ["markdown"]


def test_it_is_valid_nbformat(exported):
    nbformat = pytest.importorskip("nbformat")
    nbformat.validate(nbformat.from_dict(exported[1]))


def test_a_kernel_gets_the_recorded_values_in_any_order(exported):
    manager = pytest.importorskip("jupyter_client.manager")
    path, notebook, replies = exported
    settings = {"IPYTHONDIR": str(path.parent), "TMPDIR": str(path.parent), "PYTHONPATH": ""}
    kernel = manager.KernelManager(transport="ipc", connection_file=str(path.parent / "k.json"))
    kernel.start_kernel(cwd=path.parent, env=environment(settings))
    client = kernel.client()

    def run(source):
        shown = {}
        reply = client.execute_interactive(
            source,
            timeout=PATIENCE_S,
            output_hook=lambda message: shown.update(message["content"].get("data", {})),
        )
        assert reply["content"]["status"] == "ok", reply["content"]
        return shown

    try:
        client.start_channels()
        client.wait_for_ready(PATIENCE_S)
        run(notebook["cells"][1]["source"])
        cells = job_cells(notebook)
        for id in [*cells, *reversed(cells)]:
            run(cells[id][0]["source"])
            shown = run(cells[id][1]["source"])
            assert ("image/png" in shown) == (id == "right")
            assert run("print(end=''); __import__('IPython').display.Pretty(repr(_))")["text/plain"] == repr(
                replies[id].value
            ), id
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("code", "cell"),
    [
        ("def f():\n    result = 1\n2", "def f():\n    result = 1\n2"),
        ("result = 1\nprint(2)", "result = 1\nprint(2)\nresult"),
        ("for result in [1]:\n    pass", "for result in [1]:\n    pass\nglobals().get('result')"),
        (
            "if 0:\n    result = 1\né = 1; é",
            "if 0:\n    result = 1\né = 1; _last = (é)\nglobals().get('result', _last)",
        ),
    ],
)
def test_a_cell_ends_on_the_jobs_value(code, cell):
    assert notebook_code.showing_value(code) == cell


def test_large_data_goes_beside_the_notebook():
    data = notebook_data.Data()
    data.expression([b"x" * 1000, bytes(17 << 20)])
    assert (len(data.embedded), [len(content) for content in data.beside.values()]) == (1, [17 << 20])
