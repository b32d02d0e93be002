"""Each tuning measure takes effect, or switches itself off and says so. `--no-tuning` is the control."""

import contextlib
import ctypes
import json
import os
import re
import sys
from pathlib import Path

import pytest

from harness import ROOT, Queue, Worker, wait_for
from harness.machine import is_busy, leads_session, page_faults

MEASURES = {"warm_up", "bytecode", "immortal", "heap_gaps", "huge_pages", "nursery"}
TOO_OLD = {"immortal"} if sys.version_info < (3, 12) else set()
PR_SET_THP_DISABLE = 41

# Preloaded by the zygote, to note how things were before the tuning and to set traps for it.
WITNESS = """
import contextlib, ctypes, mmap, os, secrets, threading
import pandas as pd

code_addresses = [id(pd.Series.rolling.__code__), id(pd.Series.to_latex.__code__)]

_constant = tuple(range(5))  # Only C code holds it from here on, as with one of Cython's.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_constant))
constant_address = id(_constant)
del _constant

def _noting_ewm(self, ewm=pd.Series.ewm, **options):
    global last_warmed
    last_warmed = os.getpid()
    return ewm(self, **options)

pd.Series.ewm = _noting_ewm

_blocks = [bytes(400) for _ in range(20_000)]
gaps = {id(block) for block in _blocks[::2]}
del _blocks[::2]

def _advised(advice):
    # The page lies in the middle of 6 MB of ordinary memory, which is worth moving.
    memory = mmap.mmap(-1, 6 << 20, flags=mmap.MAP_PRIVATE)
    memory.write(b"x" * len(memory))
    with contextlib.suppress(OSError):  # guard regions came with Linux 6.13
        memory.madvise(advice, 3 << 20, mmap.PAGESIZE)
    return memory

wiped, guarded = _advised(18), _advised(102)  # MADV_WIPEONFORK and MADV_GUARD_INSTALL
secrets.token_bytes(8)  # newer C libraries now keep random state in a page that is wiped on fork
_thread = threading.Thread(target=int)  # and leave a guard region under this thread's stack
_thread.start()
_thread.join()
"""

BREAKS_WARM_UP = "import pandas\ndel pandas.core.generic.NDFrame.ewm"

# With a mapping in its way the heap cannot grow, and malloc goes on elsewhere.
BLOCKS_THE_HEAP = """
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.sbrk.restype = libc.mmap.restype = ctypes.c_void_p
flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x100000  # MAP_FIXED_NOREPLACE
end = -(-libc.sbrk(ctypes.c_long(0)) // mmap.PAGESIZE) * mmap.PAGESIZE
assert libc.mmap(ctypes.c_void_p(end), ctypes.c_size_t(1), 0, flags, -1, ctypes.c_long(0)) == end
"""


def host_gives_huge_pages():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    return setting.exists() and "[never]" not in setting.read_text()


@contextlib.contextmanager
def serve(server, folder, preloaded, *flags, **popen):
    """A queue whose zygote has preloaded a module `witness` and finished tuning. Its jobs are not scanned."""
    (folder / "lib").mkdir()
    (folder / "lib/witness.py").write_text(preloaded)
    changes = {"scan": False, "whitelist": False, "python_path": ["lib"], "preload_on_demand": []}
    changes["preload"] = ["numpy", "pandas", "witness"]
    for built_in in (ROOT / "worker/policies").glob("*.json"):  # all alike, so that there is one zygote
        policy = {"v": 1, "name": built_in.stem, "extends": built_in.stem} | changes
        (folder / built_in.name).write_text(json.dumps(policy))
    queue = Queue(server)
    flags = ["--policies", folder, "--log-level", "debug", *flags]
    with Worker(queue, *flags, slots=1, **popen) as queue.worker:
        queue.worker.wait_for_log("tuning.done")
        queue.off = dict(re.findall(r"tuning\.off\W+(\w+) is off: (.*)", queue.worker.log()))
        yield queue


@pytest.fixture(scope="module")
def tuned(server, tmp_path_factory):
    with serve(server, tmp_path_factory.mktemp("tuned"), WITNESS) as queue:
        yield queue


@pytest.fixture(scope="module")
def plain(server, tmp_path_factory):
    with serve(server, tmp_path_factory.mktemp("plain"), WITNESS, "--no-tuning") as queue:
        yield queue


def test_only_what_the_host_lacks_is_off(tuned, plain):
    assert set(tuned.off) == TOO_OLD | (set() if host_gives_huge_pages() else {"huge_pages", "nursery"})
    assert plain.off == dict.fromkeys(MEASURES, "--no-tuning was given")


def test_warm_up_makes_the_lazy_imports(tuned, plain):
    code = "import sys\n'pandas.io.formats.string' in sys.modules"
    assert (tuned.value(code), plain.value(code)) == (True, False)


