"""Runs examples in plain Python and as jobs, and sorts them by what came of it."""

import collections
import difflib
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from differential.system_use import system_use

HERE = Path(__file__).parent
SEED = 7
LANES = 2
ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONHASHSEED": "0",
    "MPLBACKEND": "Agg",
    # One thread to fork from, and no processes for `n_jobs`.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "JOBLIB_MULTIPROCESSING": "0",
}


def _script(name, home):
    return {"args": [sys.executable, "-P", "-u", HERE / name], "env": ENVIRONMENT | {"HOME": str(home)}}


def read_examples(home):
    return json.loads(subprocess.check_output(**_script("corpus.py", home), cwd=home, timeout=600))


class PlainPython:
    def __init__(self, home, **environment):
        script = _script("plain.py", home)
        script["env"] |= environment
        self.process = subprocess.Popen(**script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, code):
        print(json.dumps([code, SEED]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.communicate()


def transcript(outcome):
    """What must be the same on both sides. An event is a difference, and an object's address is not."""
    parts = [outcome["status"], outcome["stdout"], outcome["stderr"]]
    parts += [str(detail) for detail in (outcome.get("error"), outcome.get("events")) if detail]
    return re.sub(r"0x[0-9a-fA-F]{6,}", "0x", "\n--\n".join(parts))


def difference(expected, got):
    lines = difflib.unified_diff(expected.splitlines(), got.splitlines(), "plain", "job", n=0, lineterm="")
    return "\n".join(line[:400] for line in list(lines)[2:14])


class Comparison:
    """`groups` maps each verdict to its examples, and each of those to a detail."""

    def __init__(self, queue, home):
        self.queue, self.home = queue, home
        self.groups = collections.defaultdict(dict)
        self._suspects = []

    def run(self, examples):
        remaining = iter(examples.items())
        with ThreadPoolExecutor(LANES) as pool:
            list(pool.map(self._work_through, [remaining] * LANES))
        if self._suspects:
            self._judge_suspects()

    def _work_through(self, examples):
        with PlainPython(self.home) as plain:
            for name, code in examples:
                self._compare(plain, name, code)

    def _compare(self, plain, name, code):
        if reason := system_use(code):
            self.groups["reach for the system"][name] = reason
            return
        outcome = plain.run(code)
        if outcome["status"] != "ok":
            verdict = "are slow" if outcome["status"] == "slow" else "fail in plain Python"
            self.groups[verdict][name] = outcome["stderr"][-200:]
            return
        job = self.queue.submit(code, seed=SEED, limits={"cpu_s": 30}, dead_letter="none", ttl_s=60)
        expected, got = transcript(outcome), transcript(self.queue.reply(job, timeout=400))
        if got == expected:
            self.groups["match"][name] = ""
        else:
            self._suspects.append((name, code, expected, got))

    def _judge_suspects(self):
        """Later, at other addresses, and with other bytes in memory that was never written."""
        with PlainPython(self.home, MALLOC_PERTURB_="85") as plain:
            for name, code, expected, got in self._suspects:
                steady = all(transcript(plain.run(code)) == expected for _ in range(2))
                self.groups["differ" if steady else "differ from themselves"][name] = difference(
                    expected, got
                )

    def match_rate(self):
        return len(self.groups["match"]) / (len(self.groups["match"]) + len(self.groups["differ"]))

    def report(self):
        counts = ", ".join(f"{len(group)} {verdict}" for verdict, group in sorted(self.groups.items()))
        details = "".join(f"\n\n{name}\n{detail}" for name, detail in sorted(self.groups["differ"].items()))
        return f"{self.match_rate():.2%} match. Of the examples, {counts}.{details}"
