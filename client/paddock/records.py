"""The maps that Redis gives, as objects. docs/protocol.md describes the fields of a reply."""

from typing import Any


class Record(dict[str, Any]):
    """A map from Redis. Its fields read as attributes too, and those of later releases are kept."""

    def __getattr__(self, name: str) -> Any:
        if name in self or name in type(self).__annotations__:
            return self.get(name)
        raise AttributeError(f"{type(self).__name__} has no field {name!r}")


class Event(Record):
    layer: str
    rule: str
    subject: str | None
    line: int | None
    message: str


class JobError(Record):
    type: str
    message: str
    line: int | None
    traceback: str
    hint: str | None


class Lookahead(Record):
    verdict: str
    first: str | None
    column: str | None
    cuts: Any
    covered: list[str] | None
    uncovered: list[str] | None
    reason: str | None


class Placebo(Record):
    verdict: str
    score: float | None
    noise: float | None
    p_value: float | None
    runs: int
    uncovered: list[str] | None
    reason: str


class Usage(Record):
    queue_ms: float
    run_ms: float
    cpu_ms: float
    peak_memory_mb: float


class ReplyData:
    """The fields of a reply as attributes. `Reply` adds the ways to show them."""

    def __init__(self, fields: dict[str, Any], params: dict[str, Any] | None = None) -> None:
        self.fields = fields
        self.params = params or {}
        self.id: str = fields["id"]
        self.run: str = fields["run"]
        self.iteration: int = fields["iteration"]
        self.status: str = fields["status"]
        self.attempt: int = fields.get("attempt", 1)
        self.replay: int = fields.get("replay", 0)
        self.meta: dict[str, Any] | None = fields.get("meta")
        self.preview: str = fields.get("preview") or ""
        self.stdout: str = fields.get("stdout") or ""
        self.stderr: str = fields.get("stderr") or ""
        self.error = JobError(fields["error"]) if fields.get("error") else None
        self.events = [Event(event) for event in fields.get("events") or ()]
        self.artifacts: dict[str, bytes] = fields.get("artifacts") or {}
        self.lookahead = Lookahead(fields["lookahead"]) if fields.get("lookahead") else None
        self.placebo = Placebo(fields["placebo"]) if fields.get("placebo") else None
        self.notes: list[str] = fields.get("notes") or []
        self.kept: str | None = fields.get("kept")
        self.dropped: dict[str, int] = fields.get("dropped") or {}  # bytes that a full Redis could not take
        self.usage = Usage(fields.get("usage") or {})
        self.provenance: dict[str, Any] | None = fields.get("provenance")

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def leaks(self) -> bool:
        """Whether a check found a leak. False is no proof of none: see each check's verdict."""
        return any(check and check.verdict == "leak" for check in (self.lookahead, self.placebo))

    @property
    def value(self) -> Any:
        """The job's value, with DataFrames, Series and arrays as themselves. None unless the job is `ok`."""
        value = self.fields.get("value")
        if isinstance(value, ValueError):
            raise ValueError(f"cannot read the value of job {self.id}: {value}")
        return value

    @property
    def charts(self) -> dict[str, bytes]:
        """The artifacts that are PNG images."""
        return {name: data for name, data in self.artifacts.items() if data.startswith(b"\x89PNG\r\n\x1a\n")}
