"""Generate, run, evaluate, iterate: several research runs at once, on generated prices.

python examples/orchestrator/orchestrator.py [--redis URL]
"""

import argparse
import asyncio
from pathlib import Path

import pandas as pd
from scripted_model import scripted_stand_in

import paddock

PRICES = Path(__file__).resolve().parents[1] / "data/generated_prices.csv"
UNTIL = "2022-12-31"  # the model never sees later rows, which judge its best strategy at the end
IDEAS = {
    "trend": "Be long while the price is above its moving average.",
    "momentum": "Be long after the price has risen.",
    "reversion": "Be long while the price is unusually low.",
}
TASK = (
    "Write Python for a sandbox in which `pd`, `np` and `prices` (daily Open, High, Low, Close, Volume) are "
    "bound. Set `result` to a Series indexed like `prices`: the position, from -1 to 1, taken at each close. "
    "Answer with code alone. The idea: "
)


async def ask_model(messages: list[dict[str, str]]) -> str:
    """Gives the next code for a conversation. Put the call of your own model here."""
    return scripted_stand_in(messages)


def sharpe(positions: pd.Series, close: pd.Series) -> float:
    """Scored here, so that the model cannot mark its own work. A position earns the next bar's return."""
    held = positions.astype(float).reindex(close.index).fillna(0).clip(-1, 1).shift(1)
    returns = held * (close / close.shift(1) - 1)
    return float(returns.mean() / returns.std() * 252**0.5) if returns.std() > 0 else 0.0


def evaluate(reply: paddock.Reply, close: pd.Series) -> tuple[str, float | None, str]:
    """Gives the outcome in a word, the score if there is one, and what to tell the model."""
    if not reply.ok or not reply.lookahead:
        return reply.status, None, reply.feedback()
    if reply.lookahead.verdict != "clean":
        return reply.lookahead.verdict, None, reply.feedback()
    value = reply.value
    if not (isinstance(value, pd.Series) and value.dtype.kind in "biuf" and value.index.equals(close.index)):
        return "unusable", None, "`result` must be a Series of numbers, indexed like `prices`."
    score = sharpe(value, close)
    return "clean", score, f"Sharpe ratio: {score:.4f}. Try to raise it."


async def research(client: paddock.AsyncClient, name: str, prices: pd.DataFrame, iterations: int) -> str:
    run = f"{client.run_name}-{name}"
    known = {"prices": {"ref": prices, "until": UNTIL}}
    messages = [{"role": "user", "content": TASK + IDEAS[name]}]
    scores: dict[str, float] = {}
    for iteration in range(iterations):
        code = await ask_model(messages)
        reply = await client.run(code, run=run, iteration=iteration, frames=known, check=["lookahead"])
        outcome, score, feedback = evaluate(reply, prices["Close"].truncate(after=UNTIL))
        messages += [{"role": "assistant", "content": code}, {"role": "user", "content": feedback}]
        print(f"{name:<10} {iteration} {outcome}" + ("" if score is None else f", Sharpe {score:.2f}"))
        if score is not None:
            scores[code] = score
    if not scores:
        return f"{name}: no usable strategy in {iterations} iterations"

    best = max(scores, key=scores.__getitem__)
    reply = await client.run(
        best, run=run, iteration=iterations, frames={"prices": prices}, check=["lookahead"]
    )
    outcome, score, _ = evaluate(reply, prices["Close"])
    if score is None:
        return f"{name}: its best strategy ended as {outcome} on the later rows"
    later = sharpe(reply.value, prices["Close"][prices.index > UNTIL])
    return f"{name}: Sharpe {scores[best]:.2f} until {UNTIL}, and {later:.2f} after\n{best}"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis", metavar="URL", help="default: start a private Redis and worker")
    parser.add_argument("--queue")
    parser.add_argument("--iterations", type=int, default=6)
    flags = parser.parse_args()
    prices = pd.read_csv(PRICES, index_col="Date", parse_dates=True)

    print("The prices are generated, and the model is a scripted stand-in.")
    opening = paddock.connect_async(flags.redis, queue=flags.queue) if flags.redis else paddock.local_async()
    async with opening as client:
        reports = await asyncio.gather(*(research(client, name, prices, flags.iterations) for name in IDEAS))
    print("", *reports, sep="\n\n")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except paddock.Error as error:
        raise SystemExit(f"orchestrator: {error}") from None