def test_later_spares_get_their_pages_without_the_work(tuned):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 14):
        pytest.skip("this kernel cannot be asked to fault pages in")
    code = "import os, witness\nwitness.last_warmed == os.getpid()"

    def spare_did_no_work():
        (spare,) = tuned.worker.wait_for_cells(1)
        return page_faults(spare) > 300 and not is_busy(spare) and not tuned.value(code)

    wait_for(spare_did_no_work, "a spare that has a job's pages, and has run no pandas code")


def test_bytecode_is_copied_for_the_functions_that_ran(tuned, plain):
    code = """
import witness
now = [id(pd.Series.rolling.__code__), id(pd.Series.to_latex.__code__)]
[new != old for new, old in zip(now, witness.code_addresses)]
"""
    assert (tuned.value(code), plain.value(code)) == ([True, False], [False, False])


@pytest.mark.skipif(bool(TOO_OLD), reason="Python 3.11 has no immortal objects")
def test_references_to_the_zygotes_objects_are_not_counted(tuned, plain):
    code = """
import ctypes, sys, witness
constant = ctypes.cast(witness.constant_address, ctypes.py_object).value
objects = [pd.DataFrame, np.ndarray.__mro__, np.ndarray.sum, constant]
before = [sys.getrefcount(each) for each in objects]
references = objects * 10
[after - count for after, count in zip([sys.getrefcount(each) for each in objects], before)]
"""
    assert (tuned.value(code), plain.value(code)) == ([0] * 4, [10] * 4)


def test_new_objects_do_not_land_in_old_gaps(tuned, plain):
    code = (
        "import witness\nnew = [bytes(400) for _ in range(10_000)]\nsum(id(b) in witness.gaps for b in new)"
    )
    assert tuned.value(code) == 0
    assert plain.value(code) > 5000


def test_the_first_job_after_the_tuning_gets_no_spare_from_before_it(server, tmp_path):
    with serve(server, tmp_path, WITNESS) as queue:
        assert queue.value("import witness\nid(pd.Series.rolling.__code__) != witness.code_addresses[0]")


def zygote_mappings(queue):
    """The text of each mapping in the zygote's smaps."""
    if os.geteuid() != 0 or not host_gives_huge_pages():
        pytest.skip("it takes huge pages, and root to read a zygote's mappings")
    (zygote,) = filter(leads_session, queue.worker.children())
    return re.findall(r"(?s).*?VmFlags:.*?\n", Path(f"/proc/{zygote}/smaps").read_text())


def test_memory_moves_onto_huge_pages(tuned, plain):
    mappings = zygote_mappings(tuned)
    huge_kb = sum(map(int, re.findall(r"AnonHugePages: +(\d+)", "".join(mappings))))
    assert huge_kb > 40_000 and len(mappings) < len(zygote_mappings(plain)) / 2


def test_the_heap_ends_in_an_untouched_nursery(tuned, plain):
    def has_nursery(queue):
        top = [mapping for mapping in zygote_mappings(queue) if "[heap]" in mapping][-1]
        return " hg" in top and bool(re.search(r"\nRss: +0 kB", top))

    assert (has_nursery(tuned), has_nursery(plain)) == (True, False)


def test_a_page_that_is_wiped_on_fork_stays_so(tuned):
    assert tuned.value("import witness\n[witness.wiped[0], witness.wiped[3 << 20]]") == [ord("x"), 0]


def test_no_two_jobs_draw_the_same_entropy(tuned):
    code = "import secrets, uuid\n[secrets.token_hex(16), uuid.uuid4().hex]"
    assert len({draw for _ in range(5) for draw in tuned.value(code, seed=1)}) == 10


def test_a_cell_knows_its_own_thread(tuned):
    code = """
import os, signal, threading
caught = []
signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)  # the C library aims this by the id that it keeps
[caught, threading.get_native_id() == os.getpid()]
"""
    assert tuned.value(code) == [[1], True]


def refuse_huge_pages():
    assert ctypes.CDLL(None).prctl(*map(ctypes.c_long, (PR_SET_THP_DISABLE, 1, 0, 0, 0))) == 0


def test_measures_that_cannot_work_say_why_and_jobs_go_on(server, tmp_path):
    preloaded = BREAKS_WARM_UP + BLOCKS_THE_HEAP
    with serve(server, tmp_path, preloaded, preexec_fn=refuse_huge_pages) as queue:
        assert set(queue.off) == TOO_OLD | {"warm_up", "heap_gaps", "huge_pages", "nursery"}
        assert "AttributeError" in queue.off["warm_up"]
        assert "contiguous" in queue.off["heap_gaps"]
        assert "no huge pages" in queue.off["huge_pages"]
        assert queue.value("pd.Series(range(100_000)).rolling(2).mean().iloc[-1]") == 99_998.5
