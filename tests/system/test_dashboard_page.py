"""The dashboard's page in Chromium."""

import http.server
import secrets
import threading

import pytest

from harness import Queue, RedisServer, Worker, wait_for
from harness.browser import chromium
from harness.operations import FOREVER, cancel, dead_letters
from harness.web import Dashboard

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b id=injected>"
CHART = "import matplotlib.pyplot as plt\nplt.figure(figsize=(4, 3)).gca().plot([1, 2])\n'drawn'"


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
    with Worker(queue) as queue.worker, Dashboard(queue) as queue.dashboard:
        for iteration, name, code, limits in [
            (0, "rejected", "x = 1\nimport os\ny = 2\neval('x')", None),
            (0, "rejected-too", "import sys", None),
            (0, "denied", f"pd.read_csv({str(outside)!r})", None),
            (1, "caught", f"try:\n    pd.read_csv({str(outside)!r})\nexcept Exception:\n    pass", None),
            (1, "slow", FOREVER, {"wall_s": 0.2}),
            (1, "mistaken", "frame = pd.DataFrame({'Close': [1]})\nframe['close']", None),
            (2, "chart", CHART, None),
            (2, "plain", "6 * 7", None),
        ]:
            queue.run(code, run="study", iteration=iteration, id=name, limits=limits)
        yield queue


@pytest.fixture
def page(browser):
    yield browser
    browser.driver.get("about:blank")
    assert browser.complaints() == []


def visit(page, dashboard, fragment=""):
    page.driver.get(dashboard.url + fragment)
    page.wait("#health", "Live")


def test_the_overview(page, busy):
    visit(page, busy.dashboard)
    page.choose_period(3600)
    assert str(busy.worker.pid) in page.wait("#workers tbody tr", "0 of 2")
    assert [text.split()[0] for text in page.texts(".run[data-key=study] .iteration")] == ["#2", "#1", "#0"]
    assert "1 of 3 ok" in page.wait(".iteration", "#1")
    page.wait("#layers-basis", "of 8 jobs")
    shares = {text.split()[0]: text.split()[2] for text in page.texts(".layer")}
    assert shares == {"scan": "2", "runtime": "0", "resource": "1", "kernel": "1", "lookahead": "0"}
    page.wait(".layer", "25.0%")
    assert page.texts("#throughput .legend li") == ["ok", "error", "rejected", "denied", "limit"]
    assert page.driver.execute_script("return document.querySelector('#latency path').getBBox().y") > 0
    loaded = page.driver.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert loaded and all(url.startswith(busy.dashboard.url) for url in loaded)

    page.find("#filter").send_keys("study rejected")
    assert page.texts(".square") == ["R", "R"]


def test_events_errors_and_hints_stand_on_their_lines(page, busy):
    visit(page, busy.dashboard)
    page.open_job("rejected")
    assert ["scan" in line for line in page.texts(".code li")] == [False, True, False, True]
    assert page.texts(".code li[data-tone=scan] code") == ["import os", "eval('x')"]
    page.open_job("caught")
    assert "prices.csv" in page.wait(".code li:nth-child(2) .note", "kernel")
    page.open_job("mistaken")
    assert "KeyError" in page.wait(".code li:nth-child(2)", "frame['close']")
    page.wait(".code li:nth-child(2) .hint", "Close")
    page.open_job("chart")
    ((width, height),) = page.image_sizes()
    assert width > height > 100


def test_it_is_live_and_keeps_the_focus(page, busy):
    visit(page, busy.dashboard)
    page.open_job("plain")
    for _ in range(3):
        busy.submit(FOREVER, run="backlog")
    page.wait(".run h3", "2 running · 1 waiting")
    page.wait("#workers", "2 of 2")
    cancel(busy, "backlog")
    wait_for(lambda: page.texts(".run[data-key=backlog] .square") == ["×"] * 3, "the cancelled jobs")
    assert page.driver.switch_to.active_element.get_attribute("title").startswith("plain:")


def test_job_text_stays_text(page, busy):
    code = f"text = {MARKUP!r} # \u202e\nprint(text)\npd.Series([1]).to_csv('<b id=injected>')\n"
    code += "raise ValueError(text)"
    busy.run(code, run="markup", id="markup", dead_letter="all")
    visit(page, busy.dashboard)
    page.open_job("markup")
    for place in "#job .note", "#job pre", "#dead td":
        page.wait(place, MARKUP)
    page.wait(".code code", "<b id=injected>' # \\u202e")
    page.wait(".files", "<b id=injected>")
    assert page.texts("#injected, img") == [] and page.driver.title != "ran"


def test_the_replay_buttons(page, busy):
    job = busy.submit("len(bytes(100 << 20))", id="cramped", limits={"memory_mb": 50})
    assert busy.reply(job)["status"] == "limit"
    visit(page, busy.dashboard)
    page.wait("#dead tbody tr:first-child", "cramped")
    page.find("#dead tbody tr:first-child [data-action=replay]").click()
    page.wait("#toast", "cramped of test is queued again")
    assert busy.reply(job)["replay"] == 1

    page.find(f"#dead [data-action=letter][data-entry='{dead_letters(busy)[0]['entry']}']").click()
    page.find("#limit").send_keys("memory_mb=50000")
    page.find("#job .replay button").click()
    page.wait("#toast", "at most 2048")
    page.find("#limit").send_keys("\b\b")
    page.find("#job .replay button").click()
    assert busy.reply(job)["status"] == "ok"
    wait_for(lambda: "cramped" not in page.wait("#dead"), "the letter to leave the list")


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


def test_the_token_is_asked_for_or_taken_from_a_link(page, busy):
    token = secrets.token_hex(16) + "+/&="
    with Dashboard(busy, env={"PADDOCK_TOKEN": token}) as dashboard:
        page.driver.get(dashboard.url)
        page.find("#token").send_keys("wrong\n")
        page.wait("#login-problem", "wrong")
        assert page.texts("main") == []
        page.find("#token").send_keys(token + "\n")
        page.open_job("chart")
        assert len(page.image_sizes()) == 1

        page.driver.execute_script("sessionStorage.clear()")
        page.driver.get("about:blank")
        visit(page, dashboard, f"#token={token}")
        assert page.driver.current_url == dashboard.url


def test_an_empty_queue_and_an_outage(page):
    with RedisServer(start=False) as server, Dashboard(queue := Queue(server)) as dashboard:
        page.driver.get(dashboard.url)
        page.wait("#banner", "Redis is unavailable")
        server.start()
        page.wait("#workers", "No worker is alive")
        page.wait("#runs", "No job yet")
        assert page.texts("#banner") == [] and "NaN" not in page.wait("main")
        queue.submit("1")
        page.wait("#waiting", "no worker is alive")
        server.kill()
        page.wait("#banner", "what was last seen")
    page.wait("#banner", "server does not answer")
