"""A reply as text for a prompt or a terminal, and as HTML for a notebook. The job's own text stays text."""

import base64
from html import escape
from typing import NamedTuple

from . import repeats
from .codec.text import printable, shorten
from .records import Event, JobError, Lookahead, Placebo, ReplyData

_MOST_EVENTS = 12
_MOST_COVERED = 6
_LEAST_LIMIT = 100
_HTML_ROOM = 10_000  # characters for each part
_NOTHING_MORE = "found nothing more"  # A model must not read "clean" beside the other check's leak.
_CUT = "\n[…]\n"


class _Part(NamedTuple):
    title: str
    text: str
    tail: float = 0  # how much of the room its end gets, when it must be cut


def _fit(part: _Part, room: int) -> str:
    text = part.text if len(part.text) <= 4 * room else part.text[: 2 * room] + part.text[-2 * room :]
    text = printable(text.replace("\r\n", "\n")).strip("\n").rstrip()
    if len(text) <= room and len(part.text) <= 4 * room:
        return text
    tail = int((room - len(_CUT)) * part.tail)
    return text[: room - len(_CUT) - tail] + _CUT + text[-tail:] if tail > 0 else text[: room - 1] + "…"


def _at(line: int | None) -> str:
    return f"line {line}: " if line else ""


def _error_text(error: JobError) -> str:
    return f"{_at(error.line)}{error.type}: {error.message}"


def _events_text(events: list[Event]) -> str:
    lines = list(dict.fromkeys(f"- {_at(e.line)}{shorten(e.message or '', 400)} [{e.rule}]" for e in events))
    if len(lines) > _MOST_EVENTS:
        lines[_MOST_EVENTS:] = [f"- and {len(lines) - _MOST_EVENTS} more"]
    return "\n".join(lines)


def _lookahead_text(check: Lookahead, reply: ReplyData) -> str:
    if check.verdict != "clean":
        where = (f" from {check.first}" if check.first else "") + (
            f" in {check.column}" if check.column else ""
        )
        return f"{check.verdict}{where}" + (f": {check.reason}" if check.reason else "")
    if reply.leaks:
        return _NOTHING_MORE
    covered = check.covered or []
    names = ", ".join(covered[:_MOST_COVERED]) + (", …" if len(covered) > _MOST_COVERED else "")
    # A reason already names what was and was not covered.
    parts = [check.reason or (names and f"this covers {names}")]
    if not reply.placebo or reply.placebo.verdict != "clean":
        parts.append("only the placebo check sees a trade on its own bar's close")
    word = "clean in part" if check.uncovered or len(parts) > 1 else "clean"
    return ": ".join(filter(None, [word, "; ".join(filter(None, parts))]))


def _placebo_text(check: Placebo, reply: ReplyData) -> str:
    if check.verdict != "clean":
        return f"{check.verdict}: {check.reason}"
    if reply.leaks:
        return _NOTHING_MORE
    skill = f"; the p-value of the score is {check.p_value:.2g}" if check.p_value else ""
    return f"{'clean in part' if check.uncovered else 'clean'}: {check.reason}{skill}"


def _parts(reply: ReplyData) -> list[_Part]:
    """What there is to tell, the most useful first."""
    error = reply.error
    # A rejection's error is its events joined. Elsewhere an event may say what the error or the verdict does.
    problem = _error_text(error) if error and not (reply.status == "rejected" and reply.events) else ""
    lookahead = _lookahead_text(reply.lookahead, reply) if reply.lookahead else ""
    placebo = _placebo_text(reply.placebo, reply) if reply.placebo else ""
    told = problem + lookahead + placebo
    events = _events_text([event for event in reply.events if not event.message or event.message not in told])
    told += events
    hints = [line for line in ((error and error.hint) or "").splitlines()[:_MOST_EVENTS] if line not in told]
    traceback = ((error and error.traceback) or "").removeprefix("Traceback (most recent call last):\n")
    if reply.status == "ok" and reply.preview == "None" and not (reply.stdout or reply.artifacts):
        hints = ["The code gave nothing back. Set `result` outside any function, or print."]
    parts = [
        _Part("error", problem),
        _Part("hint", "\n".join(hints)),
        _Part("look-ahead check", lookahead),
        _Part("placebo check", placebo),
        _Part("events", events),
        _Part("notes", "\n".join(reply.notes)),
        _Part("value", reply.preview),
        _Part("traceback", traceback, 0.9),
        _Part("stdout", reply.stdout, 0.7),
        _Part("stderr", repeats.fold(reply.stderr), 0.7),
        _Part("files", ", ".join(reply.artifacts)),
    ]
    return [part for part in parts if part.text and not part.text.isspace()]


def _section(part: _Part, room: int) -> str:
    text = _fit(part, room - len(part.title) - 3)
    return f"\n{part.title}:" + ("\n" if "\n" in text or part.title == "events" else " ") + text


def feedback(reply: ReplyData, limit: int) -> str:
    if limit < _LEAST_LIMIT:
        raise ValueError(f"feedback needs a limit of at least {_LEAST_LIMIT} characters")
    head = f"status: {shorten(printable(reply.status), 20)}"
    room = limit - len(head)
    parts = _parts(reply)[: room // 60]
    # Short parts come whole, and the long ones share what is left, so a flood of output hides no error.
    sections = {}
    for done, part in enumerate(sorted(parts, key=lambda part: len(part.text))):
        sections[part.title] = _section(part, room // (len(parts) - done))
        room -= len(sections[part.title])
    return head + "".join(sections[part.title] for part in parts)


def one_line(reply: ReplyData) -> str:
    gist = _error_text(reply.error) if reply.error else reply.preview
    gist = shorten(printable(gist.partition("\n")[0][:200]), 100)
    return f"<Reply {reply.status} {reply.run}:{reply.iteration}:{reply.id}{gist and ' '}{gist}>"


def html(reply: ReplyData) -> str:
    colour = "#1a7f37" if reply.ok else "#cf222e"
    where = f"{reply.run} · iteration {reply.iteration} · {reply.id} · {reply.usage.run_ms or 0:,.1f} ms"
    blocks = [f'<b style="color:{colour}">{escape(reply.status)}</b> <small>{escape(where)}</small>']
    value = reply.fields.get("value")
    for part in _parts(reply):
        if part.title == "value" and hasattr(value, "to_html") and value is not None:
            body = value.to_html(max_rows=20, max_cols=20, show_dimensions=True, notebook=True, escape=True)
        else:
            body = f'<pre style="margin:0;white-space:pre-wrap">{escape(_fit(part, _HTML_ROOM))}</pre>'
        blocks.append(f'<div style="margin-top:.5em"><small>{part.title}</small>{body}</div>')
    for name, image in reply.charts.items():
        source = "data:image/png;base64," + base64.b64encode(image).decode()
        blocks.append(f'<div><img alt="{escape(name)}" src="{source}" style="max-width:100%"></div>')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'
