import datetime
import io
import types

import pytest

from paddock import ingest
from paddock.ingest import dates


@pytest.fixture(autouse=True)
def fixed_today(monkeypatch):
    """How a two-digit year is read depends on the date."""
    date = types.SimpleNamespace(today=lambda: datetime.date(2026, 6, 30))
    monkeypatch.setattr(dates, "datetime", types.SimpleNamespace(date=date))


@pytest.fixture
def load():
    """Reads text or bytes. Gives the frame, and the notes as one string."""

    def load(content, **options):
        data = content.encode() if isinstance(content, str) else content
        frame, notes = ingest.read(io.BytesIO(data), **options)
        return frame, "\n".join(notes)

    return load


@pytest.fixture
def refusal(load):
    """The message with which the content is refused."""

    def refusal(content, **options):
        with pytest.raises(ingest.IngestError) as caught:
            load(content, **options)
        assert str(caught.value).isprintable()
        return str(caught.value)

    return refusal
