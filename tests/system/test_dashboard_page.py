"""The dashboard's page in Chromium. The tests share one browser, and all but one share a worker."""

import http.server
import secrets
import threading

import msgpack
import numpy as np
import pandas as pd
import pytest

from harness import Proxy, Queue, RedisServer, Worker, wait_for
from harness.browser import chromium
from harness.operations import FOREVER, GATED, cancel, dead_letters, holder, open_gates, wait_until
from harness.records import steps
from harness.web import Dashboard, behind_nginx

TAB, ENTER, ESCAPE, RIGHT, DOWN = "\ue004", "\ue007", "\ue00c", "\ue014", "\ue015"
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b id=injected>"
CHART = "import matplotlib.pyplot as plt\nplt.figure(figsize=(4, 3)).gca().plot([1, 2])\n'drawn'"
CRAMPED = {"code": "len(bytes(100 << 20))", "limits": {"memory_mb": 50}}
PRICES = {"prices": "prices"}

# Gives the text and the contrast of whatever is harder to read than WCAG's level AA allows.
FAINT_TEXTS = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
function luminance(colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const grounds = (node) =>
  node ? [...grounds(node.parentElement), getComputedStyle(node).backgroundColor] : [];
const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
return [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility() && hasText(node))
  .map((node) => {
    const ratio = luminance(grounds(node)) / luminance([getComputedStyle(node).color]);
    return [node.textContent, Math.max(ratio, 1 / ratio)];
  })
  .filter(([, contrast]) => contrast < 4.5);
"""
# Links within a sentence are exempt, as in WCAG.
SMALL_TARGETS = """
return [...document.querySelectorAll("a[href]:not(p a), button, input, select")]
  .filter((node) => node.checkVisibility())
  .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < arguments[0])
  .map((node) => node.outerHTML);
"""
IS_IN_SIGHT = """
const { left, top, width, height } = arguments[0].getBoundingClientRect();
return arguments[0].contains(document.elementFromPoint(left + width / 2, top + height / 2));
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def busy(server, browser, tmp_path_factory):
    """A queue with a worker and a dashboard, on which eight jobs of the run `study` have ended."""
    outside = tmp_path_factory.mktemp("outside") / "prices.csv"
    outside.write_text("a\n1\n")
    queue = Queue(server)
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    queue.put_frame("prices", pd.DataFrame({"Close": closes}, pd.date_range("2020", periods=200)))
    with Worker(queue) as queue.worker, Dashboard(queue) as queue.dashboard:
        for iteration, name, code, limits in [
            (0, "rejected", "x = 1\nimport os\ny = 2\neval('x')", None),
            (0, "rejected-too", "x = 1\n" * 300 + "import sys\n" + "x = 1\n" * 300 + "eval('x')", None),
            (0, "denied", f"pd.read_csv({str(outside)!r})", None),
            (1, "caught", f"try:\n    pd.read_csv({str(outside)!r})\nexcept Exception:\n    pass", None),
            (1, "slow", FOREVER, {"wall_s": 0.2}),
            (1, "mistaken", "frame = pd.DataFrame({'Close': [1]})\nframe['close']", None),
            (2, "chart", CHART, None),
            (2, "plain", "6 * 7", None),
        ]:
            queue.run(code, run="study", iteration=iteration, id=name, limits=limits)
        yield queue


@pytest.fixture(scope="module")
def checked(busy):
    """The run `checked`, with a job of each verdict. The leak has the highest score."""
    for iteration, (name, code) in enumerate(
        [
            ("honest", "{'signal': prices['Close'].shift(1), 'sharpe': 1.0}"),
            ("peeking", "{'signal': prices['Close'].shift(-1), 'sharpe': 9.0}"),
            ("number", "{'sharpe': 2.0}"),
        ]
    ):
        busy.run(code, run="checked", iteration=iteration, id=name, frames=PRICES, check=["lookahead"])


@pytest.fixture
def page(browser):
    yield browser
    browser.driver.get("about:blank")
    assert browser.complaints() == []


def visit(page, dashboard, fragment=""):
    page.driver.get(dashboard.url + fragment)
    page.wait("main")


