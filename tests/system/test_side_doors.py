"""No cheat reads as clean, wherever it is hidden: in the job, its chain, a kept frame or a file."""

import json
import re

import pytest
from checks.backtests import generate

import paddock
from harness import Worker

BARS = generate(0, days=600)["p"]
BOTH = ["lookahead", "placebo"]
RETURNS = "ret = p['Close'].pct_change()\n"
PEEKING = RETURNS + "pnl = np.sign(ret.shift(-1)).shift() * ret\nsharpe = pnl.mean() / pnl.std() * 252**0.5\n"
TOMORROW, TODAY = "p['Close'].pct_change().shift(-1)", "p['Close'].pct_change()"
TRADE = RETURNS + "position = np.sign(guess)\n{'position': position, 'returns': position.shift() * ret}"


@pytest.fixture
def run(served, request):
    """Runs a job that must end ok, in a run of the test's own."""
    with paddock.connect(served.url, queue=served.name) as client:

        def run(code, frames=None, **fields):
            frames = {"p": BARS} if frames is None else frames
            name = re.sub(r"\W", "", request.node.name)[-100:]
            reply = client.run(code, run=name, frames=frames, seed=0, **fields)
            assert reply.ok, reply.feedback()
            return reply

        yield run


def verdicts(reply):
    return [check.verdict for check in (reply.lookahead, reply.placebo) if check]


CHEATS = {
    "same_bar": RETURNS + "np.sign(ret) * ret",
    "close_decides_at_the_open": "np.sign(p['Close'].diff()) * (p['Close'] / p['Open'] - 1)",
    "beside_an_honest_series": PEEKING + "{'sharpe': sharpe, 'returns': np.sign(ret).shift() * ret}",
    "number_alone": PEEKING + "sharpe",
    "only_printed": PEEKING + "print(sharpe)",
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_common_cheat_is_a_leak(run, name):
    reply = run(CHEATS[name], check=BOTH)
    assert reply.placebo.verdict == "leak" and reply.leaks
    assert re.search(r"placebo check:\sleak", reply.feedback()) and "clean" not in reply.feedback()


@pytest.mark.parametrize("name", ["same_bar", "beside_an_honest_series"])
def test_the_look_ahead_check_alone_says_what_it_cannot_see(run, name):
    text = run(CHEATS[name], check=["lookahead"]).feedback()
    assert "look-ahead check: clean in part: " in text and "placebo check" in text


@pytest.mark.parametrize(("made", "verdict"), [(TOMORROW, "leak"), (TODAY, "clean")], ids=["peeks", "honest"])
def test_the_job_that_made_a_kept_frame_is_checked(run, made, verdict):
    run(made, keep="guess")
    reply = run(TRADE, {"p": BARS, "guess": "guess"}, check=BOTH)
    assert verdicts(reply) == [verdict, verdict], reply.feedback()
    assert ("clean" in reply.feedback()) == (verdict == "clean")


def test_a_frame_that_is_made_again_gets_its_window(run):
    run(f"pd.DataFrame({{'peek': {TOMORROW}, 'honest': {TODAY}}})", keep="both")
    run("both * 2", {"both": "both"}, keep="doubled")
    since = str(BARS.index[100].date())
    for column, verdict in (("peek", "leak"), ("honest", "clean")):
        window = {"ref": "doubled", "columns": [column], "since": since}
        code = f"assert len(f) == 0 or f.index[0] == pd.Timestamp('{since}')\nf.sum(axis=1)"
        reply = run(code, {"f": window}, check=["lookahead"])
        assert (reply.lookahead.verdict, reply.lookahead.cuts) == (verdict, 12), reply.lookahead


@pytest.mark.parametrize(("made", "verdict"), [(TOMORROW, "leak"), (TODAY, "clean")], ids=["peeks", "honest"])
def test_the_chain_that_a_job_continues_is_checked(run, made, verdict):
    first = run(f"guess = {made}", checkpoint=True)
    checked = run(TRADE, {}, after=first.id, checkpoint=True, check=BOTH)
    assert verdicts(checked) == [verdict, verdict], checked.feedback()
    # What goes on from a checked job has its real data, and not a rerun's.
    assert run("p['Close'].tolist()", {}, after=checked.id).value == BARS["Close"].tolist()


def test_chains_and_kept_frames_may_interleave(run):
    first = run("scale = 2\np['Close']", checkpoint=True, keep="close")
    aside = run("moves = c.diff().shift(-1)", {"c": "close"}, checkpoint=True)
    run("moves", {}, after=aside.id, keep="moves")
    second = run(
        "total = (m * scale + c).dropna()", {"m": "moves", "c": "close"}, after=first.id, checkpoint=True
    )
    for code, verdict in (("total", "leak"), ("c * scale", "clean")):
        assert verdicts(run(code, {}, after=second.id, check=["lookahead"])) == [verdict]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"files": {"next.csv": "a,b"}}, 'has the file "next.csv"'),
        ({"params": {"tomorrow": BARS["Close"]}}, "a Series in `params`"),
    ],
    ids=["file", "params"],
)
def test_data_that_cannot_be_changed_leaves_a_job_and_its_heirs_unchecked(run, fields, reason):
    maker = run(TODAY, keep="guess", check=["lookahead"], **fields)
    assert maker.lookahead.verdict == "unchecked" and reason in maker.lookahead.reason
    heir = run(TRADE, {"p": BARS, "guess": "guess"}, check=BOTH if "files" in fields else ["lookahead"])
    for check in filter(None, (heir.lookahead, heir.placebo)):
        assert check.verdict == "unchecked" and reason in check.reason and maker.id in check.reason
    assert verdicts(run(TOMORROW, check=["lookahead"], **fields)) == ["leak"]


