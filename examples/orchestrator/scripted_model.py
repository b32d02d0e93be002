"""A scripted stand-in for a language model, so that the example needs no key and no network.

Its first drafts have faults that models make. After that it goes by the feedback alone: it deletes the lines
that were rejected, rewrites what looks ahead, and tries windows near the one that has scored best.
"""

import re

DRAFTS = {
    "moving average": """import os
window = 20
average = prices["Close"].rolling(window, center=True).mean()
result = prices["Close"] > average""",
    "has risen": """window = 10
result = prices["Close"].shift(-1) > prices["Close"].shift(window)""",
    "unusually low": """window = 16
import requests
close = prices["Close"]
result = close < close.rolling(window).mean() - close.std() / 4""",
}
CAUSAL = {", center=True": "", ".shift(-1)": "", "close.std()": "close.expanding().std()"}
WINDOW = re.compile(r"window = (\d+)")


def scripted_stand_in(messages: list[dict[str, str]]) -> str:
    task, *turns = (message["content"] for message in messages)
    if not turns:
        return next(draft for idea, draft in DRAFTS.items() if idea in task)
    code, feedback = turns[-2:]
    if "status: rejected" in feedback:
        refused = {int(number) for number in re.findall(r"^- line (\d+):", feedback, re.MULTILINE)}
        return "\n".join(line for number, line in enumerate(code.splitlines(), 1) if number not in refused)
    if re.search(r"look-ahead check:\sleak", feedback):
        for peeking, causal in CAUSAL.items():
            code = code.replace(peeking, causal)
        return code

    scores = {}
    for tried, answer in zip(turns[::2], turns[1::2], strict=True):
        if (score := re.match(r"Sharpe ratio: (-?\d+\.\d+)", answer)) and (window := WINDOW.search(tried)):
            scores[int(window[1])] = float(score[1])
    best_first = sorted(scores, key=scores.__getitem__, reverse=True)
    nearby = (near for best in best_first for near in (best * 2, best // 2, best + 1))
    untried = next((near for near in nearby if 2 <= near <= 250 and near not in scores), None)
    return WINDOW.sub(f"window = {untried}", code) if untried else code
