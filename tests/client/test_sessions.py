"""Sessions, and the ways to send `checkpoint` and `after`."""

import asyncio
import json

import pandas as pd
import pytest

import paddock

PRICES = pd.DataFrame({"Close": [1.0, 2.0, 4.0]}, index=pd.date_range("2024-01-01", periods=3))


def test_each_ok_step_is_the_next_ones_start(client):
    session = client.session(frames={"prices": PRICES}, params={"a": 1, "b": 2})
    assert session.run("lost = 1\n1 / 0").status == "error" and session.checkpoint is None
    first = session.run("prices = prices * 2\nseen = [1]", files={"helpers.py": "def twice(x): return 2 * x"})
    assert first.ok and session.checkpoint == first.id
    assert session.run("seen.append(2)\n1 / 0").status == "error"
    assert session.run("seen.append(3)", checkpoint=False).ok and session.checkpoint == first.id

    # Had the session's frame been bound again, the first step's change to it would be lost.
    last = session.run(
        "import helpers\n[helpers.twice(prices['Close'].sum()), seen, params]", params={"b": 3}
    )
    assert last.value == [28, [1], {"a": 1, "b": 3}], last.feedback()
    assert (last.iteration, last.provenance["after"]) == (4, first.id)
    assert session.run("lost").error.type == "NameError"


def test_a_branch_shares_all_so_far_and_nothing_later(client):
    session = client.session(frames={"prices": PRICES}, policy="strict")
    early = session.branch()
    session.run("seen = ['both']")
    branch = session.branch()
    session.run("seen.append('trunk')")
    branch.run("seen.append('branch')")
    assert (session.run("seen").value, branch.run("seen").value) == (["both", "trunk"], ["both", "branch"])
    assert branch.run("1").provenance["policy"] == "strict"
    assert early.run("len(prices)").value == 3 and not early.run("seen").ok


def test_another_client_can_take_a_session_up(served, client):
    session, pieces = client.session(), []
    session.run("x = 41")
    with paddock.connect(served.url, queue=served.name) as other:
        resumed = other.session(run=session.run_name, after=session.checkpoint)
        assert resumed.run("print(x + 1)", on_output=pieces.append).ok and "".join(pieces) == "42\n"


def test_steps_that_start_together_take_turns_and_branches_do_not_meet(served):
    async def main():
        async with paddock.connect_async(served.url, queue=served.name) as client:
            session = client.session()
            await session.run("seen = []")
            await asyncio.gather(*(session.run(f"seen.append({n})") for n in range(3)))
            branches = (session.branch().run(f"seen.append({n})\nseen") for n in (7, 8))
            return [reply.value for reply in await asyncio.gather(*branches)]

    assert asyncio.run(main()) == [[0, 1, 2, 7], [0, 1, 2, 8]]


def test_after_takes_a_job_or_a_reply_and_with_it_its_run(client):
    run = f"{client.run_name}-other"
    first = client.submit("x = 10", run=run, checkpoint=True)
    second = client.run("x += 1", after=first, checkpoint=True)
    assert client.sweep("x * params['k']", {"k": [1, 2]}, after=second).values == [11, 22]
    with pytest.raises(ValueError, match=f"of run {run}"):
        client.run("x", after=second, run="elsewhere")


def test_fields_in_the_wrong_place_are_refused(client):
    with pytest.raises(TypeError, match="id= belongs to one step"):
        client.session(id="j")
    with pytest.raises(TypeError, match="after= belongs to the whole session"):
        client.session().run("1", after="j")


def test_the_command_line_continues_a_checkpoint(served, client):
    run = ["--run", client.run_name]
    made = served.cli("run", "-c", "x = 10", "--checkpoint", "--id", "a", *run)
    assert f"--run {client.run_name} --after a" in made.stderr
    assert (
        served.cli("submit", "-c", "x += 1", "--checkpoint", "--after", "a", "--id", "b", *run).returncode
        == 0
    )
    assert json.loads(served.cli("run", "-c", "x", "--after", "b", "--json", *run).stdout)["value"] == 11
    swept = served.cli("sweep", "-c", "x * params['k']", "--grid", "k=1,2", "--after", "b", "--csv", *run)
    assert swept.stdout.splitlines() == ["k,status,value", "1,ok,11", "2,ok,22"]
    # Either sender takes the other's job for its own.
    assert client.run("x += 1", id="b", after="a", checkpoint=True).ok
    assert served.cli("run", "-c", "x", "--id", "c", "--after", "b", *run).stdout == "11\n"
    assert client.run("x", id="c", after="b", checkpoint=False).value == 11

    refused = served.cli("run", "-c", "x", "--after", "b")
    assert refused.returncode == 2 and "--after needs --run" in refused.stderr
