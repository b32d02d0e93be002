"""A small piece of research on generated prices, with every kind of job that a run's record must keep."""

import numpy as np
import pandas as pd

PRICES = pd.DataFrame(
    {"close": 100 + np.arange(40.0) ** 1.5 / 7, "note": ["=1+1", "up"] * 20},
    index=pd.date_range("2024-01-01", periods=40, name="date"),
)
WEIGHTS = bytes(range(256)) * 200  # large enough for the frame store
IDS = ["base", "left", "broken", "right", "deeper", "maker", "user", "files", "dice", "forbidden"]


def run_study(client, run, charts=False):
    """Gives the replies by id."""
    client.put_frame("spy", PRICES)
    january = {"prices": {"ref": "spy", "until": "2024-01-20", "columns": ["close"]}}
    chart = "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\n" * charts
    steps = {
        "base": (
            "seen = [len(prices)]\nprint('loaded')\nresult = seen[0]",
            {"frames": january, "checkpoint": True},
        ),
        "left": ("seen.append('left')\nseen", {"after": "base", "checkpoint": True}),
        "broken": ("seen.clear()\n1 / 0", {"after": "base"}),
        "right": (
            f"{chart}seen + [params['side'], params['cap'], params['w'].iloc[0].item()]",
            {"after": "base", "params": {"side": "right", "cap": np.inf, "w": PRICES.close.head(2)}},
        ),
        "deeper": ("```python\nif seen:\n    result = len(seen)\nprint('deep')\n```", {"after": "left"}),
        "maker": ("prices[['close']] * 2", {"frames": {"prices": "spy"}, "keep": "doubled"}),
        "user": ("{'top': float(d.close.max()), 'tail': d.close.tail(2)}", {"frames": {"d": "doubled"}}),
        "files": (
            "import helpers\n[helpers.rows('p.csv'), len(np.fromfile('w.bin', 'u1')), 'seen' in dir()]",
            {
                "frames": january,
                "files": {
                    "helpers.py": "def rows(path):\n    return len(pd.read_csv(path))",
                    "p.csv": {"frame": "prices"},
                    "w.bin": WEIGHTS,
                },
            },
        ),
        "dice": ("import random\n[random.random(), np.random.rand(), np.random.default_rng().random()]", {}),
        "forbidden": ("import socket\nraise SystemExit('this must never run')", {}),
    }
    replies = {
        id: client.run(code, run=run, id=id, iteration=iteration, **fields)
        for iteration, (id, (code, fields)) in enumerate(steps.items())
    }
    failed = {id: reply.status for id, reply in replies.items() if not reply.ok}
    assert failed == {"broken": "error", "forbidden": "rejected"}, [replies[id].error for id in failed]
    return replies
