# A walk-forward test: choose a momentum lookback on the past year, trade it for a quarter, and roll on.
#
#   paddock run examples/walk_forward.py --frame prices=examples/data/generated_prices.csv --check lookahead
train, test = params.get("train", 252), params.get("test", 63)
close = prices["Close"]
market = close / close.shift(1) - 1

# What each candidate would have earned. A signal is known at the close, so it earns the next bar's return.
candidates = pd.DataFrame({days: np.sign(close.diff(days)).shift(1) * market for days in (5, 10, 20, 40, 60)})


def sharpe(returns):
    return returns.mean() / returns.std() * 252**0.5


folds, in_sample = [], []
for start in range(train, len(close), test):
    scores = sharpe(candidates.iloc[start - train : start])
    best = scores.idxmax()
    in_sample.append(scores[best])
    folds.append(pd.DataFrame({"lookback": best, "return": candidates[best].iloc[start : start + test]}))
traded = pd.concat(folds)

result = {
    "in_sample_sharpe": np.mean(in_sample),
    "out_of_sample_sharpe": sharpe(traded["return"]),
    "traded": traded,
}
