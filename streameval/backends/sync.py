"""The background thread's work on a shared store: send, read, expire and compact."""

import time
from collections.abc import Callable
from math import inf

from streameval.backends.announced import Announced, Usage, describe
from streameval.backends.clock_sync import ClockSync, Correction
from streameval.backends.duties import Demand, Duties
from streameval.backends.expiry import LONG_AGO, ExpiryLimit
from streameval.backends.log_reader import LogReader
from streameval.backends.member import Member
from streameval.backends.tenure import Tenure
from streameval.backends.terms import Terms
from streameval.backends.writer import Writer
from streameval.errors import QUIET_SECONDS, Reason, logger
from streameval.runtime.background import INTERVAL
from streameval.runtime.clock import Clock
from streameval.runtime.lock import Lock
from streameval.stores import format
from streameval.stores.profiles import Profile
from streameval.stores.store import Busy, Full, Receipt, Refused, RolledBack, Store, Vanished

EXPIRY_SECONDS = 0.5  # spent on expiry in one round
ATTEMPTS = 5  # in a deploy, others may upgrade, grow and take over a monitor in quick succession
SLOW_SECONDS = 1.0  # a store that took so long to answer may have kept others waiting too


class Sync:
    """One connection's life. Only one thread calls its methods, which raise the store's errors."""

    def __init__(
        self,
        member: Member,
        store: Store,
        writer: Writer,
        demand: Demand,
        clock: Clock,
        lock: Lock,
        report: Callable[[Reason, str], None],
    ) -> None:
        self.store, self._member, self._writer = store, member, writer
        self._clock, self._report = clock, report
        self._clock_sync = ClockSync(clock, self._correct_times)
        self._expiry = ExpiryLimit(clock)
        self.reader = LogReader(member, store, clock, self._clock_sync, lock, self._lost)
        self.tenure = Tenure(store)
        self.duties = Duties(member, self.reader, demand, clock)
        self.folded = 0  # of this process's events, how many are in the store and in any counts
        self._skew_report_due = 0.0
        self._compared: Terms | None = None
        self._without_room: Announced | None = None
        self._position, self._predictions, self._quiet_since = -1, -1, clock.latest

    @property
    def _terms(self) -> Terms:
        return self.reader.replica.terms

    def exchange(self) -> None:
        self.reader.silence.longest = 0.0
        try:
            for attempts_left in reversed(range(ATTEMPTS)):
                try:
                    self._exchange()
                    break
                except Vanished as error:  # emptied, replaced, rolled back or just changed
                    if not attempts_left:
                        raise
                    self._disconnect_after(error)
        except Exception as error:
            if not isinstance(error, Busy):
                self.tenure.interrupt()
            self._expiry.interrupt()
            self._disconnect_after(error)
            raise
        self._expiry.confirm_contact(self.reader.read_at)

    def disconnect(self) -> None:
        self.reader.is_open = False
        self.store.close()

    def seconds_to_expiry(self) -> float:
        return self.reader.due - self._clock.latest if self._may_expire else inf

    @property
    def slowdown(self) -> int:
        """How many times less often than a lone process it should write."""
        lease = self.reader.lease
        return lease.record.slowdown if lease.is_live else 1

    @property
    def _may_expire(self) -> bool:
        """Only the log tells whether others on the same clock are holding labels back."""
        return self.reader.keeps_counts or not self._clock.is_system

    def _disconnect_after(self, error: Exception) -> None:
        if isinstance(error, RolledBack):
            self.reader.note_loss()
        if not isinstance(error, Busy):
            self.disconnect()

    def _exchange(self) -> None:
        reader, writer = self.reader, self._writer
        if writer.outbox.size:
            self.duties.note_recording()
        is_level = self._prepare()
        give_up_expiry = time.monotonic() + EXPIRY_SECONDS
        while True:
            try:
                self._announce()
                has_sent = self._send()
                with reader.silence:
                    self.tenure.renew(self._terms)
                    if self.tenure.is_leaving and not writer.outbox.size:
                        self.tenure.release()
            except Busy:
                reader.catch_up()  # reading needs no lock
                raise
            except Full:
                self._make_room()
                raise
            if (has_sent and self._may_expire) or not is_level:
                reader.catch_up()
            is_level = True
            if self._expiry_limit() < reader.due or time.monotonic() > give_up_expiry:
                break
        self.folded = writer.sent
        writer.forget_errors(reader.replica.position)
        self._log_difference()
        self._note_traffic()
        self.duties.end_round(has_sent_all=not writer.outbox.size)

    def _prepare(self) -> bool:
        """Make sure of the store and of the time before writing. Says whether it read the log."""
        reader, is_first = self.reader, not self.reader.has_reached
        must_read = not (reader.has_read and reader.is_open) or self._clock_sync.is_stale
        if not reader.is_open:
            reader.open()
        if must_read:
            self.duties.begin_round(is_first=is_first)
        if is_first and reader.has_read:
            self._expiry.start(reader.replica.presence)
        elif is_first and self._clock.is_system:  # the lease shows that others are running
            self._expiry.interrupt()
        self._report_skew()
        return must_read

    def _announce(self) -> None:
        """Have every process maintain what the service and this process need, before any event."""
        member, service = self._member, self._terms.service
        is_active = not member.is_guest or self._writer.outbox.size
        if service and is_active and self.reader.replica.announced.service != service.profile:
            self._send_profile(service.profile, is_service=True)
        if member.is_guest:
            return
        if not member.has_announced:
            self._check_memory()
        now, is_first = self._clock.read(), not (member.has_announced or service)
        for part in self._terms.profile.parts():
            announced = self.reader.replica.announced
            if announced is not self._without_room and (
                is_first or not announced.is_recent(part, now)
            ):
                if part not in announced and (refusal := self._memory_refusal()):
                    self._without_room = announced
                    logger.warning("monitor %r: %s", member.name, refusal)
                else:
                    self._send_profile(part, is_service=False)
        member.has_announced = True

    def _send_profile(self, profile: Profile, *, is_service: bool) -> None:
        self._upgrade_to(profile.version_needed)
        since = self._writer.oldest_time()
        if is_service and profile.feedback:  # it can count all that follows the last prediction
            since = min(since, self._note_traffic())
        notes = {"profile": [profile.to_json(), since], "is_service": is_service}
        with self.reader.silence:
            receipt = self._writer.send_notes(self.store, self.reader.version, self._terms, notes)
        self._accept(receipt)
        self.reader.catch_up()
        if not self.reader.keeps_counts:  # the outline will have it, but perhaps not yet
            replica = self.reader.replica
            replica.announced = replica.announced.including(profile, since, is_service=is_service)

    def _note_traffic(self) -> float:
        """Returns since when this process has seen no new prediction in the store."""
        replica = self.reader.replica
        # Without the counts, any entry may be one.
        predictions = sum(replica.state.whole.predictions()) if self.reader.has_read else -1
        is_same = predictions == self._predictions >= 0 or replica.position == self._position
        self._position, self._predictions = replica.position, predictions
        if not is_same:
            self._quiet_since = self._clock.read()
        return self._quiet_since

    def _check_memory(self) -> None:
        if refusal := self._memory_refusal():
            raise Refused(refusal)

    def _memory_refusal(self) -> str | None:
        """Why this process's settings do not fit beside the stored ones, if they do not."""
        replica, terms, member = self.reader.replica, self._terms, self._member
        before = after = replica.announced
        for part in terms.profile.parts():
            after = after.including(part, self._clock.latest)
        usage, schema = Usage.of(replica.state), member.grown(terms.schema)
        limits = [
            each.max_slices for each in ([terms.profile] if terms.service else before.profiles)
        ]
        slices = max([usage.slices, *limits])
        wanted = max(slices, terms.own.max_slices if member.may_take_over else 0)
        if (after.plan(), schema, wanted) == (before.plan(), terms.schema, slices):
            return None
        why = after.memory_refusal(schema, usage._replace(slices=wanted))
        return why and (
            f"every process would have to maintain {describe(terms.profile)} beside the settings "
            f"that are stored, and {why}. `streameval settings` lists and drops stored settings"
        )

    def _log_difference(self) -> None:
        if self._terms is not self._compared:
            earlier, self._compared = self._compared, self._terms
            difference = self._terms.difference()
            if difference and difference != (earlier and earlier.difference()):
                logger.warning("monitor %r: %s", self._member.name, difference)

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
        limit = self._expiry_limit()  # first: the write then has every label that came before it
        write = writer.next_write(store.max_write, store.max_ids(reader.version))
        predicts = write.predicts
        if predicts or write.events:
            self._grow()
        if predicts:
            self._claim()
        prepared = writer.prepare(self._terms, reader.switched_at)
        self._upgrade_to(format.version_needed(prepared.events, prepared.command))
        if prepared.terms is not self._terms:
            raise Vanished("the monitor has changed")
        with reader.silence:
            receipt = writer.send(store, reader.version, prepared, limit)
        self._accept(receipt)

    def _grow(self) -> None:
        """Add this process's classes and slice names."""
        while (schema := self._member.grown(self._terms.schema)) is not self._terms.schema:
            self.reader.upgrade(schema, self.reader.version)
        self._member.has_recorded = True

    def _claim(self) -> None:
        """Hold the service's arguments or, if nobody does, put this process's in their place."""
        reader, tenure, terms = self.reader, self.tenure, self._terms
        tenure.has_predicted = True
        is_service = terms.service and terms.service.profile == terms.own
        with reader.silence:
            may_take_over = self._member.may_take_over and not is_service and tenure.is_vacant()
        if may_take_over:
            reader.load_counts()  # first, so that the others get the new outline at once
            with reader.silence:
                has_taken_over = tenure.take_over(self._terms, self._clock.read())
            if has_taken_over:
                logger.info("monitor %r: this process's arguments now apply", self._member.name)
                reader.open()
                reader.catch_up()
                self._announce()
        with reader.silence:
            tenure.renew(self._terms)

    def _upgrade_to(self, version: int) -> None:
        if version > self.reader.version:
            self.reader.upgrade(self._terms.schema, version)

    def _accept(self, receipt: Receipt) -> None:
        if not self.reader.keeps_counts:
            self.reader.replica.position = receipt.position
        if receipt.join_was_lost:
            self._lost()

    def _expiry_limit(self) -> float:
        if self._clock.is_system and self.reader.silence.longest > SLOW_SECONDS:
            self._expiry.interrupt()
        if not self._may_expire:
            return LONG_AGO
        # Where workers write less often, a label waits longer in their buffers.
        lag = INTERVAL * (self.slowdown - 1) * self._clock.is_system
        return self._expiry.read(self.reader.replica.presence) - lag

    def _make_room(self) -> None:
        """A full store still takes deletions, and without them it would stay full."""
        if self._clock.read() >= self.reader.due:
            with self.reader.silence:
                self._writer.send_expiry(self.store, self.reader.version, self._terms)
        self.reader.catch_up()
        self.duties.end_round(has_sent_all=False)

    def _lost(self) -> None:
        self._report(
            Reason.STATE_LOST,
            f"{self.store.description} has lost state that was written to it; "
            "counting goes on from what is left",
        )

    def _correct_times(self, correction: Correction) -> None:
        self._writer.edit_unsent(correction.apply)

    def _report_skew(self) -> None:
        """Count `clock_skew` once a minute while the clock is wrong, so the alert keeps firing."""
        seconds = self._clock.correction
        if seconds and time.monotonic() >= self._skew_report_due:
            self._skew_report_due = time.monotonic() + QUIET_SECONDS
            gap = f"{abs(seconds):,.0f} s {'behind' if seconds > 0 else 'ahead of'}"
            self._report(
                Reason.CLOCK_SKEW,
                f"this host's clock is {gap} that of {self.store.description}, "
                "so the monitor goes by the store's",
            )
