"""`bench/run --publish` finds its tables in the pages as they are today. The figures here are made up."""

import shutil

import pytest

from harness.machine import ROOT

PAGES = ("README.md", "docs/benchmarks.md")


def prose(page):
    return [line for line in page.read_text().splitlines() if not line.startswith("|")]


def test_publishing_rewrites_both_tables_and_nothing_else(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.syspath_prepend(ROOT)
    from bench import report
    from bench.measure import Row

    (tmp_path / "docs").mkdir()
    for page in PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    rows = [
        Row("Made-up work", {"paddock": 1, "Celery": 20, "floor": 3000}, "fine", headline=True, charted=True),
        Row("Minor work", {"paddock": 4, "Celery": 5}),
    ]
    report.publish(rows, tmp_path)

    readme, benchmarks = ((tmp_path / page).read_text() for page in PAGES)
    assert "| RQ | floor |\n|---|---|---|---|---|\n| Made-up work | 1.00 | 20.0 |  | 3,000 |\n\n" in readme
    assert "Minor work" not in readme
    assert "\n".join([report.HEADING, *map(report.line, rows), "\n"]) in benchmarks
    assert all(prose(tmp_path / page) == prose(ROOT / page) for page in PAGES)
    assert (tmp_path / "docs/benchmarks.png").stat().st_size > 0
