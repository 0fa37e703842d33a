"""One outage is one alert, however many classes it strikes."""

from dataclasses import dataclass

from streameval.prometheus.promql import Query, without
from streameval.prometheus.rules.group import RuleGroup
from streameval.prometheus.rules.holding import Condition


@dataclass(frozen=True, slots=True)
class ClassMerger:
    """Merges the alerts of a model that watches several classes. Others keep the `class` label.

    That depends on how many classes are watched, not on how many are failing, because an alert
    whose labels changed would resolve and page again.
    """

    group: RuleGroup
    several: Query

    @classmethod
    def record(cls, group: RuleGroup, name: str, watched: Query) -> "ClassMerger":
        each = group.fleet.by("class").aggregate("group", watched)
        count = group.fleet.by().aggregate("count", each)
        return cls(group, Condition(group, name).while_true(count > 1))

    def merge(self, alerts: Query) -> Query:
        models = self.group.fleet.model_labels
        merged = without("class").aggregate("min", alerts.and_(self.several, on=models))
        return alerts.unless(self.several, on=models).or_(merged)
