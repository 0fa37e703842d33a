"""Whether a process keeps a monitor's counts, and whether it looks after the store."""

import time
from math import inf

from streameval.backends.lease import Outline, Rank
from streameval.backends.log_reader import LogReader
from streameval.backends.member import Member
from streameval.runtime import forks
from streameval.runtime.clock import Clock

READER_SECONDS = 600  # for which one read has a process keep its counts
SETTLED_SECONDS = 15  # a command that reads once and exits should not take the lease from a worker
WRITERS_AT_FULL_PACE = 4
MAX_SLOWDOWN = 10


class Demand:
    """When this process's figures have been asked for. Any thread may `note` a read."""

    def __init__(self, *, is_constant: bool) -> None:
        self._is_constant = is_constant
        self._since, self._latest = time.monotonic(), -inf

    def note(self) -> None:
        if not self.is_read:
            self._since = time.monotonic()
        self._latest = time.monotonic()

    @property
    def is_read(self) -> bool:
        return self._is_constant or time.monotonic() - self._latest < READER_SECONDS

    @property
    def is_settled(self) -> bool:
        return self.is_read and time.monotonic() - self._since >= SETTLED_SECONDS


class Duties:
    """A process has the counts while it is read, holds the lease, or has settings to announce.

    The rest of the time it goes by the `Outline` beside the lease.
    """

    def __init__(self, member: Member, reader: LogReader, demand: Demand, clock: Clock) -> None:
        self._member, self._reader, self._demand, self._clock = member, reader, demand, clock
        self._lease = reader.lease
        self._published: object = None
        self._is_leaving = self._has_left = False

    def leave(self) -> None:
        """Have the next round let go of the lease. Any thread may call it."""
        self._is_leaving, self._has_left = True, False

    def note_recording(self) -> None:
        """A process that records after it has left is back."""
        if self._has_left:
            self._is_leaving = self._has_left = False

    def begin_round(self, *, is_first: bool) -> None:
        """Read the store, and load the counts if they are needed."""
        reader, lease = self._reader, self._lease
        if not (reader.keeps_counts or self._demand.is_read):
            reader.catch_up()
            # At first it loads before it writes anything, as the store may have to be refused.
            if not is_first and self._may_hold() and lease.is_open_to(self._rank()):
                lease.replace(lease.held_as(self._rank()))
            if not self._needs_counts():
                return
        reader.load_counts()

    def end_round(self, *, has_sent_all: bool) -> None:
        reader, lease = self._reader, self._lease
        if self._is_leaving:
            lease.release()
            self._has_left = has_sent_all
        if not reader.keeps_counts:
            return
        is_due = reader.is_checkpoint_due()
        seen = reader.replica.announced, self._slowdown() * lease.is_held, self._rank()
        if lease.is_stale or is_due or seen != self._published:
            self._tend_lease(may_hold=self._may_hold(is_due))
            self._published = seen
        if is_due and (lease.is_held or not lease.is_live):
            reader.compact()
        if not (self._is_leaving or self._needs_counts()) and self._is_outline_current():
            reader.drop_counts()

    def _tend_lease(self, *, may_hold: bool) -> None:
        """Take or renew the lease if this process should, and bring the outline up to date."""
        lease, position, rank = self._lease, self._reader.replica.position, self._rank()
        lease.look()
        record = lease.record
        if may_hold and lease.is_open_to(rank):
            record = lease.held_as(rank)._replace(slowdown=self._slowdown())
        if record.holder and position >= record.position and not self._is_outline_current():
            record = record._replace(position=position, outline=self._outline())
        lease.replace(record)

    def _may_hold(self, is_checkpoint_due: bool = False) -> bool:
        member = self._member
        is_passing = member.is_guest and not (member.has_recorded or self._demand.is_settled)
        if is_passing and not (is_checkpoint_due or self._lease.is_held):
            return False
        return not (self._is_leaving or forks.is_uwsgi_master())  # which has no thread to renew it

    def _rank(self) -> Rank:
        return Rank(self._clock.is_system, self._demand.is_settled, self._reader.keeps_counts)

    def _slowdown(self) -> int:
        """It doubles with the fleet, so that the store takes about as many writes from any."""
        writers = self._reader.replica.presence.recent_writers(self._clock.latest)
        return min(1 << (max(writers - 1, 0) // WRITERS_AT_FULL_PACE).bit_length(), MAX_SLOWDOWN)

    def _outline(self) -> Outline:
        return Outline.of(self._reader.replica.announced, self._reader.switched_at)

    def _is_outline_current(self) -> bool:
        return self._lease.record.outline == self._outline()

    def _needs_counts(self) -> bool:
        if self._demand.is_read or self._lease.is_held:
            return True
        return not (self._lease.is_live or self._is_leaving) or self._has_to_announce()

    def _has_to_announce(self) -> bool:
        """Whether it may add to what all maintain, which needs the counts to see if that fits."""
        member, replica = self._member, self._reader.replica
        terms, announced = replica.terms, replica.announced
        if terms.service is None or announced.service != terms.service.profile:
            return True
        if member.is_guest:
            return False
        if any(part not in announced for part in terms.profile.parts()):
            return True
        has_more_slices = member.may_take_over and terms.own.max_slices > terms.profile.max_slices
        is_larger = has_more_slices or member.grown(terms.schema) is not terms.schema
        return is_larger and not member.has_announced
