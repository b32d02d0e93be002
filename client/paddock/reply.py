"""What came of a job."""

from . import display
from .codec.replies import unpack
from .records import Event, JobError, Lookahead, Placebo, Record, ReplyData, Usage

__all__ = ["Event", "JobError", "Lookahead", "Placebo", "Record", "Reply", "Usage", "unpack"]


class Reply(ReplyData):
    """A job's reply. `params` is what this client sent with the job, and `fields` is the reply as a dict."""

    def feedback(self, limit: int = 2000) -> str:
        """What happened and what to fix, in at most `limit` characters, for the model's next prompt."""
        return display.feedback(self, limit)

    def __repr__(self) -> str:
        return display.one_line(self)

    def _repr_html_(self) -> str:
        return display.html(self)
