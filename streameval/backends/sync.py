"""The background thread's work on a shared store: send, read, expire and compact."""

import time
from collections.abc import Callable

from streameval.backends.announced import Usage, describe
from streameval.backends.clock_sync import ClockSync, Correction
from streameval.backends.expiry import ExpiryLimit
from streameval.backends.log_reader import LogReader
from streameval.backends.writer import Writer
from streameval.errors import QUIET_SECONDS, Reason
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores.profiles import Profile, Schema
from streameval.stores.store import Busy, Full, Receipt, Refused, RolledBack, Store, Vanished

EXPIRY_SECONDS = 0.5  # spent on expiry in one round
SLOW_SECONDS = 1.0  # a store that took so long to answer may have kept others waiting too


class Sync:
    """One connection's life. Only one thread calls its methods, which raise the store's errors."""

    def __init__(
        self,
        name: str,
        store: Store,
        schema: Schema,
        profile: Profile | None,
        writer: Writer,
        clock: Clock,
        lock: Lock,
        report: Callable[[Reason, str], None],
    ) -> None:
        self.store, self._schema, self._profile, self._writer = store, schema, profile, writer
        self._clock, self._report = clock, report
        self._clock_sync = ClockSync(clock, self._correct_times)
        self._expiry = ExpiryLimit(clock)
        self.reader = LogReader(name, schema, store, clock, self._clock_sync, lock, self._lost)
        self.has_announced = False
        self.folded = 0  # of this process's events, how many its replica has
        self._skew_report_due = 0.0

    def exchange(self) -> None:
        self.reader.silence.longest = 0.0
        try:
            try:
                self._exchange()
            except Vanished as error:  # emptied, replaced, rolled back or just upgraded
                self._disconnect_after(error)
                self._exchange()
        except Exception as error:
            self._expiry.interrupt()
            self._disconnect_after(error)
            raise
        self._expiry.confirm_contact(self.reader.read_at)

    def disconnect(self) -> None:
        self.reader.is_open = False
        self.store.close()

    def seconds_to_expiry(self) -> float:
        return self.reader.due - self._clock.latest

    def _disconnect_after(self, error: Exception) -> None:
        if isinstance(error, RolledBack):
            self.reader.note_loss()
        if not isinstance(error, Busy):
            self.disconnect()

    def _exchange(self) -> None:
        reader, writer = self.reader, self._writer
        is_level = self._prepare()
        give_up_expiry = time.monotonic() + EXPIRY_SECONDS
        while True:
            try:
                self._announce()
                has_sent = self._send()
            except Busy:
                reader.catch_up()  # reading needs no lock
                raise
            except Full:
                self._make_room()
                raise
            if has_sent or not is_level:
                reader.catch_up()
            is_level = True
            if self._expiry_limit() < reader.due or time.monotonic() > give_up_expiry:
                break
        self.folded = writer.sent
        writer.forget_errors(reader.replica.position)
        reader.compact()

    def _prepare(self) -> bool:
        """Make sure of the store and of the time before writing. Says whether it read the log."""
        reader, is_first = self.reader, not self.reader.has_read
        must_read = is_first or not reader.is_open or self._clock_sync.is_stale
        if not reader.is_open:
            reader.open(create=self._profile is not None)
        if must_read:
            reader.catch_up()
        if is_first:
            self._expiry.start(reader.replica.presence)
        self._report_skew()
        return must_read

    def _announce(self) -> None:
        """The settings go first and alone, as the events that follow may depend on them."""
        profile, reader, now = self._profile, self.reader, self._clock.read()
        if not profile or (self.has_announced and reader.replica.announced.is_recent(profile, now)):
            return
        self._check_memory(profile)
        self._upgrade_to(profile.version_needed)
        with reader.silence:
            receipt = self._writer.announce(self.store, profile, reader.version)
        self._accept(receipt)
        self.has_announced = True
        reader.catch_up()
        if profile not in reader.replica.announced:  # another newcomer took the room first
            self._check_memory(profile)

    def _check_memory(self, profile: Profile) -> None:
        replica = self.reader.replica
        before, after = replica.announced, replica.announced.including(profile, self._clock.latest)
        usage = Usage.of(replica.state)
        slices = max(usage.slices, before.most_slices())
        if profile in before and not 0 < slices < (profile.max_slices or 0):
            return  # it asks for nothing new
        usage = usage._replace(slices=max(slices, profile.max_slices or 0))
        if refusal := after.memory_refusal(self._schema, usage):
            raise Refused(
                f"every process would have to keep up {describe(profile)} beside the settings that "
                f"are stored, and {refusal}. `streameval settings` lists and drops stored settings"
            )

    def _send(self) -> bool:
        """Send up to `max_write` events, in as many writes as they need. False if none was due."""
        writer = self._writer
        if not (writer.has_news or self._expiry_limit() >= self.reader.due):
            return False
        enough = writer.sent + self.store.max_write
        self._send_one()
        while writer.has_backlog and writer.sent < enough:
            self._send_one()
        return True

    def _send_one(self) -> None:
        writer, reader, store = self._writer, self.reader, self.store
        feedback = reader.replica.state.feedback
        switched_at = None if feedback is None else feedback.switched_at
        limit = self._expiry_limit()  # first: the write then has every label that came before it
        self._upgrade_to(
            writer.prepare(store.max_write, store.max_ids(reader.version), switched_at)
        )
        with reader.silence:
            receipt = writer.send(store, reader.version, limit)
        self._accept(receipt)

    def _upgrade_to(self, version: int) -> None:
        if version > self.reader.version:
            self.reader.upgrade(version)

    def _accept(self, receipt: Receipt) -> None:
        if receipt.join_was_lost:
            self._lost()

    def _expiry_limit(self) -> float:
        if self._clock.is_system and self.reader.silence.longest > SLOW_SECONDS:
            self._expiry.interrupt()
        return self._expiry.read(self.reader.replica.presence)

    def _make_room(self) -> None:
        """A full store still takes deletions, and without them it would stay full."""
        if self._clock.read() >= self.reader.due:
            with self.reader.silence:
                self._writer.send_expiry(self.store, self.reader.version)
        self.reader.catch_up()
        self.reader.compact()

    def _lost(self) -> None:
        self._report(
            Reason.STATE_LOST,
            f"{self.store.description} has lost state that was written to it; "
            "counting goes on from what is left",
        )

    def _correct_times(self, correction: Correction) -> None:
        self._writer.edit_unsent(correction.apply)

    def _report_skew(self) -> None:
        """Again and again, so that an alert on the count's rise lasts as long as the fault."""
        seconds = self._clock.correction
        if seconds and time.monotonic() >= self._skew_report_due:
            self._skew_report_due = time.monotonic() + QUIET_SECONDS
            gap = f"{abs(seconds):,.0f} s {'behind' if seconds > 0 else 'ahead of'}"
            self._report(
                Reason.CLOCK_SKEW,
                f"this host's clock is {gap} that of {self.store.description}, "
                "so the monitor goes by the store's",
            )