def bury(queue, job_id, **fields):
    """Makes a dead letter, and gives its job and the selector of its row."""
    job = queue.submit(**CRAMPED | fields, id=job_id)
    queue.reply(job)
    letter = dead_letters(queue)[0]
    return job, f".letter[data-key='{letter['entry']}-{letter['died_ms']}']"


def test_the_overview(page, busy):
    visit(page, busy.dashboard, "#period=3600")
    assert str(busy.worker.pid) in page.wait("#workers tbody tr", "0 of 2")
    assert [text.split()[0] for text in page.texts(".run[data-key=study] .iteration")] == ["#2", "#1", "#0"]
    assert "1 of 3 ok" in page.wait(".iteration", "#1")
    page.wait("#layers-basis", "of 8 jobs")
    shares = {text.split()[0]: text.split()[2] for text in page.texts(".layer")}
    assert shares == {"scan": "2", "runtime": "0", "resource": "1", "kernel": "1", "lookahead": "0"}
    page.wait(".layer", "25.0%")
    assert page.texts("#throughput .legend li") == ["ok", "error", "rejected", "denied", "limit"]
    page.expect(".key li", ["ok, no check", "E error", "R rejected", "D denied", "L limit"])
    assert page.script("return document.querySelector('#latency path').getBBox().y") > 0
    loaded = page.script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert loaded and all(url.startswith(busy.dashboard.url) for url in loaded)


def test_the_address_keeps_the_job_the_filter_and_the_period(page, busy):
    visit(page, busy.dashboard)
    page.choose("#period", 3600)
    page.filter("study ok")
    page.open_job("plain")
    page.open_job("caught")
    page.driver.refresh()
    page.wait("#job .code", "read_csv")
    assert [page.find(box).get_attribute("value") for box in ("#filter", "#period")] == ["study ok", "3600"]
    page.driver.back()
    page.wait("#job .code", "6 * 7")
    page.driver.back()
    page.wait("#job", "Choose a job")
    visit(page, busy.dashboard, "#job=study/absent")
    page.wait("#job", "no such job")


def test_marks_stand_on_their_lines_and_in_sight(page, busy):
    visit(page, busy.dashboard)
    page.open_job("rejected")
    assert page.texts(".code li[data-tone=scan] code") == ["import os", "eval('x')"]
    page.open_job("caught")
    assert "prices.csv" in page.wait(".code li:nth-child(2) .note", "kernel")
    page.open_job("mistaken")
    assert "KeyError" in page.wait(".code li:nth-child(2)", "frame['close']")
    page.wait(".code li:nth-child(2) .hint", "Close")
    page.open_job("chart")
    ((width, height),) = page.image_sizes()
    assert width > height > 100

    page.open_job("rejected-too")
    page.script("document.querySelector('#job').scrollIntoView()")
    assert page.script(IS_IN_SIGHT, page.find("li[data-line='301']"))
    page.click(".jumps button", "602")
    assert page.script(IS_IN_SIGHT, page.find("li[data-line='602']"))


@pytest.mark.parametrize("job_id", ["rejected", "denied", "slow", "mistaken"])
def test_advice_is_given_once(page, busy, job_id):
    error = msgpack.unpackb(busy.redis.get(busy.key(f"result:study:{job_id}")))["error"]
    visit(page, busy.dashboard, f"#job=study/{job_id}")
    shown = page.wait("#job-body", " ").lower()
    for advice in error["hint"].splitlines():
        assert shown.count(advice.lower().rstrip(".")) == 1, shown


def test_verdicts_are_shown_and_found(page, busy, checked):
    visit(page, busy.dashboard)
    page.expect(
        ".run[data-key=checked] .iteration", ["#2 ? 1 of 1 ok", "#1 ! 0 of 1 ok · 1 leak", "#0 ✓ 1 of 1 ok"]
    )
    for verdict, job_id, badge in [
        ("leak", "peeking", "leak"),
        ("clean", "honest", "ok, clean"),
        ("unchecked", "number", "ok, unchecked"),
    ]:
        page.filter(f"checked {verdict}")
        assert len(page.texts("#runs .square")) == 1
        page.open_job(job_id)
        page.expect("#job h2 .badge", [badge])
        reason = msgpack.unpackb(busy.redis.get(busy.key(f"result:checked:{job_id}")))["lookahead"]["reason"]
        assert reason in page.wait(".verdict", verdict)


