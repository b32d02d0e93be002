"""Which of an archive's policies a private worker may be given.

An archive comes from anywhere. Its policies may choose the rules of the scan and the builtins, as the
built-in `script` does. All that the kernel enforces, and all that is imported before it does, stays local.
"""

import json
from pathlib import Path

from .archive import Refused
from .source import PolicyDocument

_RULES = (
    "scan",
    "whitelist",
    "classes",
    "allow_unlisted",
    "imports",
    "forbidden_imports",
    "builtins",
    "forbidden_calls",
    "forbidden_attributes",
)
_WIDENING = ("read_paths", "python_path")


def write_missing(
    archived: dict[str, PolicyDocument], local: dict[str, PolicyDocument], own: list[str], folder: Path
) -> list[Path]:
    """Writes a file for each policy that differs here. `own` names those that --policies gave."""
    written: list[Path] = []
    for name, document in archived.items():
        if name in own:
            continue
        for key in _WIDENING:
            if document.get(key):
                raise Refused(
                    f"its policy {name} would let jobs read {json.dumps(document[key]):.300} (`{key}`). "
                    f"If they should, write a policy named {name} yourself, and give it with --policies"
                )
        if document != local.get(name):
            rules = {key: document[key] for key in _RULES if key in document}
            written.append(folder / f"{len(written)}.json")
            written[-1].write_text(json.dumps({"v": 1, "name": name, "extends": "research"} | rules))
    return written
