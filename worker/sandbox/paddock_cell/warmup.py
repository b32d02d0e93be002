"""A broad mix of ordinary work on generated data, done before jobs come.

Each `yield` is a chance to stop for a message, so a cell may be forked, or get its job, at any one of them.
Nothing may be left half done there: no changed option, no open file, no thread, and no warning printed.
Yielding bytes has warm.c rehearse them as a job's source.
"""

import gc
import importlib
import io
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from paddock.codec import layout, preview, values

from . import failure, inputs, rehearsal

Steps = Iterator[object]

_ROWS = 600
_ROUNDS = 3  # the interpreter specialises code only once it has run a few times
_LAZY_MODULES = (
    "_strptime", "bisect", "calendar", "copy", "dataclasses", "decimal", "fractions", "heapq", "json",
    "pprint", "statistics", "textwrap", "zoneinfo", "concurrent.futures.thread", "numpy.fft", "numpy.ma",
    "numpy.polynomial",
)  # fmt: skip
_SMALL_JOB = b"squares = [n * n for n in (1, 2)]\nresult = {'text': f'{squares[0]:.1f}'}\nsquares.pop()"

_sample: list[bytes] = []


def survey_steps() -> Steps:
    """Shows which functions jobs are likely to call, the likeliest first."""
    yield from _frozen(_pandas_work())
    yield from _frozen(_optional_libraries(_bars()))


def zygote_steps() -> Steps:
    return _frozen(_everything())


def _frozen(steps: Steps) -> Steps:
    for step in steps:
        gc.freeze()  # or a cell's first collection would write to every object made since
        yield step


def first_spare_steps() -> Steps:
    """Shows which pages jobs are likely to touch."""
    yield from _pandas_work()
    yield from _models(_bars())
    if "matplotlib.pyplot" in sys.modules:
        yield from _chart(_bars())
    yield _SMALL_JOB


def spare_steps() -> Steps:
    """For a spare that has those pages already."""
    yield _SMALL_JOB


def _basics() -> Steps:
    yield _SMALL_JOB
    yield from _columns(_bars())
    yield from _replies(_bars())
    yield from _tables(_bars())
    yield _SMALL_JOB


def _pandas_work() -> Steps:
    yield from _basics()
    yield from _reshaping(_bars())
    yield from _text_and_time(_bars())


def _everything() -> Steps:
    for _ in range(_ROUNDS):
        yield from _pandas_work()
    for name in _LAZY_MODULES:
        yield importlib.import_module(name)
    try:
        _bars()["absent"]
    except KeyError as error:
        failure.describe(error, {"bars": _bars()}, b"/")
    yield from rehearsal.check_steps(_bars())
    yield from _optional_libraries(_bars())
    # Last: malloc sorts what was freed only when it is next asked, and no cell should be left with that.
    yield from _basics()


def _bars() -> pd.DataFrame:
    """A new frame each time, opened as a job's is."""
    if not _sample:
        level = 50 + np.sin(np.arange(_ROWS) / 7) + np.arange(_ROWS) / 100
        columns = {"bid": level, "ask": level + 0.1, "size": np.arange(_ROWS) % 9}
        frame = pd.DataFrame(columns, index=pd.date_range("2020-01-01", periods=_ROWS, name="time"))
        _sample.append(b"".join(layout.encode(frame)))
    return inputs.decode_frame(bytearray(_sample[0]))


def _columns(bars: pd.DataFrame) -> Steps:
    yield (bid := bars["bid"])
    yield (middle := (bid + bars["ask"]) / 2)
    yield (change := middle.pct_change())
    yield (change := change.fillna(0.0))
    yield change.mean(), change.std()
    yield change.sum(), change.min(), change.max()
    yield middle.shift(2) - middle.diff()
    yield (rising := change > 0)
    yield rising.astype(float) * change.abs()
    yield change.cumsum(), middle.cummax(), (change + 1).cumprod()
    yield middle.rolling(5).std()
    yield middle.rolling(9).mean()
    yield middle.ewm(span=7).mean()
    yield np.log(middle).dropna()
    yield middle[rising].iloc[-1], middle.idxmax()
    yield change.where(rising, 0).clip(-1, 1)
    yield np.where(rising, 1.0, np.sqrt(2.0)).mean()