def test_a_placebo_leak_outweighs_a_clean_look_ahead_check_and_notes_are_shown(page, busy):
    code = "moves = prices['Close'].pct_change().fillna(0)\nnp.sign(moves) * moves"
    checks = {"frames": PRICES, "check": ["lookahead", "placebo"]}
    reply = busy.run(code, run="same-bar", id="cheat", params={"unused": 1}, **checks)
    visit(page, busy.dashboard, "#run=same-bar&job=same-bar/cheat")
    page.expect(".verdict .badge", ["clean", "leak"])
    page.expect("#job h2 .badge, #run-jobs .badge", ["leak", "leak"])
    assert "on noise" in page.wait(".verdict", reply["placebo"]["reason"])
    page.wait(".note", reply["notes"][0])
    page.wait("select[name=score]", "placebo.score")


def test_an_event_in_a_module_stands_on_that_files_line(page, busy):
    busy.run("x = 1\nimport helpers", id="modular", files={"helpers.py": "y = 2\nimport os"})
    visit(page, busy.dashboard, "#job=test/modular")
    page.expect(".code li[data-tone] > code", ["import os"])


def test_a_refused_message_is_not_mixed_with_the_job_that_has_its_id(page, busy):
    busy.run("'first' + ' value'", run="reused", id="same")
    assert busy.run("'second code'", run="reused", id="same")["status"] == "invalid"
    visit(page, busy.dashboard)
    page.click(".run[data-key=reused] .square[data-tone=refused]")
    assert "first" not in page.wait("#job", "second code")
    page.expect("#job h2 .badge", ["refused: id in use"])
    page.click("#job .remark a")
    assert "second" not in page.wait("#job", "first value")


def test_a_filter_keeps_the_totals_and_covers_everything(page, busy):
    for run in "trial-1", "trial-10", "trial-2":
        for number in range(3):
            busy.run("1", run=run, iteration=0, id=f"point-{number}")
    bury(busy, "needle-dead", run="hay")
    holder(busy, busy.submit(FOREVER, run="hay", id="needle-running"))
    visit(page, busy.dashboard, "#q=trial-1")
    page.expect(".run .name", ["trial-1", "trial-10"])
    page.filter("trial-2 point-1")
    page.expect(".iteration small", ["3 of 3 ok"])
    assert len(page.texts("#runs .square")) == 1 and page.texts(".letter") == []
    page.filter("needle")
    page.expect("#runs .square", ["▸", "L"])
    page.expect(".letter a.name", ["needle-dead"])
    cancel(busy, "hay")


def test_a_running_job_shows_its_text_and_then_its_reply(page, busy):
    job = busy.submit(f"print('so', 'far')\n{GATED}6 * 7", run="watched", id="talker", live=True)
    visit(page, busy.dashboard, "#run=watched")
    page.wait("#running-now pre", "so far")
    page.open_job("talker")
    page.wait("#live-text", "so far")
    page.expect("#job h2 .badge", ["running"])
    open_gates(busy.worker)
    busy.reply(job)
    page.wait("#job pre", "42")
    page.expect("#running-now, #live-text", [])
    assert page.focused("id") == "job"


def test_a_runs_score_is_charted_and_a_leak_is_never_the_best(page, busy, checked):
    visit(page, busy.dashboard)
    page.click(".run h3 a", "checked")
    page.wait("#score .legend", "best so far: 2 by number")
    page.expect("#run-jobs .figure", ["1", "9", "2"])
    heights = page.script("return [...document.querySelectorAll('.dot')].map(dot => dot.getBBox().y)")
    assert heights[1] < heights[2] < heights[0]
    page.choose("select[name=best]", "lowest")
    page.wait("#score .legend", "best so far: 1 by honest")
    page.driver.find_element("css selector", ".dot[data-tone=leak]").click()
    page.wait("#job h2", "peeking")


