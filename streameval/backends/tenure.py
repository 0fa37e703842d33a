"""Who holds the service's arguments, and so whether a process with others may take over."""

import json
import secrets
import time
from math import inf

from streameval.backends.terms import Terms
from streameval.stores.service import Service
from streameval.stores.store import Refused, Store

HOLD_SECONDS = 600  # without a heartbeat
HEARTBEAT_SECONDS = 60
RECOVERY_SECONDS = 60  # after an outage, in which no holder could send a heartbeat


class Tenure:
    """This process's hold. Only the writer's thread calls its methods."""

    def __init__(self, store: Store) -> None:
        self._store, self._id = store, secrets.token_hex(8)
        self.has_predicted = self.is_leaving = False
        self.held: Service | None = None
        self._heartbeat_due = self._recovered_at = -inf

    def interrupt(self) -> None:
        """The store has failed this process, and so perhaps the holders."""
        self._heartbeat_due, self._recovered_at = -inf, time.monotonic() + RECOVERY_SECONDS

    def renew(self, terms: Terms) -> None:
        """Hold the service's arguments, if they are this process's."""
        service = terms.service
        if not self.has_predicted or service is None or service.profile != terms.own:
            self.held = None
        elif service is not self.held or time.monotonic() >= self._heartbeat_due:
            self._replace_own(is_holding=True)
            self.held, self._heartbeat_due = service, time.monotonic() + HEARTBEAT_SECONDS

    def release(self) -> None:
        if self.held is not None:
            self._replace_own(is_holding=False)
        self.held, self.has_predicted, self.is_leaving = None, False, False

    def is_vacant(self) -> bool:
        return not self._read()[1]

    def take_over(self, terms: Terms, now: float) -> bool:
        """Make this process's arguments the service's, if nobody holds those."""
        text, live, real_time = self._read()
        if live:
            return False
        service = Service.after(terms.service, terms.own, terms.schema, now)
        return self._store.hold(text, json.dumps({self._id: real_time}), service.to_json())

    def _replace_own(self, *, is_holding: bool) -> None:
        while True:  # it goes round again only if another holder got through
            text, live, real_time = self._read()
            if self._store.hold(
                text, json.dumps(live | ({self._id: real_time} if is_holding else {}))
            ):
                return

    def _read(self) -> tuple[str, dict[str, float], float]:
        """The holders as stored, the others that still count, and the time."""
        text, now = self._store.holders()
        oldest = -inf if time.monotonic() < self._recovered_at else now - HOLD_SECONDS
        try:
            holders = json.loads(text or "{}").items()
            return text, {k: at for k, at in holders if at > oldest and k != self._id}, now
        except (ValueError, AttributeError, TypeError) as error:
            raise Refused(f"it is corrupt: its holders are unreadable ({error})") from None
