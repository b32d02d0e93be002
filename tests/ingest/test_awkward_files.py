"""The shared folder of awkward files, each against facts that were worked out without paddock."""

import json

import pytest

from harness import ROOT
from paddock import ingest
from paddock.codec.times import PANDAS

FILES = ROOT.parent / "shared" / "files"
if not FILES.is_dir():
    pytest.skip("the folder of awkward files is absent", allow_module_level=True)
FACTS = json.loads((FILES / "facts.json").read_text())
REFUSED = {
    "option_chain_expiry_only.csv": "an expiry is not when a row was known",
    "japanese_era_dates.csv": "calendar",
    "taiwan_minguo_years.csv": "calendar",
}
NEEDS = {".xlsx": "openpyxl", ".xls": "xlrd", ".h5": "tables"}


@pytest.mark.parametrize("name", FACTS)
def test_meets_its_facts_or_is_refused_with_the_cause(name):
    facts = FACTS[name]
    pytest.importorskip(NEEDS.get((FILES / name).suffix, "pandas"))
    if name.endswith(".h5") and PANDAS < (2, 2):
        with pytest.raises(ingest.IngestError, match="saved by pandas 2.2 or later"):
            ingest.read(FILES / name)
        return
    if name in REFUSED:
        assert facts["may_refuse"]
        with pytest.raises(ingest.IngestError, match=REFUSED[name]):
            ingest.read(FILES / name, encoding="cp932" if name.startswith("japanese") else None)
        return
    frame, _ = ingest.read(FILES / name)
    assert len(frame) == facts["rows"] and frame.index.is_monotonic_increasing
    assert (frame.index[0].isoformat(), frame.index[-1].isoformat()) == (facts["first"], facts["last"])
    assert frame[facts["column"]].sum() == pytest.approx(facts["sum"])


def test_a_json_key_that_repeats_loses_no_row(load, refusal):
    rows = '{{"2024-01-02": {{"close": 1}}, "2024-01-03": {{"close": 2}}, "2024-01-03": {{"close": {}}}}}'
    assert "'2024-01-03' twice" in refusal(rows.format(3))
    assert load(rows.format(2))[0]["close"].tolist() == [1, 2]
