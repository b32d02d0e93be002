"""Real vendors' files, against facts that were worked out without paddock."""

import json
from pathlib import Path

import pytest

from paddock import ingest

MARKET = Path(__file__).resolve().parents[3] / "shared" / "market"
if not MARKET.is_dir():
    pytest.skip("the folder of real market files is absent", allow_module_level=True)
FACTS = json.loads((MARKET / "facts.json").read_text())


@pytest.mark.parametrize("name", FACTS)
def test_loads_with_no_flags(name):
    if name.endswith(".parquet"):
        pytest.importorskip("pyarrow")
    frame, _ = ingest.read(MARKET / name)
    facts, column = FACTS[name], frame[FACTS[name]["column"]]
    assert len(frame) == facts["rows"]
    assert frame.index.is_monotonic_increasing
    assert (frame.index[0].isoformat(), frame.index[-1].isoformat()) == (facts["first"], facts["last"])
    assert column.sum() == pytest.approx(facts["sum"], rel=1e-10)
    assert column.isna().sum() == facts["missing"]


def test_the_second_table_is_named_and_can_be_read():
    _, notes = ingest.read(MARKET / "fama_french_factors.csv")
    assert any("96 rows" in note and "--header 1170" in note for note in notes)
    annual, _ = ingest.read(MARKET / "fama_french_factors.csv", header=1170)
    assert list(annual.index.year) == list(range(1927, 2023))


def test_mixed_epoch_units_give_the_same_days_as_the_date_column():
    frame, _ = ingest.read(MARKET / "crypto_epoch_ms.csv", time_column="unix")
    assert list(frame.index.normalize()) == list(frame["date"].dt.normalize())
