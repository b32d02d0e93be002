import contextlib
import ctypes
import mmap
import random
import struct
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import pytest
from codec import layout_samples
from codec.layout_samples import DAYS, SAMPLES, ZONED, assert_same

from harness import ROOT
from paddock.codec import layout, objects, preview, strings, times, values
from paddock.codec.layout import LayoutError

PANDAS_3 = times.PANDAS >= (3, 0)
# Both toolchains, and the environments that scripts/test-hosts has made.
PYTHONS = [Path("/usr/bin/python3"), *sorted(Path("/var/cache/paddock").glob("*/bin/python"))]
OTHER_PYTHONS = [path for path in PYTHONS if path.exists() and not path.samefile(sys.executable)]


def encoded(obj):
    return b"".join(layout.encode(obj))


def split(data):
    end = 12 + struct.unpack_from("<I", data, 8)[0]
    return msgpack.unpackb(data[12:end]), data[-(-end // 64) * 64 :]


def assemble(header, body):
    packed = msgpack.packb(header)
    head = b"PDKF" + struct.pack("<II", 1, len(packed)) + packed
    return head + bytes(-len(head) % 64) + body


def assert_same_contents(got, expected):
    """Across versions of pandas, the default time unit and string dtype differ."""
    assert got.shape == expected.shape
    assert values.to_jsonable(got) == values.to_jsonable(expected)
    if not isinstance(got, np.ndarray):
        for detail in ("freq", "tz"):
            assert str(getattr(got.index, detail, None)) == str(getattr(expected.index, detail, None))


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("name", SAMPLES)
def test_round_trips_are_whole(name, trusted):
    assert_same(layout.decode(bytearray(encoded(SAMPLES[name])), trusted=trusted), SAMPLES[name])


@pytest.mark.skipif(not times.HAS_UNITS, reason="pandas 1 has only nanoseconds")
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_time_units_are_kept(unit):
    frame = pd.DataFrame(
        {"naive": DAYS.as_unit(unit), "span": (DAYS - DAYS[0]).as_unit(unit)}, ZONED.as_unit(unit)
    )
    assert_same(layout.decode(encoded(frame)), frame)


@pytest.mark.skipif(not times.HAS_UNITS, reason="needs pandas 2 with pyarrow")
def test_arrow_columns_are_kept():
    pa = pytest.importorskip("pyarrow")
    columns = {
        pa.int32(): [1, None],
        pa.float64(): [None, 0.5],
        pa.bool_(): [True, None],
        pa.string(): ["a", None],
        pa.large_string(): ["a", None],
        pa.date32(): [DAYS[0].date(), None],
        pa.timestamp("ms", "Asia/Tokyo"): [ZONED[0], None],
    }
    frame = pd.DataFrame({str(kind): pd.array(items, pd.ArrowDtype(kind)) for kind, items in columns.items()})
    assert_same(layout.decode(encoded(frame)), frame)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("samples/*.pdkf")), ids=lambda path: path.name
)
def test_stored_version_1_still_opens(path):
    assert_same_contents(layout.decode(path.read_bytes()), SAMPLES[path.name.split(".")[0]])


@pytest.mark.parametrize("python", OTHER_PYTHONS, ids=[path.parents[1].name for path in OTHER_PYTHONS])
def test_frames_written_by_another_version_of_pandas_open(tmp_path, python):
    if subprocess.run([python, "-c", "import msgpack, pandas"], timeout=60).returncode:
        pytest.skip(f"{python} has no pandas")
    command = [python, layout_samples.__file__, tmp_path]
    subprocess.run(command, env={"PYTHONPATH": str(ROOT / "client")}, check=True, timeout=60)
    for name, sample in SAMPLES.items():
        assert_same_contents(layout.decode((tmp_path / name).read_bytes()), sample)
    for path in tmp_path.glob("newer_*"):
        series = layout.decode(path.read_bytes())
        assert series.index.strftime("%F").tolist() == series.tolist()


@pytest.mark.parametrize("freq", [["FortnightEnd", 1, False, {}], ["BusinessDay", 1, False, {"new": 1}]])
def test_a_frequency_that_this_pandas_lacks_is_dropped(freq):
    header, body = split(encoded(pd.Series(1.0, DAYS)))
    header["index"]["freq"] = objects.dumps(freq)
    index = layout.decode(assemble(header, body)).index
    assert index.freq is None and index.equals(DAYS)


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
def test_string_columns_open_in_the_storage_that_pandas_is_set_to(storage, request):
    if storage == "pyarrow":
        pytest.importorskip("pyarrow")
    strings._dtype.cache_clear()
    request.addfinalizer(strings._dtype.cache_clear)
    with pd.option_context("mode.string_storage", storage):
        text = pd.array(["a", None, "é", ""], dtype="string")
        frame = pd.DataFrame({"text": text}, pd.Index(text))[1:]
        assert_same(layout.decode(encoded(frame)), frame)


def test_equal_frames_give_equal_bytes_however_they_were_built():
    data = np.arange(12.0).reshape(4, 3)
    at_once = pd.DataFrame(data, columns=["a", "b", "c"])
    piecemeal = pd.DataFrame({"c": data[:, 2]})
    piecemeal.insert(0, "b", data[:, 1])
    piecemeal.insert(0, "a", data[:, 0])
    assert encoded(at_once) == encoded(piecemeal) == encoded(at_once[["c", "a", "b"]][["a", "b", "c"]])
    hidden = [pd.Series(pd.arrays.IntegerArray(np.array([1, n]), np.array([False, True]))) for n in (2, 3)]
    assert encoded(hidden[0]) == encoded(hidden[1])


