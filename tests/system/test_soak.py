"""Many mixed jobs leave the supervisor's memory and descriptors flat. SOAK_JOBS=50000 runs the long form."""

import collections
import os
import random
import re
from pathlib import Path

import pandas as pd

from harness import Worker, wait_for
from harness.machine import is_busy

JOBS = int(os.environ.get("SOAK_JOBS", 600))
BATCH = 100
FRAME = {"frames": {"data": "days"}}

# Weight, status, code and further fields.
MIX = [
    (40, "ok", "1 + 1", {}),
    (15, "ok", "data['x'].rolling(3).mean()", FRAME),
    (8, "ok", "len(data)", {"frames": {"data": {"ref": "days", "until": "2024-01-20"}}}),
    (4, "ok", "data * 2", FRAME | {"keep": "doubled"}),
    (4, "ok", "data.to_csv('table.csv')", FRAME),
    (2, "ok", "print('x' * 400_000)\nnp.arange(100_000)", {}),
    (0.3, "ok", "data.shift(1)", FRAME | {"check": ["lookahead"]}),
    (8, "error", "data['absent']", FRAME),
    (6, "rejected", "import os", {}),
    (3, "denied", "pd.read_csv(params['path'])", {"params": {"path": __file__}}),
    (2, "limit", "while True: print('flood' * 100)", {"limits": {"output_mb": 0.3}}),
    (2, "limit", "np.ones(10**9)", {}),
    (0.5, "limit", "while True: pass", {"limits": {"wall_s": 0.02}}),
    (2, "crashed", "np.lib.stride_tricks.as_strided(np.zeros(1), (2,), (2**62,))[1]", {}),
    (3, "invalid", "1", {"frames": {"data": "absent"}}),
]


def resident_kb(worker):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1])


def run_mix(queue, chance, count):
    for _ in range(count // BATCH):
        kinds = chance.choices(MIX, [kind[0] for kind in MIX], k=BATCH)
        jobs = [queue.submit(code, ttl_s=30, dead_letter="none", **fields) for _, _, code, fields in kinds]
        statuses = collections.Counter(
            (kind[1], queue.reply(job)["status"]) for kind, job in zip(kinds, jobs, strict=True)
        )
        assert all(wanted == got for wanted, got in statuses), statuses


def settled_descriptors(worker):
    """Counted once the worker, its zygote and just two spares are all asleep, and the count stands still."""
    counts = collections.deque(maxlen=20)

    def steady():
        processes = worker.children()
        resting = len(processes) == 3 and not any(map(is_busy, [worker.pid, *processes]))
        counts.append(worker.descriptors() if resting else None)
        return len(counts) == counts.maxlen and len(set(counts)) == 1 and counts[0]

    return wait_for(steady, "the worker to settle")


def test_memory_and_descriptors_stay_flat(queue):
    queue.put_frame("days", pd.DataFrame({"x": range(60)}, index=pd.date_range("2024-01-01", periods=60)))
    chance = random.Random(1)
    with Worker(queue) as worker:
        run_mix(queue, chance, max(JOBS // 10, 2 * BATCH))
        descriptors, memory = settled_descriptors(worker), resident_kb(worker)
        run_mix(queue, chance, JOBS)
        after = settled_descriptors(worker), resident_kb(worker)
    print(f"{JOBS} jobs: descriptors {descriptors} → {after[0]}, memory {memory} → {after[1]} kB")
    assert after[0] == descriptors
    assert after[1] < memory + 2048
