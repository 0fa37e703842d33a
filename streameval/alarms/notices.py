"""The news that is due to people, and how far each destination has been told."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from streameval import codes
from streameval.alarms.falls import Episode

QUIET, IN_SLICES, IN_WHOLE = range(3)
MAX_NOTICES = 200
MAX_DESTINATIONS = 100
DUE_SECONDS = 86_400
LEASE_SECONDS = 30  # of real time; a sender renews it for as long as it lives


class Notice(NamedTuple):
    """An outage of one figure began, spread from slices to the whole, or ended with `QUIET`."""

    number: int
    figure: str
    level: int
    time: float
    slice_id: int
    class_index: int
    opened: float
    """With the two before it, this names the episode that made the news."""


class Delivery(NamedTuple):
    told: int = 0
    """The number of the last notice that was sent."""
    sender: str = ""
    until: float = 0.0


class Notices:
    """The latest notices. An outage makes one, however many classes and slices it strikes."""

    def __init__(self) -> None:
        self.levels: dict[str, int] = {}
        self.latest: list[Notice] = []
        self.deliveries: dict[str, Delivery] = {}

    def observe(self, figure: str, changed: Episode, is_any_open: bool) -> None:
        """Take an opening or a closing of the alarm that speaks for a figure."""
        level = self.levels.get(figure, QUIET)
        if changed.closed is None:
            level = max(level, IN_WHOLE if changed.slice_id == codes.WHOLE else IN_SLICES)
        elif not is_any_open:
            level = QUIET
        if level != self.levels.get(figure, QUIET):
            self.levels[figure] = level
            # An earlier release's checkpoint has no notices, so others may have counted further.
            told = [each.told for each in self.deliveries.values()]
            number = 1 + max([0, *told, *(each.number for each in self.latest[-1:])])
            time = changed.opened if changed.closed is None else changed.closed
            notice = Notice(number, figure, level, time, *changed.key, changed.opened)
            self.latest = [*self.latest, notice][-MAX_NOTICES:]

    def keep_only(self, figures: list[str]) -> None:
        """Forget the other figures' outages without a notice, so that a new alarm may open."""
        self.levels = {figure: level for figure, level in self.levels.items() if figure in figures}

    def due(self, destination: str, figures: Iterable[str], now: float) -> list[Notice]:
        """The notices to send there, but for those of slices that the whole's has overtaken."""
        told, wanted = self.deliveries.get(destination, Delivery()).told, set(figures)
        due: list[Notice] = []
        following: dict[str, int] = {}
        for each in reversed(self.latest):
            is_overtaken = (each.level, following.get(each.figure)) == (IN_SLICES, IN_WHOLE)
            is_fresh = each.number > told and each.time > now - DUE_SECONDS
            due += [each] * (is_fresh and each.figure in wanted and not is_overtaken)
            following[each.figure] = each.level
        return due[::-1]

    def is_leased(self, destination: str, sender: str, real_time: float) -> bool:
        """Whether another process is sending there."""
        delivery = self.deliveries.get(destination, Delivery())
        return delivery.sender not in ("", sender) and real_time < delivery.until

    def apply(self, command: dict[str, Any]) -> None:
        destination, sender, time = command["destination"], command["sender"], command["real_time"]
        is_leased = self.is_leased(destination, sender, time)
        delivery = self.deliveries.pop(destination, Delivery())
        delivery = delivery._replace(told=max(delivery.told, command["told"]))
        if not is_leased:
            delivery = delivery._replace(
                sender=sender * command["holds"], until=time + LEASE_SECONDS
            )
        self.deliveries[destination] = delivery
        if len(self.deliveries) > MAX_DESTINATIONS:
            del self.deliveries[next(iter(self.deliveries))]

    def dump(self) -> list[Any]:
        return [list(self.levels.items()), self.latest, list(self.deliveries.items())]

    def restore(self, state: list[Any]) -> None:
        levels, latest, deliveries = state
        self.levels, self.latest = dict(levels), [Notice(*each) for each in latest]
        self.deliveries = {destination: Delivery(*each) for destination, each in deliveries}
