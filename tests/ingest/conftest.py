import io

import pytest

from paddock.glue import ingest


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
