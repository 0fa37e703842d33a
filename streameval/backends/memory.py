"""State that stays in this process."""

from collections.abc import Callable, Iterable
from weakref import ReferenceType

from streameval.alarms.callbacks import AlarmCallback
from streameval.backends.announced import Announced
from streameval.backends.backend import Status, Watcher
from streameval.backends.terms import Terms
from streameval.counts import commands
from streameval.counts.state import MonitorState
from streameval.errors import Reason, logger
from streameval.event import Event
from streameval.join.join import Join
from streameval.runtime import forks
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock, Tripwire
from streameval.settings import Settings
from streameval.sink import LockedSink, Sink
from streameval.stores.schema import Schema

EXPIRED_AT_A_TIME = 1000


class MemoryBackend(forks.ForkAware):
    store_id = None
    announced = Announced()
    watcher: "ReferenceType[Watcher] | None" = None

    def __init__(
        self, name: str, settings: Settings, clock: Clock, on_alarm: AlarmCallback
    ) -> None:
        self._name, self._clock, self._on_alarm = name, clock, on_alarm
        self._terms = Terms(settings, Schema.of(settings))
        self._forked, on_alarm.count_error = False, self.count_error
        self.lock = Lock()
        self.lock.deliver = self._deliver
        self.tripwire = Tripwire(self.lock, self._notice_fork)
        positive = settings.index_of(settings.positive)
        self.state = MonitorState(len(settings.classes), positive, clock, self.lock)
        self.state.max_slices = settings.max_slices
        self.state.configure(settings.plan(), clock.latest)
        self._join = Join(self.state, self.state.join_counts, settings.join())
        self.sink: Sink = LockedSink(self.lock, self._join, self.tripwire)
        self.local_state = self.state
        self.watch_forks()
        self.tripwire.is_armed = forks.is_uwsgi_master()

    def current(self) -> tuple[MonitorState, Terms]:
        return self.state, self._terms

    def record_batch(self, chunks: Iterable[list[Event]], *, may_wait: bool) -> None:
        for events in chunks:
            self.sink.record_all(events)

    def command(self, command: commands.Command) -> None:
        self.tripwire.trip()
        with self.lock:
            commands.apply(command, self.state)

    def claim(self, timeout: float) -> None:
        pass

    def count_error(self, reason: Reason) -> None:
        with self.lock:
            self.state.count_error(reason, 1)

    def refresh(self) -> Callable[[float], None]:
        self.tripwire.trip()
        now = self._clock.read()
        # A signal handler may have interrupted the join half-way through an event.
        while now >= self._join.due and not self.lock.is_held_here():
            with self.lock:
                self._join.expire(now, EXPIRED_AT_A_TIME)
        return lambda seconds: None

    def wait_until_read(self) -> None:
        pass

    def unread_reason(self) -> None:
        return None

    def status(self) -> Status:
        self._on_alarm.report_if_stuck()
        with self.lock:
            return Status(up=True, buffered=0, errors=dict(self.state.errors))

    def flush(self, timeout: float) -> None:
        self.refresh()

    def flush_at_exit(self, seconds: float) -> None:
        pass

    def close(self) -> None:
        pass

    def abandon(self) -> None:
        pass

    def _deliver(self) -> None:
        self.tripwire.trip()  # first, as noticing a fork drops what is queued
        self._on_alarm.take(self.state.transitions, self._terms.change_of)
        self._on_alarm.deliver_here()

    def _notice_fork(self) -> None:
        forks.notice()
        forked, self._forked = self._forked, False
        if forked:
            logger.warning(
                "monitor %r is in use after a fork, so each process counts and joins on its own. "
                "Give it store='sqlite:///PATH' or store='redis://HOST' to share one state.",
                self._name,
            )
            self._on_alarm.on_use()
            self._on_alarm.start_judging()
        self.tripwire.is_armed = forks.is_uwsgi_master()  # so that a worker's first call comes here

    def before_fork(self) -> None:
        self.lock.__enter__()  # so that the child's copy is not half-way through an event

    def after_fork_in_parent(self) -> None:
        self.lock.__exit__()

    def after_fork_in_child(self) -> None:
        self.lock.reset()
        self._forked = self.tripwire.is_armed = True

    def after_unnoticed_fork(self) -> None:
        self._forked = self.tripwire.is_armed = True
