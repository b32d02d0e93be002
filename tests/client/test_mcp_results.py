"""Through MCP a model reads what a run's own result has no room for."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from client.test_mcp import session

import paddock


@pytest.fixture(scope="module")
def model(served):
    with session("--redis", served.url, "--queue", served.name) as started:
        yield started


def call_number(text):
    return int(re.search(r"read-result\(call=(\d+)", text)[1])


def pages(model, **arguments):
    offset = 0
    while offset is not None:
        text = model.text("read-result", offset=offset, **arguments)
        assert len(text) <= 8000
        body, _, footer = text.rpartition("\n")
        yield body
        offset = int(found[1]) if (found := re.search(r"offset=(\d+)", footer)) else None


def test_all_rows_of_a_table_can_be_read(model):
    call = call_number(model.run("pd.DataFrame({'n': np.arange(1500) * 7, 'word': 'x' * 5})"))
    lines = [line for page in pages(model, call=call) for line in page.splitlines()[1:]]
    assert lines == [f"{row},{row * 7},xxxxx" for row in range(1500)]
    assert model.text("read-result", call=call, columns=["n"], offset=1499).startswith(",n\n1499,10493\n")
    assert "the columns are: n, word" in model.text("read-result", call=call, columns=["m"], failed=True)
    assert "1,500 rows" in model.text("read-result", call=call, offset=1500, failed=True)


def test_a_table_inside_a_dict_is_read_by_its_key(model):
    call = call_number(text := model.run("{'sharpe': 1.5, 'equity': pd.Series([3, 4], name='value')}"))
    assert 'key="equity"' in text
    assert model.text("read-result", call=call, key="equity").startswith(",value\n0,3\n1,4\n")
    assert "hold one are: equity" in model.text("read-result", call=call, failed=True)
    assert "no result" in model.text("read-result", call=10**6, failed=True)


def test_a_short_text_file_is_shown_and_a_long_one_is_read_in_pages(model):
    text = model.run(
        "from pathlib import Path\n"
        "Path('note.md').write_text('Sharpe 1.5 \\x1b[2J')\n"
        "Path('log.txt').write_text('日経 ' * 6000, encoding='utf-8')\n"
        "Path('blob.bin').write_bytes(bytes(range(256)))"
    )
    assert "file note.md:\nSharpe 1.5" in text and "\x1b" not in text and "日経" not in text
    call = call_number(text)
    assert "".join(pages(model, call=call, file="log.txt")) == "日経 " * 6000
    assert "not UTF-8 text" in model.text("read-result", call=call, file="blob.bin", failed=True)
    assert "log.txt" in model.text("read-result", call=call, file="absent", failed=True)


def test_the_model_sees_rows_that_were_appended(model, served):
    closes = pd.Series([1.5, 2.5, 3.5], pd.date_range("2024-01-01", periods=3), name="close")
    with paddock.connect(served.url, queue=served.name) as client:
        client.put_frame("growing", closes[:2])
        client.append_frame("growing", closes[2:])
    assert "3 rows" in model.text("describe-frame", name="growing")
    assert "value: 7.5" in model.run("c.sum()", frames={"c": "growing"})


def test_a_large_chart_is_scaled_down(model):
    image = pytest.importorskip("PIL.Image")
    code = (
        "import matplotlib.pyplot as plt\nplt.figure(figsize=(30, 1.5), dpi=300).savefig('wide.png', dpi=300)"
    )
    chart = model.call("run-code", code=code).content[1]
    assert image.open(io.BytesIO(base64.b64decode(chart.data))).size == (2000, 100)


def test_a_heavy_chart_is_made_light_and_a_broken_one_is_left_out():
    image = pytest.importorskip("PIL.Image")
    from paddock.mcp.results import chart_to_show

    noise = np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8)
    image.fromarray(noise).save(png := io.BytesIO(), "PNG")
    assert len(chart_to_show(png.getvalue())) <= 2 << 20 < len(png.getvalue())
    assert chart_to_show(png.getvalue()[:5000]) is None
