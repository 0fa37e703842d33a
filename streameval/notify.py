"""Sends a monitor's notices through Apprise, once to each destination."""

import hashlib
import logging
import secrets
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from streameval.alarms.notices import IN_SLICES, LEASE_SECONDS, QUIET, Delivery, Notice
from streameval.counts import commands
from streameval.durations import format_instant
from streameval.errors import Reason, StoreError
from streameval.reading.reader import Reader
from streameval.reading.view import View
from streameval.report.parts import shown
from streameval.runtime import exits, forks
from streameval.runtime.background import BackgroundLoop

INTERVAL = 2.0
STORE_SECONDS = 5.0
LONGEST_PAUSE = 30.0  # between attempts at a destination that is down
MAX_URLS = 20

real_time = time.time  # a lease must run out even under an injected clock

_sending = threading.local()
for library in ("apprise", "urllib3.connectionpool"):
    logging.getLogger(library).addFilter(lambda _: not getattr(_sending, "is_on", False))


@contextmanager
def _unlogged() -> Iterator[None]:
    """Silences those libraries on this thread, as they may quote a URL or a server's answer."""
    _sending.is_on = True
    try:
        yield
    finally:
        _sending.is_on = False


class Destination:
    """One URL. Messages name it by its position and its service, as the rest is secret."""

    def __init__(self, url: object, position: int, monitor_name: str) -> None:
        try:
            import apprise
        except ModuleNotFoundError as error:
            message = 'notify needs the notify extra: in the clone, pip install ".[notify]"'
            raise ModuleNotFoundError(message, name=error.name) from error
        with _unlogged():
            service = apprise.Apprise.instantiate(url) if isinstance(url, str) else None
        if service is None:
            raise ValueError(
                f"notify URL number {position + 1} is not one URL that Apprise knows, such as "
                "slack://..., mailto://... or json://HOST/PATH for a plain webhook"
            )
        self._service, self._kinds, url = service, apprise.NotifyType, str(url)
        self.description = f"notify URL number {position + 1} ({url.partition(':')[0]})"
        # Slow, so that a store's reader cannot guess a short password from it.
        self.key = hashlib.pbkdf2_hmac(
            "sha256", url.encode(), monitor_name.encode(), 50_000, 12
        ).hex()

    def send(self, title: str, body: str, kind: str) -> bool:
        """Sends on this thread, as the pool of `Apprise.notify` takes no work once Python exits."""
        with _unlogged():
            return bool(
                self._service.notify(
                    body=body, title=title, notify_type=self._kinds(kind), body_format="text"
                )
            )


def destinations_of(urls: str | Iterable[str], monitor_name: str) -> list[Destination]:
    given = list(urls) if isinstance(urls, Iterable) and not isinstance(urls, str) else [urls]
    if len(given) > MAX_URLS:
        raise ValueError(f"notify takes at most {MAX_URLS} URLs")
    made = [Destination(url, position, monitor_name) for position, url in enumerate(given)]
    return list({each.key: each for each in made}.values())


