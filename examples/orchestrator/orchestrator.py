"""A small tree search: features are built once, and every attempt branches from an earlier step.

python examples/orchestrator/orchestrator.py [--redis URL]
"""

import argparse
import asyncio
import math
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from scripted_model import scripted_stand_in

import paddock

PRICES = Path(__file__).resolve().parents[1] / "data/generated_prices.csv"
UNTIL = "2022-12-31"  # the model never sees later rows, which judge its best strategy at the end
FEATURES = """
close = prices["Close"]
returns = close.pct_change()
features = pd.DataFrame({
    "average": close.rolling(20).mean(),
    "spread": close.rolling(20).std(),
    "change": close.pct_change(10),
    "volatility": returns.rolling(20).std(),
    "usual_volatility": returns.rolling(120).std(),
})
"""
IDEAS = {
    "trend": "Be long while the price is above its moving average.",
    "momentum": "Be long after the price has risen.",
    "reversion": "Be long while the price is unusually low.",
}
TASK = (
    "Write Python for a sandbox in which `pd`, `np` and `prices` (daily Open, High, Low, Close, Volume) are "
    f"bound, and this has run:\n{FEATURES}\nSet `position` and `result` to a Series indexed like `prices`: "
    "the position, from -1 to 1, taken at each close. Answer with code alone. The idea: "
)
# The placebo check judges what a position earns, so this line is added to every attempt.
EARNED = '\nearned = result.astype(float).shift() * prices["Close"].pct_change()'
CHECKS = ["lookahead", "placebo"]
COST_OF_A_TRY = 0.1  # of Sharpe ratio, so that the search leaves a step that it has tried to improve in vain

Messages = list[dict[str, str]]


@dataclass
class Node:
    """A step that ended well, from which any number of attempts can start."""

    session: paddock.AsyncSession
    steps: list[str]  # the code that led here from the features
    messages: Messages
    score: float = float("-inf")
    tries: int = 0


async def ask_model(messages: Messages) -> str:
    """Gives the next code for a conversation. Put the call of your own model here."""
    return scripted_stand_in(messages)


def turn(code: str, answer: str) -> Messages:
    return [{"role": "assistant", "content": code}, {"role": "user", "content": answer}]


def sharpe(positions: pd.Series, close: pd.Series) -> float:
    """Scored here, so that the model cannot mark its own work. A position earns the next bar's return."""
    ratio = paddock.evaluate(positions.astype(float).clip(-1, 1), close).sharpe
    return 0.0 if math.isnan(ratio) else ratio


def evaluate(reply: paddock.Reply, close: pd.Series) -> tuple[str, float | None, str]:
    """Gives the outcome in a word, the score if there is one, and what to tell the model."""
    if not reply.ok:
        return reply.status, None, reply.feedback()
    value = reply.value
    if not (isinstance(value, pd.Series) and value.dtype.kind in "biuf" and value.index.equals(close.index)):
        return "unusable", None, "`result` must be a Series of numbers, indexed like `prices`."
    if reply.leaks:
        return "leak", None, reply.feedback()
    if not all(check and check.verdict == "clean" for check in (reply.lookahead, reply.placebo)):
        return "unchecked", None, reply.feedback()
    if reply.lookahead and reply.lookahead.uncovered:  # `clean` says nothing of those items
        return "unchecked", None, reply.feedback()
    score = sharpe(value, close)
    return "scored", score, f"Sharpe ratio: {score:.4f}."


async def with_features(client: paddock.AsyncClient, prices: object) -> paddock.AsyncSession:
    session = client.session(frames={"prices": prices})
    reply = await session.run(FEATURES)
    if not reply.ok:
        raise SystemExit(f"orchestrator: the features could not be built\n{reply.feedback()}")
    return session


async def search(root: paddock.AsyncSession, name: str, close: pd.Series, iterations: int) -> Node:
    nodes = [Node(root, [], [{"role": "user", "content": TASK + IDEAS[name]}])]
    for iteration in range(iterations):
        parent = max(nodes, key=lambda node: node.score - COST_OF_A_TRY * node.tries)
        parent.tries += 1
        code = await ask_model(parent.messages)
        branch = parent.session.branch()
        reply = await branch.run(
            code + EARNED, iteration=iteration + 1, meta={"idea": name}, check=CHECKS, score="earned"
        )
        outcome, score, feedback = evaluate(reply, close)
        where = f"depth {len(parent.steps) + 1}"
        print(
            f"{name:<10} {iteration} {outcome}, {where}" + ("" if score is None else f", Sharpe {score:.2f}")
        )
        if score is not None:
            messages = parent.messages + turn(code, f"{feedback} Change `position` to raise it.")
            nodes.append(Node(branch, [*parent.steps, code], messages, score))
        parent.messages += turn(code, f"{feedback}\nThat step is undone. Try another.")
    return max(nodes, key=lambda node: node.score)


async def judge(root: paddock.AsyncSession, name: str, best: Node, close: pd.Series) -> str:
    """Runs the best steps again on all the rows, and scores those that were withheld."""
    if not best.steps:
        return f"{name}: no usable strategy"
    code = "\n".join(best.steps)
    reply = await root.run(code + EARNED, checkpoint=False, check=CHECKS, score="earned")
    outcome, score, _ = evaluate(reply, close)
    if score is None:
        return f"{name}: its best strategy ended as {outcome} on the later rows"
    later = sharpe(reply.value, close[close.index > UNTIL])
    return f"{name}: Sharpe {best.score:.2f} until {UNTIL}, and {later:.2f} after\n{code}"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis", metavar="URL", help="default: start a private Redis and worker")
    parser.add_argument("--queue")
    parser.add_argument("--iterations", type=int, default=6)
    flags = parser.parse_args()
    prices = pd.read_csv(PRICES, index_col="Date", parse_dates=True)
    close = prices["Close"]

    print("The prices are generated, and the model is a scripted stand-in.")
    opening = paddock.connect_async(flags.redis, queue=flags.queue) if flags.redis else paddock.local_async()
    async with opening as client:
        known = await with_features(client, {"ref": prices, "until": UNTIL})
        searches = (search(known, name, close.truncate(after=UNTIL), flags.iterations) for name in IDEAS)
        found = await asyncio.gather(*searches)
        everything = await with_features(client, prices)
        reports = [
            await judge(everything, name, best, close) for name, best in zip(IDEAS, found, strict=True)
        ]
    print("", *reports, sep="\n\n")


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except paddock.Error as error:
        raise SystemExit(f"orchestrator: {error}") from None
