"""The mistakes that models make most with pandas and its neighbours, known by the words of their errors."""

import re

import pandas as pd

_DROP_NAN = (
    "The data holds NaN or inf, as the first rows after pct_change(), shift() or rolling() do. Put the "
    "inputs and the target in one DataFrame, and call .replace([np.inf, -np.inf], np.nan).dropna() on it."
)
_ALIGN = (
    "The two sides have different rows. Put them in one DataFrame, as pd.concat([a, b], axis=1).dropna() "
    "does, and take both from that."
)
_PANEL = (
    "In a long panel each time appears once for each symbol. Use df.pivot(columns=<symbol column>, "
    "values=<column>) for one column a symbol, or df.groupby(<symbol column>)."
)
_PANDAS = f"This is pandas {pd.__version__}:"

# A pattern for the message, and the hint, in which \1 is the pattern's group. The first match wins.
_HINTS = {
    r"truth value of an? (Series|DataFrame|array|\w*Index)": (
        "`if`, `and`, `or` and `not` need one value, not a column. Row by row, write (a > 0) & (b < 1), "
        "with the brackets, or np.where(condition, x, y). For one value, take .iloc[-1], .any() or .all()."
    ),
    r"Cannot perform 'r?(and|or)_'|unsupported operand type\(s\) for [&|]|ufunc 'bitwise_(and|or)'": (
        "& and | bind tighter than comparisons: write (a > 0) & (b < 1). Both sides must be boolean, so "
        "after shift() or reindex() pass fill_value=False."
    ),
    r"bad operand type for unary ~: 'float'|Cannot mask with non-boolean array": (
        "The mask holds NaN. Pass fill_value=False to shift() or reindex(), or use "
        ".fillna(False).astype(bool)."
    ),
    r"contains (inf or nans|NaN|infinity)|must not contain infs or NaNs|SVD did not converge": _DROP_NAN,
    r"endog and exog|inconsistent numbers of samples|identically-labeled|Unalignable boolean": _ALIGN,
    r"x and y (must have|to have) (the )?same": _ALIGN,
    r"Length of values \(\d+\) does not match length of index": (
        "Assign a Series, which lines up by its index, and not its .values or a list. dropna(), np.diff() "
        "and a loop from 1 each leave fewer rows."
    ),
    r"Expected (a 2-dimensional container|2D array)": (
        "X needs one column for each feature, even for one: pass df[['x']], s.to_frame() or a.reshape(-1, 1)."
    ),
    r"Unknown label type: '?continuous": (
        "A classifier needs classes, such as (returns > 0).astype(int). To predict a number, use a regressor."
    ),
    r"fillna\(\) got an unexpected keyword argument 'method'": f"{_PANDAS} write .ffill() or .bfill().",
    r"Invalid frequency: \d*(H|T|S|L|M|Q|Y|A|BM)\b": (
        f"{_PANDAS} write 'ME', 'QE' and 'YE' for the ends of months, quarters and years, and 'h', 'min' and "
        "'s'."
    ),
    r"'(DataFrame|Series)' object has no attribute 'append'": (
        f"{_PANDAS} use pd.concat([a, b]). In a loop, gather the rows in a list and make one DataFrame at "
        "the end."
    ),
    r"Invalid value '.*' for dtype '(int|bool)": (
        f"{_PANDAS} a column keeps its dtype. Start it as floats (df['x'] = 0.0), or call .astype(float) "
        "first."
    ),
    r"assignment destination is read-only": "That array is a view of pandas' data. Use .to_numpy(copy=True).",
    r"'(Datetime|Period|Timedelta)Index' object has no attribute 'dt'": (
        "An index needs no .dt: write df.index.year."
    ),
    r"ndarray' object has no attribute '(rolling|ewm|shift|diff|pct_change|i?loc|index|\w+na|cummax)'": (
        r"np.where(), predict() and .values give an array, which has no .\1. Wrap it: pd.Series(a, "
        "index=df.index)."
    ),
    r"'NoneType' object (has no attribute|is not subscriptable)": (
        "That value is None. A method called with inplace=True gives None, and so does a function with no "
        "`return`."
    ),
    r"Invalid comparison between dtype=datetime64|tz-naive and tz-aware|offset-naive and offset-aware": (
        "Compare times of one kind: text such as '2020-01-31', or pd.Timestamp(..., tz=df.index.tz). "
        ".tz_localize(None) drops a zone."
    ),
    r"duplicate labels|reindex from a duplicate axis|must be a MultiIndex to unstack": _PANEL,
    r"Cannot perform reduction '\w+' with string|'str' does not support operation|agg function failed": (
        "A column holds text. Pick the columns of numbers first, or pass numeric_only=True."
    ),
    r"single positional indexer is out-of-bounds|out of bounds for axis 0 with size 0": (
        "There are fewer rows than that, perhaps none. Check len() after each filter, date range and "
        "dropna()."
    ),
    r"format string passed to (Series|numpy.ndarray)|cannot convert the series to|number, not 'Series'": (
        "That is a whole column where one number is needed. Take .iloc[-1], or reduce it, as .mean() does."
    ),
    r"window must be an integer": "A window is a whole number of rows: use // or int(...).",
    r"is not JSON serializable": "There is no need for JSON: set `result` to the dict or table itself.",
    r"'seaborn(-\w+)?' (is not a valid package style|not found in the style library)": (
        r"That style is now called 'seaborn-v0_8\1'."
    ),
}