def test_a_sweep_is_a_table_that_sorts_and_outlives_the_recent_jobs(page, busy):
    code = "pd.Series({'sharpe': 1 / params['fast'], 'trades': params['fast'] % 7})"
    for fast in 5, 100, 20, 0:
        busy.run(code, run="swept", iteration=0, id=f"fast-{fast}", params={"fast": fast, "slow": 200})
    for entry, _ in busy.redis.xrevrange(busy.key("recent"), count=4):
        busy.redis.xdel(busy.key("recent"), entry)
    visit(page, busy.dashboard)
    page.expect(".run[data-key=swept] .iteration small", ["3 of 4 ok"])
    page.click(".run h3 a", "swept")
    page.expect(".sweep th", ["Job", "fast", "sharpe", "trades", "Outcome", "Ran"])
    page.expect(".sweep td:nth-child(3)", ["0.2", "0.05", "0.01", "–"])
    page.click(".sweep th a", "fast")
    page.expect(".sweep td:nth-child(2)", ["0", "5", "20", "100"])
    page.click(".sweep th a", "fast")
    page.choose("select[name=score]", "trades")
    page.driver.refresh()
    page.expect(".sweep td:nth-child(2)", ["100", "20", "5", "0"])
    page.wait("#score .legend", "best so far: 6 by fast-20")
    page.open_job("fast-20")
    page.wait("#job .code", code)


def test_a_removed_run_leaves_the_page(page, busy):
    busy.run("1", run="removed")
    visit(page, busy.dashboard, "#q=removed")
    page.wait(".run", "removed")
    steps(busy, "run_remove", "removed")
    page.wait("#runs", "No job matches")


def test_branches_make_a_tree(page, busy):
    for job_id, after in [("root", None), ("a", "root"), ("b", "root"), ("a1", "a"), ("a2", "a1")]:
        busy.run(f"name = {job_id!r}", run="branched", id=job_id, after=after, checkpoint=True)
    visit(page, busy.dashboard, "#run=branched")
    page.expect("#run-jobs .id", ["root", "a", "a1", "a2", "b"])
    root, *branches = page.script(
        "return [...document.querySelectorAll('#run-jobs .id')].map(id => id.offsetLeft)"
    )
    assert len(set(branches)) == 1 and root < branches[0]
    page.filter("a1")
    page.expect("#run-jobs .id", ["root", "a", "a1"])
    for job_id, before in ("a1", "a"), ("b", "a"), ("a", "root"):
        visit(page, busy.dashboard, f"#run=branched&job=branched/{job_id}&part=changes")
        page.expect(".diff ins", [f"name = {job_id!r}"])
        page.expect(".diff del", [f"name = {before!r}"])


def test_a_jobs_inputs_and_its_changes(page, busy):
    common = {"run": "edited", "seed": 7, "meta": {"model": "small", "id": 2**60 + 1}}
    for job_id, line, until, fast in ("old", "x = 1", "2020-03", 5), ("new", "x = 2", "2020-04", "5"):
        code = "\n".join(["# start", line, *["pass"] * 10, "y = 3" if job_id == "new" else "", "x"])
        frames = {"prices": {"ref": "prices", "until": until}}
        files = {"helpers.py": f"NAME = {job_id!r}"}
        busy.run(code, id=job_id, frames=frames, files=files, params={"fast": fast, "slow": 9}, **common)
    visit(page, busy.dashboard, "#job=edited/new")
    page.click("#job .tabs a", "Inputs")
    shown = " ".join(page.wait("#job-body", "Params").split())
    for text in (
        "fast 5 slow 9",
        "prices · until=2020-04 · sha256:",
        f"id {2**60 + 1}",
        "seed 7",
        "helpers.py",
    ):
        assert text in shown
    page.click("#job .tabs a", "Changes")
    page.expect(".diff ins", ["x = 2", "y = 3", "NAME = 'new'", "2"])
    page.expect(".diff del", ["x = 1", "", "NAME = 'old'", "1"])
    page.expect(".diff .skipped", ["4 lines the same"])
    page.expect(".changes tbody th", ["params · fast", "frames · prices", "files · helpers.py"])
    assert page.texts(".changes td")[:2] == ["5", '"5"']


