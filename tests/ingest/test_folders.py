import pytest

from paddock import ingest

JANUARY = "Date,Close\n2024-01-30,1.5\n2024-01-31,2.5\n"
FEBRUARY = "Date;Close\n13.02.2024;3,5\n"


@pytest.fixture
def folder(tmp_path):
    def folder(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        frame, notes = ingest.read(tmp_path, **options)
        return frame, "\n".join(notes)

    return folder


def test_parts_of_one_history_are_joined_in_time_order(folder):
    frame, notes = folder({"feb.csv": FEBRUARY, "old/jan.csv": JANUARY, "README.md": "hi", ".DS_Store": "x"})
    assert frame["Close"].tolist() == [1.5, 2.5, 3.5] and frame.index.name == "Date"
    assert "joined 2 files" in notes and "'feb.csv': separator: semicolon" in notes


def test_files_of_the_same_days_need_their_symbols(folder):
    files = {"007.csv": JANUARY, "BRK.B.CSV": JANUARY, "NA.txt": JANUARY}
    with pytest.raises(ingest.IngestError, match="BRK.B.CSV.*--symbol-from-name"):
        folder(files)
    frame, notes = folder(files, symbol_from_name=True)
    assert frame["symbol"].tolist() == ["007", "BRK.B", "NA"] * 2 and "panel of 3 symbols" in notes


def test_a_table_is_not_taken_for_terms_of_use(folder):
    files = {"TermSpread.csv": JANUARY, "VIX.csv": JANUARY, "terms.txt": "hi", "TermsOfUse.pdf": "hi"}
    assert set(folder(files, symbol_from_name=True)[0]["symbol"]) == {"TermSpread", "VIX"}


def test_a_flag_that_was_given_is_not_advised(folder):
    with pytest.raises(ingest.IngestError, match="their names give one symbol$"):
        folder({"A/daily.csv": JANUARY, "B/daily.csv": JANUARY}, symbol_from_name=True)


def test_files_that_name_their_own_symbols_need_no_flag(folder):
    files = {
        f"{name}.csv": f"Date,Ticker,Close\n2024-01-30,{name},1.5\n2024-01-31,{name},2\n" for name in "AB"
    }
    assert folder(files)[0]["Ticker"].tolist() == ["A", "B", "A", "B"]


def test_a_column_that_some_files_lack_is_noted(folder):
    frame, notes = folder({"a.csv": JANUARY, "b.csv": "Date,Close,Volume\n2024-02-01,3.5,7\n"})
    assert frame["Volume"].fillna(0).tolist() == [0, 0, 7] and "'b.csv': not the same columns" in notes


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Date,Close\n2024-02-01T00:00Z,1\n", "--tz"),
        ("Close\n1.5\n", "--time-column"),
        ("Date,Close\n2024-02-01,shut\n", "'Close' is text in only one"),
        ("Date,Close\n2024-02-01,1\n2024-02-30,2\n", "line 3"),
    ],
)
def test_a_refusal_names_the_file(folder, text, words):
    with pytest.raises(ingest.IngestError, match=f"b.csv.*{words}"):
        folder({"a.csv": JANUARY, "b.csv": text})
