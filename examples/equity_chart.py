# A trend follower's equity curve and drawdown. A figure that is left open comes back as a PNG artifact.
#
#   paddock run examples/equity_chart.py --frame prices=examples/data/generated_prices.csv
import matplotlib.pyplot as plt

close = prices["Close"]
market = (close / close.shift(1) - 1).fillna(0)
position = (close > close.rolling(params.get("days", 50)).mean()).shift(1, fill_value=False)
equity = (1 + pd.DataFrame({"Trend": market * position, "Buy and hold": market})).cumprod()
drawdown = equity / equity.cummax() - 1

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 5), height_ratios=[3, 1], layout="tight")
top.plot(equity, label=equity.columns)
top.set_ylabel("Growth of 1")
top.legend()
bottom.plot(100 * drawdown)
bottom.set_ylabel("Drawdown, %")

result = {"final_equity": equity.iloc[-1].to_dict(), "max_drawdown": drawdown.min().to_dict()}
