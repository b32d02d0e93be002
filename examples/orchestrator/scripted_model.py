"""A scripted stand-in for a language model, so that the example needs no key and no network.

Its first drafts have faults that models make. After that it goes by the conversation alone: it deletes the
lines that were rejected, rewrites what looks ahead, and offers each of its refinements once.
"""

import re

DRAFTS = {
    "above its moving average": 'import os\nresult = position = (close > features["average"]).astype(float)',
    "has risen": 'result = position = (features["change"].shift(-1) > 0).astype(float)',
    "unusually low": (
        'import requests\nlow = features["average"] - features["spread"]\n'
        "result = position = (close < low).astype(float)"
    ),
}
REFINEMENTS = [
    'result = position = position.where(features["volatility"] < features["usual_volatility"], 0)',
    "result = position = position.rolling(5, min_periods=1).mean()",
    "result = position = position * 2 - 1",
    'result = position = position * (features["usual_volatility"] / features["volatility"]).clip(0, 1)',
]


def scripted_stand_in(messages: list[dict[str, str]]) -> str:
    task, *turns = (message["content"] for message in messages)
    if not turns:
        return next(draft for idea, draft in DRAFTS.items() if idea in task)
    code, feedback = turns[-2:]
    if "status: rejected" in feedback:
        refused = {int(number) for number in re.findall(r"^- line (\d+):", feedback, re.MULTILINE)}
        return "\n".join(line for number, line in enumerate(code.splitlines(), 1) if number not in refused)
    if re.search(r"check:\sleak", feedback) and ".shift(-1)" in code:
        return code.replace(".shift(-1)", "")
    return next((refinement for refinement in REFINEMENTS if refinement not in turns), code)
