"""What the client raises. A job that goes wrong raises nothing: its reply says so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .jobs import Job
    from .reply import Reply


class Error(Exception):
    """The base of the errors below.

    One that ends a wait loses nothing: `Client.wait` takes each of `jobs`.
    """

    jobs: Sequence[Job] = ()  # still unanswered
    replies: Sequence[Reply] = ()  # those of a `map` or `sweep` that did come


class Unavailable(Error, ConnectionError):
    """Redis cannot be reached, or refused the login, or a private worker did not start."""


class RedisRefused(Error):
    """Redis answered with an error, as when it is full or its ACL forbids a command."""


class NotFound(Error, LookupError):
    """There is no such frame or dead letter."""


class Timeout(Error, TimeoutError):
    """A wait ran out of time. Its jobs go on."""


class NoWorker(Timeout):
    """A wait ended with no worker alive on the queue. Its jobs stay queued."""


class NoWorkerWarning(RuntimeWarning):
    """A wait goes on with no worker alive on the queue."""