class Courier:
    """Sends to one destination, on a thread of its own, so that a slow one holds up no other."""

    def __init__(self, view: "weakref.ref[View]", destination: Destination, name: str) -> None:
        self._view, self._destination, self._id = view, destination, secrets.token_hex(8)
        self._turn = threading.Lock()
        self._pause = self._retry_at = self._renewed_at = 0.0
        self._loop = BackgroundLoop(f"streameval {name} messages", self._round, lambda: None)
        self._loop.interval, self._loop.may_stop = 0, lambda: True

    def look(self, view: View) -> None:
        """Start sending if something is due, or keep the lease while that goes on."""
        if self._turn.locked():
            if time.monotonic() > self._renewed_at + LEASE_SECONDS / 3:
                self._tell_store(view, holds=True)
        elif time.monotonic() >= self._retry_at and self._next(view):
            self._loop.ask()

    def _round(self) -> bool:
        if (view := self._view()) is not None:
            self.send_due(view, 0)
        return False

    def send_due(self, view: View, seconds: float) -> None:
        """Send what is due, after waiting up to `seconds` for a message that is under way."""
        if not self._turn.acquire(timeout=seconds):
            return
        try:
            if self._next(view) is not None:
                self._send_while_leased(view)
        except StoreError:
            pass  # it stays due, and the store's own log says why
        except Exception as error:
            self._fail(view, type(error).__name__)  # its text might quote the URL
        finally:
            self._turn.release()

    def _send_while_leased(self, view: View) -> None:
        try:
            while self._take_lease(view) and (notice := self._next(view)) is not None:
                if not self._destination.send(*message_of(notice, view.reader)):
                    self._fail(view, "it did not take the message")
                    return
                self._pause = 0
                self._tell_store(view, holds=True, told=notice.number)
        finally:
            self._tell_store(view, holds=False)
            view.backend.flush(STORE_SECONDS)

    def _next(self, view: View) -> Notice | None:
        reader, key = view.reader, self._destination.key
        with view.backend.lock:
            notices, figures = reader.state.notices, [each.figure for each in reader.alarms]
            if notices.is_leased(key, self._id, real_time()):
                return None
            due = notices.due(key, figures, reader.state.clock.latest)
        return next(iter(due), None)

    def _take_lease(self, view: View) -> bool:
        self._tell_store(view, holds=True)
        view.backend.flush(STORE_SECONDS)
        deliveries = view.reader.state.notices.deliveries
        return deliveries.get(self._destination.key, Delivery()).sender == self._id

    def _tell_store(self, view: View, *, holds: bool, told: int = 0) -> None:
        self._renewed_at = time.monotonic()
        view.backend.command(
            commands.delivery(self._destination.key, self._id, told, holds, real_time())
        )

    def _fail(self, view: View, why: str) -> None:
        self._pause = min(max(2 * self._pause, INTERVAL), LONGEST_PAUSE)
        self._retry_at = time.monotonic() + self._pause
        message = f"cannot send to {self._destination.description}: {why}; it stays due for a day"
        view.backend.count_error(Reason.NOTIFY_FAULT)
        view.log.warn(self._destination.key, message)


class Notifier(forks.ForkAware):
    """Looks for due notices every two seconds, until it is closed or nobody holds the view."""

    def __init__(self, view: View, wanted: Sequence[Destination]) -> None:
        self._view, self._name, self._destinations = weakref.ref(view), view.name, wanted
        self._is_closed = False
        self.after_fork_in_child()
        self.watch_forks()
        exits.flush_at_exit(self)
        self.wake()

    def after_fork_in_child(self) -> None:
        """Make new loops. The child's thread starts when it first uses the monitor."""
        self._has_started = False
        self._couriers = [Courier(self._view, each, self._name) for each in self._destinations]
        self._loop = BackgroundLoop(f"streameval {self._name} notices", self._round, lambda: None)
        self._loop.interval, self._loop.may_stop = INTERVAL, lambda: self._view() is None

    after_unnoticed_fork = after_fork_in_child

    def start(self) -> None:
        if not self._has_started:
            self.wake()

    def wake(self) -> None:
        if not (self._is_closed or forks.is_uwsgi_master()):
            self._has_started = True
            self._loop.ask()

    def _round(self) -> bool:
        forks.notice()
        if (view := self._view()) is not None:
            view.refresh()(STORE_SECONDS)
            if view.reader.state.clock.is_system:
                view.keep_judging()
            with suppress(StoreError):  # its buffer is full
                for courier in self._couriers:
                    courier.look(view)
        return False

    def flush_at_exit(self, seconds: float) -> None:
        """Send what is due from this thread, as no other can start once Python is exiting."""
        if (view := self._view()) is not None and not self._is_closed:
            view.refresh()(min(seconds, STORE_SECONDS))
            view.keep_judging()
            view.refresh()(min(seconds, STORE_SECONDS))
            for courier in self._couriers:
                courier.send_due(view, seconds)

    def close(self, seconds: float) -> None:
        self._loop.stop(seconds)
        self.flush_at_exit(seconds)
        self._is_closed = True
        self._loop.stop(0)


def message_of(notice: Notice, reader: Reader) -> tuple[str, str, str]:
    """The title, the body and Apprise's type."""
    figure = notice.figure.replace("_", " ")
    incident = reader.alarm_reader.incident_of(notice)
    if notice.level == QUIET:
        title, kind = f"The {figure} alarm of {reader.name} has closed", "success"
        lines = [f"It closed at {format_instant(notice.time)}."]
    else:
        where = " in a slice" * (notice.level == IN_SLICES)
        title, kind = f"The {figure} alarm of {reader.name} is open{where}", "failure"
        lines = [f"It opened at {format_instant(notice.time)}."]
    if incident is not None:
        lines += incident.sentences()
    return shown(title, 400), "\n".join(shown(line, 500) for line in lines), kind
