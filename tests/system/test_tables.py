"""A job's `tables`, through a real worker."""

import importlib.util
import json

import pandas as pd
import pytest

import paddock

HAS_PYARROW = importlib.util.find_spec("pyarrow") is not None
needs_pyarrow = pytest.mark.skipif(not HAS_PYARROW, reason="pyarrow is not installed")
FORMS = ["native", "plain", pytest.param("arrow", marks=needs_pyarrow)]
PRICES = pd.DataFrame(
    {"close": [100.0 + day * day % 7 for day in range(60)]}, pd.date_range("2024", periods=60)
)
SMALL = "pd.DataFrame({'x': [1.5, 2.5]}, ['a', 'b'])"
PLAIN = {"index": ["a", "b"], "columns": ["x"], "data": [[1.5], [2.5]]}


@pytest.fixture(scope="module")
def client(served):
    with paddock.connect(served.url, queue=served.name) as connected:
        yield connected


def assert_is(value, table, form):
    if form == "plain":
        assert (value["columns"], value["data"]) == (list(table.columns), table.to_numpy().tolist())
    else:
        pd.testing.assert_frame_equal(value, table, check_freq=False)


def test_plain_needs_only_msgpack(served):
    assert served.run(f"{{'t': {SMALL}, 'n': 1}}", tables="plain")["value"] == {"t": PLAIN, "n": 1}


@needs_pyarrow
@pytest.mark.parametrize("policy", ["research", "strict"])
def test_arrow_is_a_stream_that_pyarrow_opens(served, policy):
    import pyarrow

    reply = served.run(SMALL, tables="arrow", policy=policy)
    assert (reply["status"], reply["events"], reply["stderr"]) == ("ok", [], "")
    assert reply["value"].code == 5
    columns = pyarrow.ipc.open_stream(reply["value"].data).read_all().to_pydict()
    assert columns == {"x": [1.5, 2.5], "__index_level_0__": ["a", "b"]}


@pytest.mark.skipif(HAS_PYARROW, reason="pyarrow is installed")
def test_a_worker_without_pyarrow_says_so(served):
    reply = served.run(SMALL, tables="arrow")
    assert reply["status"] == "error" and "this worker has no pyarrow" in reply["error"]["message"]


def test_an_unknown_form_is_invalid(served):
    reply = served.run("1", tables="json")
    assert reply["status"] == "invalid" and "plain" in reply["error"]["message"]


@pytest.mark.parametrize("form", FORMS)
def test_keep_and_the_check_see_the_table_itself(client, form):
    fields = {"tables": form, "check": ["lookahead"]}
    kept = client.run("p * 2", frames={"p": PRICES}, keep="doubled", **fields)
    assert_is(kept.value, PRICES * 2, form)
    assert_is(client.get_frame("doubled"), PRICES * 2, "native")
    assert kept.lookahead.verdict == "clean"
    assert client.run("d.shift(-1)", frames={"d": "doubled"}, **fields).lookahead.verdict == "leak"
    assert "but the value is" in client.run("[1, 2]", keep="no-table", tables=form).error.message


def test_a_step_of_a_session(client):
    session = client.session(tables="plain")
    assert session.run(f"t = {SMALL}\nt", keep="step").value == PLAIN
    assert session.run("t").value == PLAIN


@pytest.mark.parametrize("form", FORMS)
def test_the_command_line_reads_each_form(served, form):
    assert "2.5" in served.cli("run", "-c", SMALL, "--tables", form).stdout
    value = json.loads(served.cli("run", "-c", SMALL, "--tables", form, "--json").stdout)["value"]
    assert {key: value[key] for key in PLAIN} == PLAIN


def test_asking_for_native_is_the_same_job_as_not_asking(served, client):
    code, names = "np.random.random()", {"run": "same-form", "id": "once"}
    first = client.run(code, **names).value
    assert client.run(code, tables="native", **names).value == first
    done = served.cli("run", "-c", code, "--run", "same-form", "--id", "once", "--tables", "native", "--json")
    assert json.loads(done.stdout)["value"] == first