# What models write for a later pandas. A pandas that has the feature never gives these errors.
_TOO_NEW = {
    r"Invalid frequency: \d*(?:B?[MQY]E|SME)\b": (
        "write 'M', 'Q' and 'A' for the ends of months, quarters and years."
    ),
    r"'DataFrame' object has no attribute 'map'": "write df.applymap(f).",
    r"'Series' object has no attribute 'case_when'": "use np.select(conditions, choices).",
    r"object has no attribute '(as_unit|unit)'": r"times are always in nanoseconds, so leave out .\1.",
    r"unexpected keyword argument '(include_groups|future_stack|dtype_backend|date_format)'": (
        r"leave out \1=."
    ),
    r"match format '?(mixed|ISO8601)\b": r"leave out format='\1', and each text is read by itself.",
    r"No such keys?\(s\): '((?:future|mode)\.\w+)'": r"there is no option \1, so remove that line.",
}
if tuple(map(int, pd.__version__.split(".")[:2])) < (2, 2):
    _HINTS = {pattern: f"{_PANDAS} {hint}" for pattern, hint in _TOO_NEW.items()} | {
        pattern: hint for pattern, hint in _HINTS.items() if "'ME'" not in hint
    }

_IN_PLACE_OF = {
    "seaborn plotly mplfinance": "Draw with matplotlib.pyplot or df.plot(). Each figure comes back as a PNG.",
    "talib ta pandas_ta backtesting backtrader bt ffn vectorbt quantstats empyrical pyfolio": (
        "Write indicators, backtests and their statistics with pandas: rolling(), ewm(), shift() and "
        "cumprod()."
    ),
    "xgboost lightgbm catboost torch tensorflow keras": (
        "Use scikit-learn: it has HistGradientBoostingRegressor and MLPRegressor, and classifiers to match."
    ),
    "cvxpy cvxopt pypfopt": (
        "Use scipy.optimize: minimize() takes bounds and constraints, and linprog() solves linear programs."
    ),
    "IPython": "display() needs no import here, and charts come back as artifacts.",
}

_IMPORTS = {
    "import matplotlib.pyplot as plt": "plt",
    "import matplotlib.dates as mdates": "mdates",
    "import statsmodels.api as sm": "sm",
    "import statsmodels.formula.api as smf": "smf",
    "import {}": "math scipy itertools functools collections warnings json re random time",
    "from scipy import {}": "stats optimize",
    "from scipy.optimize import {}": "minimize curve_fit",
    "from math import {}": "sqrt log exp",
    "from datetime import {}": "datetime timedelta",
    "from dataclasses import {}": "dataclass",
    "from collections import {}": "defaultdict Counter",
    "from sklearn.linear_model import {}": "LinearRegression LogisticRegression Ridge Lasso",
    "from statsmodels.tsa.stattools import {}": "adfuller coint",
}


def for_message(text: str) -> str | None:
    for pattern, hint in _HINTS.items():
        if match := re.search(pattern, text):
            return match.expand(hint)
    return None


def in_place_of(module: str | None) -> str:
    """What to use where `module` is not installed."""
    found = (advice for names, advice in _IN_PLACE_OF.items() if module in names.split())
    return next(found, "Use pandas and NumPy.")


def import_of(name: str | None) -> str | None:
    """The statement that usually binds `name`."""
    return next((line.format(name) for line, names in _IMPORTS.items() if name in names.split()), None)