def test_job_text_stays_text(page, busy):
    code = f"text = {MARKUP!r} # \u202e\nprint(text)\npd.Series([1]).to_csv('<b id=injected>')\n"
    odd = {MARKUP: MARKUP, "constructor": 1, "__proto__": {"a": 1}}
    fields = {"run": "markup", "iteration": 0, "meta": odd, "dead_letter": "all"}
    busy.run(code + "params['fails'] and 1 / 0\n{text: 1}", id="fine", params={"fails": 0}, **fields)
    busy.run(code + "raise ValueError(text)", id="markup", params=odd, **fields)
    visit(page, busy.dashboard, "#run=markup&view=table&job=markup/markup")
    for place in "#job .note", "#job pre", "#job .params", ".reason", ".sweep th", ".sweep td", "select":
        page.wait(place, MARKUP)
    page.wait(".code code", "<b id=injected>' # \\u202e")
    page.wait(".files", "<b id=injected>")
    for part, place in ("Inputs", ".members dd"), ("Changes", ".changes td"):
        page.click("#job .tabs a", part)
        page.wait(place, "<b id=injected>")
        assert page.texts("#injected, img") == [] and page.driver.title != "ran"


def test_a_replay_takes_the_typed_limits_and_says_what_came_of_it(page, busy):
    job, row = bury(busy, "cramped")
    visit(page, busy.dashboard)
    page.find(f"{row} input").send_keys("memory_mb=50000" + ENTER)
    page.wait(f"{row} .news", "at most 2048")
    page.click(f"{row} a.name")
    page.find("#job .replay input").send_keys("\b" * 6 + " = 500, wall_s = 60")
    page.click(f"{row} button")
    reply = busy.reply(job)
    assert reply["status"] == "ok" and reply["provenance"]["limits"]["memory_mb"] == 500
    page.expect(f"{row} .news", ["Queued again. Open the job ok"])
    page.wait("#job pre", str(100 << 20))


def test_dead_letters_stay_still_under_the_pointer(page, busy):
    _, row = bury(busy, "pointed-at")
    visit(page, busy.dashboard)
    page.click(f"{row} .reason")
    place = page.find(row).rect
    bury(busy, "newer", run="newer")
    page.wait("#dead-basis", "1 more when the pointer leaves")
    assert page.find(row).rect == place
    page.click("#health")
    page.wait(".letter:first-child", "newer")


def test_a_replay_with_no_answer_is_not_called_a_failure(page, busy, server):
    job, row = bury(busy, "unanswered")
    with Proxy(server) as proxy, Dashboard(Queue(server, busy.name, proxy.url)) as dashboard:
        visit(page, dashboard)
        page.find(f"{row} input").send_keys("memory_mb=500")
        page.script("""window.said = [];
            const box = document.querySelector("#dead");
            new MutationObserver(() => said.push(box.innerText))
              .observe(box, { subtree: true, childList: true, characterData: true });""")
        proxy.lose_answer_with(b"\xa5entry" + msgpack.packb(dead_letters(busy)[0]["entry"]) + b"\xa7attempt")
        page.press(ENTER)
        page.wait(f"{row} .news", "no longer a dead letter")
        said = page.script("return said.join()")
        assert "not yet known" in said and "not replayed" not in said
        proxy.silence()
        page.wait("#warnings", "what was last seen")
        page.driver.get("about:blank")
        proxy.restore()
        proxy.cut()
    assert busy.reply(job)["status"] == "ok"


def test_another_site_cannot_replay(page, busy):
    letters = dead_letters(busy)
    target = f"{busy.dashboard.url}api/replay?entry={letters[-1]['entry']}"
    html = f"""<form method=post action="{target}"></form><script>
        Promise.allSettled([
            fetch("{target}", {{method: "POST", mode: "no-cors"}}),
            fetch("{target}", {{method: "POST", headers: {{"X-Paddock": "1"}}}}),
        ]).then(() => document.forms[0].submit());</script>"""

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + html.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{site.server_port}/")
        wait_for(lambda: page.driver.current_url == target, "the form to be sent")
        site.shutdown()
    page.wait("body", "Origin is not its Host")
    assert dead_letters(busy) == letters
    page.complaints()  # the other site's


def test_the_keyboard(page, busy):
    visit(page, busy.dashboard, "#q=study")
    page.wait(".run[data-key=study]")
    page.script("document.querySelector('#period').focus()")
    page.press(TAB)
    assert page.focused("text") == "study"
    page.press(DOWN)
    page.press(RIGHT)
    assert page.focused("title").startswith("plain:")
    page.press(ENTER)
    page.wait("#job .code", "6 * 7")
    assert page.focused("id") == "job"
    page.press(ESCAPE)
    page.wait("#job", "Choose a job")
    assert page.focused("title").startswith("plain:")
    page.press(TAB)
    assert page.focused("text") == "slow"  # the dead letter, just past the list