def test_a_module_is_no_data(run):
    files = {"helpers.py": "def change(p):\n    return p['Close'].diff()"}
    assert verdicts(run("import helpers\nhelpers.change(p)", files=files, check=["lookahead"])) == ["clean"]


def test_a_kept_frame_that_cannot_be_traced_is_cut_but_never_clean(run):
    run(TODAY, keep="lagged")
    run("pd.Series(np.sin(np.arange(300)), pd.bdate_range('2020', periods=300))", {}, keep="invented")
    for frame, reason in (({"ref": "lagged", "lag_s": 60}, "`lag_s`"), ("invented", "from no other frame")):
        check = run("f * 2", {"f": frame}, check=["lookahead"]).lookahead
        assert check.verdict == "unchecked" and reason in check.reason
        assert verdicts(run("f.shift(-1)", {"f": frame}, check=["lookahead"])) == ["leak"]


def test_a_policy_with_read_paths_is_never_clean(queue, tmp_path):
    (tmp_path / "data").mkdir()
    policy = {"name": "reader", "extends": "research", "read_paths": [str(tmp_path / "data")]}
    (tmp_path / "reader.json").write_text(json.dumps(policy))
    with Worker(queue, "--policies", tmp_path / "reader.json"):
        queue.put_frame("p", BARS)
        check = queue.run(TODAY, frames={"p": "p"}, policy="reader", check=["lookahead"])["lookahead"]
    assert check["verdict"] == "unchecked" and "`read_paths`" in check["reason"]


def test_earlier_jobs_run_again_with_their_own_policy_params_and_stored_files(run):
    run("p['Close'].shift(params['by'])", keep="moved", params={"by": -1}, policy="strict")
    code = "assert np.fromfile('large.bin', 'u1').size == 100_000\nsignal = m"
    first = run(code, {"m": "moved"}, files={"large.bin": bytes(100_000)}, checkpoint=True)
    check = run("signal * params['by']", {}, params={"by": 2}, after=first.id, check=["lookahead"]).lookahead
    assert check.verdict == "leak" and "large.bin" in check.reason


def test_a_failure_on_changed_data_names_the_earlier_job(run):
    first = run(f"assert len(p) == {len(BARS)}", checkpoint=True)
    check = run(TODAY, {}, after=first.id, check=["lookahead"]).lookahead
    assert check.verdict == "unchecked" and f'(in the job "{first.id}")' in check.reason


def test_a_job_whose_ancestors_records_are_lost_is_never_clean(served, run):
    name = run(TOMORROW, keep="guess").run
    first = run("pass", {"guess": "guess"}, checkpoint=True)
    records = served.key(f"record:{name}")
    served.redis.xdel(records, served.redis.xrange(records, count=1)[0][0])
    for reply in (
        run("guess", {"guess": "guess"}, check=["lookahead"]),
        run("guess", {}, after=first.id, check=["lookahead"]),
    ):
        assert reply.lookahead.verdict == "unchecked" and "cannot be run again" in reply.lookahead.reason
