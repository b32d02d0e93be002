"""What the client raises. A job that goes wrong raises nothing: its reply says so."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """The base of the errors below.

    One that ends a wait loses nothing: `Client.wait` takes each of `jobs`.
    """

    # Every layer raises these errors, so this module cannot import the classes of these items.
    jobs: Sequence[Any] = ()  # each `Job` that is still unanswered
    replies: Sequence[Any] = ()  # each `Reply` of a `map` or `sweep` that did come


class Unavailable(Error, ConnectionError):
    """Redis cannot be reached, or refused the login, or a private worker did not start."""


class RedisRefused(Error):
    """Redis answered with an error, as when it is full or its ACL forbids a command."""

    code: str = ""  # the first word of Redis's error, such as OOM or NOPERM


class NotFound(Error, LookupError):
    """There is no such frame, dead letter or job, or the job's reply has expired."""


class Timeout(Error, TimeoutError):
    """A wait ran out of time. Its jobs go on."""


class NoWorker(Timeout):
    """A wait ended with no worker alive on the queue. Its jobs stay queued."""


class NoWorkerWarning(RuntimeWarning):
    """A wait goes on with no worker alive on the queue."""
