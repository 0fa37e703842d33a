"""What an alarm watches: a rule turns each event into a hit, a miss or nothing."""

from streameval import codes
from streameval.event import Event


class Rule:
    def tested_class(self, event: Event) -> int:
        """The class whose figure this event bears on, or NONE."""
        raise NotImplementedError

    def is_hit(self, event: Event) -> bool:
        raise NotImplementedError


class RecallRule(Rule):
    """Hits among actual positives."""

    def tested_class(self, event: Event) -> int:
        return codes.NONE if event.predicted == codes.NONE else event.truth

    def is_hit(self, event: Event) -> bool:
        return event.truth == event.predicted
