"""Archives and columnar files."""

import datetime
import decimal
import gzip
import io
import sys
import zipfile

import pandas as pd
import pytest

from paddock import ingest
from paddock.ingest import report, source

CSV = b"Date,Close\n2024-01-31,2.5\n2024-01-30,1.5\n"


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.mark.parametrize(
    "data",
    [gzip.compress(CSV), zipped({"a.csv": CSV, "README.txt": "hi", "__MACOSX/._a.csv": "x"})],
    ids=["gzip", "zip"],
)
def test_packed_files(load, refusal, data):
    assert load(data)[0]["Close"].tolist() == [1.5, 2.5]
    assert "cut short" in refusal(data[:-12]) or "cannot be read" in refusal(data[:-12])


def test_an_archive_of_several_files_needs_a_choice(load, refusal):
    data = zipped({"a.csv": CSV, "b.csv": CSV.replace(b"2.5", b"9.5")})
    assert "--member" in refusal(data)
    assert load(data, member="b.csv")[0]["Close"].tolist() == [1.5, 9.5]


def test_limits_of_size_and_nesting(refusal, monkeypatch):
    data = CSV
    for _ in range(4):
        data = gzip.compress(data)
    assert "packed more than 3 times" in refusal(data)
    monkeypatch.setattr(source, "MAX_BYTES", 1 << 20)
    assert "limit of 1 MB" in refusal(gzip.compress(bytes(2 << 20)))
    assert "limit of 1 MB" in refusal(zipped({"a.csv": bytes(2 << 20)}))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"<!DOCTYPE html><html>429</html>", "web page"),
        (b'{"error": "rate limit"}', "rate limit"),
        (b"\x80\x04\x95\x05\x00", "pickle"),
        (zipped({"xl/workbook.xml": ""}), "Excel"),
        (CSV + b"\0\0\0\0", "NUL"),
    ],
    ids=["html", "json", "pickle", "xlsx", "nul"],
)
def test_other_formats_are_named(refusal, data, words):
    assert words in refusal(data)


def test_unreadable_paths(tmp_path):
    for path, words in ((tmp_path / "none.csv", "No such file"), (tmp_path, "no files")):
        with pytest.raises(ingest.IngestError, match=words):
            ingest.read(path)


def test_only_long_loads_show_progress(load, monkeypatch):
    monkeypatch.setattr(report, "QUIET_SECONDS", 3600)
    stream = io.StringIO()
    load(CSV, progress=stream)
    assert stream.getvalue() == ""
    monkeypatch.setattr(report, "QUIET_SECONDS", 0)
    load(CSV, progress=stream)
    assert stream.getvalue().startswith("reading: ")


def columnar(frame, kind):
    pa = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    table, data = pa.Table.from_pandas(frame), io.BytesIO()
    writers = {"parquet": parquet.ParquetWriter, "feather": pa.ipc.new_file, "stream": pa.ipc.new_stream}
    with writers[kind](data, table.schema) as writer:
        writer.write_table(table)
    return data.getvalue()


@pytest.mark.parametrize("kind", ["parquet", "feather", "stream"])
@pytest.mark.parametrize(
    "stamps",
    [
        pd.to_datetime(["2024-01-31", "2024-01-30"]),
        [datetime.date(2024, 1, 31), datetime.date(2024, 1, 30)],
        ["01/31/2024", "01/30/2024"],
        [20240131, 20240130],
        [1706659200000, 1706572800000],
    ],
)
def test_columnar_files_get_a_sorted_time_index(load, kind, stamps):
    prices = [decimal.Decimal("2.35"), decimal.Decimal("1.15")]
    original = pd.DataFrame({"code": ["007", "NA"], "date": stamps, "close": prices})
    for stored in (original, original.set_index("date")):
        frame, _ = load(columnar(stored, kind))
        assert list(frame.index) == list(pd.to_datetime(["2024-01-30", "2024-01-31"]))
        assert frame.values.tolist() == [["NA", 1.15], ["007", 2.35]]


def test_a_multiindex_panel_keeps_its_levels_and_zone(load):
    days = pd.date_range("2024-01-30", periods=2, tz="Asia/Tokyo")
    index = pd.MultiIndex.from_product([["A", "B"], days], names=["symbol", "date"])
    frame, _ = load(columnar(pd.DataFrame({"x": [1, 2, 3, 4]}, index), "parquet"))
    assert frame["x"].tolist() == [1, 3, 2, 4] and frame.index[1] == ("B", days[0])


def test_a_damaged_parquet_file(refusal):
    assert "cut short" in refusal(columnar(pd.DataFrame({"x": [1]}), "parquet")[:-20])


def test_parquet_without_pyarrow_says_what_is_missing(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "needs pyarrow" in refusal(b"PAR1\0\0\0\0PAR1")
