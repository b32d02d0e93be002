# A cross-sectional momentum factor, scored by its rank information coefficient (IC).
#
#   paddock run examples/factor_ic.py --frame panel=examples/data/generated_panel.csv --check lookahead
closes = panel.reset_index().pivot(index="Date", columns="Symbol", values="Close")
factor = closes / closes.shift(params.get("lookback", 20)) - 1
returns = closes / closes.shift(1) - 1

# Each day's IC sets yesterday's factor against today's returns, so it is known on the day of its stamp.
ic = factor.shift(1).rank(axis=1).corrwith(returns.rank(axis=1), axis=1).dropna()

result = {
    "mean_ic": ic.mean(),
    "t_statistic": ic.mean() / ic.std() * len(ic) ** 0.5,
    "positive_days": (ic > 0).mean(),
    "ic": ic,
}