@pytest.mark.parametrize(
    ("width", "scheme", "least_target"), [(1400, "light", 24), (1400, "dark", 24), (360, "light", 36)]
)
def test_everything_fits_and_can_be_read_and_hit(page, busy, checked, width, scheme, least_target):
    with page.emulating(width, 800, scheme):
        for fragment, sign in [
            ("#period=3600", ".letter"),
            ("#run=study", ".step"),
            ("#run=checked&view=table", ".dot"),
            ("#run=checked&job=checked/number", ".verdict"),
            ("#job=study/slow", "#job .replay"),
        ]:
            visit(page, busy.dashboard, fragment)
            page.wait(sign)
            assert page.script(FAINT_TEXTS) == []
            assert page.script(SMALL_TARGETS, least_target) == []
            assert page.script("return document.documentElement.scrollWidth") <= width
            reasons = "return [...document.querySelectorAll('.reason')].map(reason => reason.offsetWidth)"
            assert all(size == 0 or size > 300 for size in page.script(reasons))


def test_the_token_and_a_replay_behind_a_tls_proxy(page, busy, tmp_path):
    token = secrets.token_hex(16) + "+/&="
    job, row = bury(busy, "proxied")
    dashboard = Dashboard(busy, env={"PADDOCK_TOKEN": token})
    with behind_nginx(dashboard, tmp_path) as url:
        with dashboard:
            page.driver.get(url)
            page.script("arguments[0].value = 'x'.repeat(100000)", page.find("#token"))
            page.find("#token").send_keys(ENTER)
            page.wait("#login-problem", "wrong")
            page.driver.refresh()
            page.wait("#login-problem", "wrong")
            assert page.texts("main") == []
            page.find("#token").send_keys(token + ENTER)
            page.find(f"{row} input").send_keys("memory_mb=500" + ENTER)
            assert busy.reply(job)["status"] == "ok"

            page.script("sessionStorage.clear()")
            page.driver.get("about:blank")
            page.driver.get(f"{url}#job=study/chart&token={token}")
            page.wait("#job img")
            assert len(page.image_sizes()) == 1
            assert page.driver.current_url == f"{url}#job=study/chart"
        assert "<" not in page.wait("#warnings", "status 502")


def test_outages_lost_data_and_a_killed_worker(page):
    with RedisServer(start=False) as server, Dashboard(queue := Queue(server)) as dashboard:
        page.driver.get(dashboard.url)
        page.wait("#warnings", "Redis is unavailable")
        server.start()
        page.wait("#warnings", "No worker is alive")
        page.wait("#runs", "No job yet")
        assert "NaN" not in page.wait("main")

        with Worker(queue, "--lease", 600, slots=1) as worker:
            _, row = bury(queue, "first")
            page.wait("#health", "Live")
            page.click(f"{row} a.name")
            form = page.find("#job .replay input")
            # The page hears nothing of what follows until it has sent the replay.
            page.script("Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
            queue.redis.flushall()
            bury(queue, "second")
            form.send_keys(ENTER)
            page.wait("#job .news", "another dead letter has its number")
            assert [letter["replay"] for letter in dead_letters(queue)] == [0]
            page.script("delete document.hidden")
            wait_until(queue, slots=1)

            holder(queue, queue.submit(FOREVER, id="orphan"))
            worker.kill()
        page.wait("#warnings", "1 job may have been lost")
        assert page.texts("#health") == ["Silent worker"] and page.texts("#running .big") == ["0"]
        with page.emulating(1400, 400):
            page.script("scrollTo(0, document.body.scrollHeight)")
            assert page.script("return scrollY") > 0 and page.script(IS_IN_SIGHT, page.find(".warning"))

        queue.redis.save()
        server.kill()
        page.wait("#warnings", "what was last seen")
        page.click('a[title^="second:"]')
        page.wait("#job .remark", "Trying again")
        server.start()
        page.wait("#job .code", CRAMPED["code"])
    page.wait("#warnings", "server does not answer")
