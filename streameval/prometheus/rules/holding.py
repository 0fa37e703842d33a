"""Keeps an alert steady through a gap in the data, and as an outage spreads over classes."""

from collections.abc import Callable
from dataclasses import dataclass

from streameval.durations import format_duration
from streameval.prometheus.figures import ShareQuery
from streameval.prometheus.promql import Query, over, without
from streameval.prometheus.rules.group import RuleGroup


@dataclass(frozen=True, slots=True)
class Condition:
    """A condition that only evidence can end, recorded under `name`.

    Its rule reads its own last result. Its value is the latest known figure.
    """

    group: RuleGroup
    name: str

    @property
    def held(self) -> Query:
        return self.group.fleet.select(self.name)

    def while_true(self, true: Query, *, evidence: Query | None = None) -> Query:
        """Holds while `true`, and after that for as long as the model has no `evidence`.

        By default, the evidence is that its counts can be read.
        """
        models = self.group.fleet.model_labels
        return self._record(true, self.held.unless(evidence or self.group.readable, on=models))

    def while_under(self, share: ShareQuery, floor: float, *, gone: Query | None = None) -> Query:
        """Holds from when a share is surely under `floor` until it is back, or is `gone`."""
        low, high = share.interval(self.group.settings.confidence)
        return self._until_back(share, high < floor, share.value >= floor, low >= floor, gone)

    def while_over(self, share: ShareQuery, limit: float) -> Query:
        """Holds from when a share is surely over `limit` until it is back."""
        low, high = share.interval(self.group.settings.confidence)
        return self._until_back(share, low > limit, share.value <= limit, high <= limit, None)

    def _until_back(
        self,
        share: ShareQuery,
        surely_out: Query,
        within: Query,
        surely_in: Query,
        gone: Query | None,
    ) -> Query:
        # The last few events of a draining window, or the first after a restart, prove nothing.
        memory = format_duration(self.group.settings.forget_after)
        usual_volume = share.size >= over("max_over_time", share.size, memory) / 2
        back = surely_in.or_(within.and_(usual_volume))
        still_out = share.value.and_(self.held).or_(self.held).unless(back)
        return self._record(
            share.value.and_(surely_out), still_out.unless(gone) if gone else still_out
        )

    def _record(self, true: Query, still_true: Query) -> Query:
        remembered = still_true.and_(self.group.remembered, on=self.group.fleet.model_labels)
        return self.group.record(self.name, true.or_(remembered))


def class_merger(group: RuleGroup, name: str, watched: Query) -> Callable[[Query], Query]:
    """A function that merges the alerts of a model that watches several classes.

    Other models keep the `class` label. That depends on how many classes are watched, not on how
    many are failing, because an alert whose labels changed would resolve and page again.
    """
    fleet, models = group.fleet, group.fleet.model_labels
    count = fleet.by().aggregate("count", fleet.by("class").aggregate("group", watched))
    several = Condition(group, name).while_true(count > 1)

    def merge(alerts: Query) -> Query:
        merged = without("class").aggregate("min", alerts.and_(several, on=models))
        return alerts.unless(several, on=models).or_(merged)

    return merge