def _replies(bars: pd.DataFrame) -> Steps:
    yield values.unpack(b"\x81\xa1n\x01")
    for value in ({"mean": np.float64(0.5), "count": 3, "names": ["a", "b"]}, bars.head(3)):
        yield values.pack(value)
        yield preview.preview(value)


def _tables(bars: pd.DataFrame) -> Steps:
    bars["spread"] = bars["ask"] - bars["bid"]
    yield bars[["bid", "ask"]].copy()
    yield bars.loc[bars["size"] > 3, "bid"]
    yield bars.sort_values("spread").tail()
    yield (groups := bars.groupby("size"))
    yield groups["bid"].mean()
    yield pd.DataFrame({"a": bars["bid"], "b": bars["ask"]})
    yield pd.concat([bars["bid"], bars["ask"]], axis=1).corr()
    yield np.linalg.lstsq(bars[["bid", "size"]].to_numpy(), bars["ask"].to_numpy(), rcond=None)


def _reshaping(bars: pd.DataFrame) -> Steps:
    yield bars.resample("W").agg({"bid": "last", "size": "sum"})
    yield bars.groupby(bars.index.month)["bid"].agg(["mean", "std"])
    yield bars.groupby("size")["bid"].transform("max").rank()
    yield bars.reset_index().merge(bars.head(9), on="size")
    yield bars.join(bars.shift(), rsuffix="_before").ffill()
    yield bars.assign(year=bars.index.year).pivot_table("bid", "size", "year").T.unstack()
    yield bars.describe()
    yield bars.head(20).apply(lambda row: row["bid"], axis=1).to_dict()
    yield pd.qcut(bars["bid"], 4).value_counts()
    yield bars.query("size > 2")
    yield np.polyfit(bars["bid"], bars["size"], 1), np.percentile(bars["bid"], 5), np.cov(bars.T)
    yield np.random.default_rng(0).normal(size=8)


def _text_and_time(bars: pd.DataFrame) -> Steps:
    yield str(bars)
    yield str(bars["bid"]), str(bars.to_numpy()), str(bars.dtypes)
    yield pd.read_csv(io.StringIO(bars.head().to_csv()), parse_dates=["time"])
    yield pd.Series(["a b", "c"]).str.upper().str.contains("A")
    yield pd.to_datetime(["2021-03-04"]).strftime("%d %b"), pd.Timestamp("2021-03-04") + pd.offsets.BDay()
    yield bars.loc["2020-02"].tz_localize("UTC").tz_convert("America/New_York")


def _models(bars: pd.DataFrame) -> Steps:
    """Of the libraries that this zygote has loaded. No OpenMP code may run: it does not survive a fork."""
    if stats := sys.modules.get("scipy.stats"):
        yield (
            stats.ttest_1samp(bars["bid"], 50),
            stats.norm.ppf(0.1),
            stats.linregress(bars["bid"], bars["size"]),
        )
    if models := sys.modules.get("statsmodels.api"):
        yield str(models.OLS(bars["size"], models.add_constant(bars["bid"])).fit().summary())
    if linear := sys.modules.get("sklearn.linear_model"):
        yield linear.LinearRegression().fit(bars[["bid"]], bars["size"]).predict(bars[["bid"]])


def _chart(bars: pd.DataFrame) -> Steps:
    """Opens the fonts, which no cell inherits. A figure of pyplot's would come back as the job's own."""
    from matplotlib.figure import Figure

    yield (figure := Figure())
    yield (axes := figure.subplots())
    yield axes.plot(bars["bid"].to_numpy())
    yield figure.savefig(io.BytesIO(), format="png")  # type: ignore[func-returns-value]


def _optional_libraries(bars: pd.DataFrame) -> Steps:
    yield from _models(bars)
    if list_pools := getattr(sys.modules.get("sklearn.utils.parallel"), "_get_threadpool_controller", None):
        yield list_pools()  # looks at every loaded library, once in a process
    if "matplotlib.pyplot" in sys.modules:
        yield _draw_chart(bars)


def _draw_chart(bars: pd.DataFrame) -> object:
    import matplotlib.pyplot as plt
    from matplotlib import font_manager

    bars.plot(title="bars").figure.savefig(io.BytesIO(), format="png")
    plt.close("all")
    # A loaded font holds its file open, and a cell closes every file that it inherits.
    font_manager._get_font.cache_clear()  # type: ignore[attr-defined]
    return gc.collect()
