# A moving-average crossover: long while the fast average is above the slow one, else flat.
#
#   paddock run examples/sma_cross.py --frame prices=examples/data/generated_prices.csv --param fast=10
close = prices["Close"]
fast = close.rolling(params.get("fast", 20)).mean()
slow = close.rolling(params.get("slow", 50)).mean()

# A signal is known at the close, so it earns the next bar's return.
position = (fast > slow).astype(float).shift(1, fill_value=0.0)
returns = position * (close / close.shift(1) - 1)
equity = (1 + returns).cumprod()

volatility = returns.std()
result = {
    "sharpe": returns.mean() / volatility * 252**0.5 if volatility > 0 else 0.0,
    "max_drawdown": (equity / equity.cummax() - 1).min(),
}
