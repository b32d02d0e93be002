"""The supervisor's side of the protocol in paddock_cell/calls.py, with `exec` in the place of cells."""

import io
import mmap
import warnings

import numpy as np
import pandas as pd

from paddock.codec import layout, values
from paddock_cell import calls


def as_sent(value):
    return values.unpack(b"".join(values.pack(value)))


def call(name, args, inputs):
    out = io.BytesIO()
    answer = calls.CALLS[name](as_sent(args), [memoryview(data) for data in inputs], out)
    return as_sent(answer), out.getvalue()


def run(code, stored, request, names):
    """Run a job as its cell does, and give its pick."""
    np.random.seed(1)
    namespace = {"pd": pd, "np": np, **names, **{name: layout.decode(data) for name, data in stored.items()}}
    with warnings.catch_warnings(action="ignore"):
        exec(code, namespace)
    return b"".join(calls.pick(as_sent(request), namespace.get("result"), namespace, 1 << 30))


def store(frames):
    return {name: b"".join(layout.encode(frame)) for name, frame in frames.items()}


def varied(args, stored, answer, out):
    """Give each variant of a round with its frames."""
    variants = answer["variants"]
    assert 0 < len(variants) <= calls.MOST_VARIANTS
    while variants:
        assert answer["written"]
        for variant, places in zip(variants, answer["written"], strict=False):
            assert all(place[0] % mmap.PAGESIZE == 0 for place in places if place)
            frames = {
                name: out[place[0] : place[0] + place[1]] if place else data
                for (name, data), place in zip(stored.items(), places, strict=True)
            }
            yield variant, frames
        if variants := variants[len(answer["written"]) :]:
            answer, out = call("check_vary", args | {"variants": variants}, stored.values())


def arguments(name, frames, lags=None, seed=0):
    about = [{"name": variable, "lag_s": (lags or {}).get(variable)} for variable in frames]
    return {"check": name, "seed": seed, "frames": about}


def check(name, code, frames, lags=None, *, score=None, seed=0, most_bytes=None, **names):
    """Give the check's verdict on the code. `names` are further variables for it.

    One cell answers all the calls, as on a worker. With `most_bytes`, each call is as if in a new cell.
    """
    calls._kept_check = None
    stored, code = store(frames), compile(code, "<job>", "exec")
    args = arguments(name, frames, lags, seed)
    args |= {"kept": True} if most_bytes is None else {"most_bytes": most_bytes}
    real = run(code, stored, {"checks": [name], "score": score}, names)
    last_round, picks = {}, []
    while True:
        answer, out = call(
            "check_step", args | last_round | {"most_written": 2}, [real, *stored.values(), *picks]
        )
        if "verdict" in answer:
            return answer["verdict"]
        last_round, picks = {"state": answer["state"], "failures": []}, []
        for variant, variant_frames in varied(args, stored, answer, out):
            try:
                picks.append(run(code, variant_frames, variant["pick"], names))
                last_round["failures"].append(None)
            except Exception as error:
                last_round["failures"].append(f"{type(error).__name__}: {error}")