def test_the_summary_needs_only_the_header():
    frame = pd.DataFrame(np.zeros((4, 300)), ZONED[::-1].rename("t"))
    data = encoded(frame)
    described = layout.summary(data[: len(data) - len(split(data)[1])])
    assert described.pop("columns") == [[str(n), "float64"] for n in range(200)]
    assert described == {
        "kind": "DataFrame",
        "rows": 4,
        "column_count": 300,
        "index": f"t: {ZONED.dtype}",
        "first": "2024-03-09T09:30:00-05:00",
        "last": "2024-03-12T09:30:00-04:00",
        "zone": "America/New_York",
    }


@pytest.fixture(scope="module")
def large():
    rows = 1_000_000
    times = pd.date_range("2020-01-01", periods=rows // 2, freq="min", tz="UTC")
    frame = pd.DataFrame({"a": 1.0, "n": 2, "b": 3.0}, pd.MultiIndex.from_product([times, ["A", "B"]]))
    frame["when"] = times.repeat(2)
    frame["nullable"] = pd.array(np.arange(rows), "Int64")
    frame["category"] = pd.Categorical.from_codes(np.arange(rows) % 2, ["x", "y"])
    if PANDAS_3:  # pandas 1 keeps text as objects, which must be built
        frame["text"] = "text"
    return encoded(frame)


def pages_touched_by_opening(data, trusted):
    """Takes away the inner pages of each buffer, and counts those that reading brings back."""
    header, body = split(data)
    memory = mmap.mmap(-1, len(data), mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory.write(data)
    taken = []
    for offset, length in header["buffers"]:
        first = (len(data) - len(body) + offset) // mmap.PAGESIZE + 2
        if (count := length // mmap.PAGESIZE - 3) > 0:
            memory.madvise(mmap.MADV_DONTNEED, first * mmap.PAGESIZE, count * mmap.PAGESIZE)
            taken += range(first, first + count)
    with contextlib.nullcontext() if trusted else contextlib.suppress(LayoutError):
        layout.decode(memory, trusted=trusted)
    present = ctypes.create_string_buffer(len(data) // mmap.PAGESIZE + 1)
    start = ctypes.byref(ctypes.c_char.from_buffer(memory))
    assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(data)), present) == 0
    return int((np.frombuffer(present, "u1")[taken] & 1).sum())


def test_a_trusted_open_reads_no_data(large):
    assert pages_touched_by_opening(large, True) == 0
    assert pages_touched_by_opening(large, False) > 100


def test_writes_go_to_the_mapping_in_place(large):
    memory = bytearray(large)
    frame = layout.decode(memory, trusted=True)
    frame.iloc[0, 0] = frame.iloc[0, 1] = frame.iloc[0, 4] = 7
    assert layout.decode(memory).iloc[0, [0, 1, 4]].tolist() == [7, 7, 7]


def test_a_frame_from_read_only_bytes_can_be_written_to():
    frame = layout.decode(encoded(pd.DataFrame({"a": [1.0]})))
    frame.iloc[0, 0] = 2
    assert frame.iloc[0, 0] == 2


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("array_3d", lambda header: header["values"].update(dtype="|O"), "dtype"),
        ("array_3d", lambda header: header["values"].update(dtype="<i8,O"), "dtype"),
        ("array_3d", lambda header: header["values"].update(shape=[2**40]), "reshape"),
        ("array_3d", lambda header: header.update(buffers=[[0, 2**40]]), "cut short"),
        ("array_3d", lambda header: header.update(buffers=[[8, 8]]), "misplaced"),
        ("index_zoned", lambda header: header["index"].update(zone="dateutil/UTC"), "zone"),
        ("index_zoned", lambda header: header["blocks"].append(header["blocks"][0]), "used twice"),
        (
            "index_zoned",
            lambda header: header["blocks"][0].update(places=bytes([5] + [0] * 7)),
            "do not match",
        ),
        ("series_float", lambda header: header["index"].update(range=[0, 9, 1]), "length"),
        (
            "series_category",
            lambda header: header["values"].update(categories=header["index"] | {"range": [1]}),
            "code",
        ),
    ],
)
def test_a_forged_header_is_refused(name, change, words):
    header, body = split(encoded(SAMPLES[name]))
    change(header)
    with pytest.raises(LayoutError, match=words):
        layout.decode(assemble(header, body))


def test_forged_strings_are_refused():
    data = encoded(pd.Series(["abc", "de"], dtype="string"))
    for old, new in ((b"abc", b"a\xffc"), (struct.pack("<3q", 0, 3, 5), struct.pack("<3q", 0, 2**40, 5))):
        assert old in data
        with pytest.raises(LayoutError):
            layout.decode(data.replace(old, new))


@pytest.mark.parametrize(
    "data", [b"", b"PDKF", b"\x80\x04K\x01." * 9, b"PDKF\1\0\0\0\xff\xff\xff\x03", assemble([], b"")]
)
def test_other_bytes_are_refused(data):
    for read in (layout.decode, layout.summary):
        with pytest.raises(LayoutError):
            read(data)


def test_a_later_version_is_named():
    with pytest.raises(LayoutError, match="version 2"):
        layout.decode(b"PDKF\2" + encoded(np.eye(2))[5:])


@pytest.mark.filterwarnings("ignore")
def test_damaged_bytes_give_a_layout_error_or_a_usable_table():
    rng = random.Random(0)
    originals = [encoded(sample) for name, sample in SAMPLES.items() if not name.startswith("every")]
    refused = 0
    for _ in range(2000):
        data = bytearray(rng.choice(originals))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        try:
            preview.preview(layout.decode(data))
        except LayoutError:
            refused += 1
    assert 200 < refused < 1800
