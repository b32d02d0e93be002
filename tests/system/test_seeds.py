"""Every random number in a job follows from its seed."""

import random

import numpy as np
import pytest

from harness import Worker

DRAWS = [
    "random.random()",
    "random.Random().random()",
    "random.seed() or random.random()",
    "np.random.rand()",
    "np.random.seed() or np.random.rand()",
    "np.random.default_rng().random()",
    "np.random.RandomState().rand()",
    "np.random.Generator(np.random.Philox()).random()",
    "pd.Series(range(1000)).sample(8).tolist()",
]


@pytest.mark.parametrize("draw", DRAWS)
def test_seed_decides_the_draw(served, draw):
    first, again, other = (served.value(f"import random\n{draw}", seed=seed) for seed in (0, 0, 2**32 - 1))
    assert first == again != other


def test_unseeded_jobs_differ_and_can_be_repeated(served):
    code = f"import random\n[{', '.join(DRAWS)}]"
    first, second = served.run(code), served.run(code)
    assert all(a != b for a, b in zip(first["value"], second["value"], strict=True))
    assert served.value(code, seed=first["provenance"]["seed"]) == first["value"]


def test_unseeded_generators_in_one_job_are_independent(served):
    code = "import random\n[[np.random.default_rng().random(), random.Random().random()] for _ in range(20)]"
    assert len({number for pair in served.value(code) for number in pair}) == 40


def test_seeds_mean_what_they_do_in_plain_python(served):
    code = (
        "[random.random(), np.random.rand(), random.Random('a').random(), np.random.default_rng(0).random()]"
    )
    assert served.value(f"import random\n{code}", seed=7) == [
        random.Random(7).random(),
        np.random.RandomState(7).rand(),
        random.Random("a").random(),
        np.random.default_rng(0).random(),
    ]


def test_order_of_a_set_is_fixed(served, queue):
    code = "list({str(n) for n in range(30)})"
    with Worker(queue, slots=1):
        assert queue.value(code) == served.value(code)
