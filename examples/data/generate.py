"""Writes the examples' data. It is generated from a seeded random walk, and describes no real market."""

from pathlib import Path

import numpy as np
import pandas as pd


def prices(rng: np.random.RandomState) -> pd.DataFrame:
    """Daily bars of one asset, whose drift changes every few months."""
    days = pd.bdate_range("2020-01-01", periods=1008, name="Date")
    drift = rng.normal(0.0004, 0.0015, len(days) // 63).repeat(63)
    close = 100 * np.exp(rng.normal(drift, 0.01).cumsum())
    opening = np.append(100, close[:-1]) * np.exp(rng.normal(0, 0.002, len(days)))
    reach = np.exp(abs(rng.normal(0, 0.004, (2, len(days)))))
    bars = {
        "Open": opening,
        "High": np.maximum(opening, close) * reach[0],
        "Low": np.minimum(opening, close) / reach[1],
        "Close": close,
        "Volume": rng.lognormal(13, 0.3, len(days)).astype(int),
    }
    return pd.DataFrame(bars, days)


def panel(rng: np.random.RandomState) -> pd.DataFrame:
    """Closes of twelve assets, one row for each day and symbol. Each has a drift of its own."""
    days = pd.bdate_range("2023-01-02", periods=252, name="Date")
    symbols = pd.Index([f"GEN{letter}" for letter in "ABCDEFGHIJKL"], name="Symbol")
    market = rng.normal(0.0003, 0.008, (len(days), 1))
    own = rng.normal(rng.normal(0, 0.003, len(symbols)), 0.012, (len(days), len(symbols)))
    closes = 50 * np.exp((market + own).cumsum(axis=0))
    return pd.DataFrame({"Close": closes.ravel()}, pd.MultiIndex.from_product([days, symbols]))


def write(folder: Path) -> None:
    for seed, make in enumerate((prices, panel), 1):
        make(np.random.RandomState(seed)).to_csv(
            folder / f"generated_{make.__name__}.csv", float_format="%.2f"
        )


if __name__ == "__main__":
    write(Path(__file__).parent)
