"""Notices predictions that wait in the join behind others with a longer `label_timeout`."""

SLACK = 60  # seconds by which the writes of processes with one timeout may be out of order


class Deadlines:
    """The join expires predictions in the order in which they came.

    So an outcome that waits for its default label can be overdue from `late_from` to `late_until`.
    """

    def __init__(self, latest: float = -1e11, late_from: float = 0, late_until: float = 0) -> None:
        self.latest, self.late_from, self.late_until = latest, late_from, late_until

    def observe(self, now: float, timeout: float, has_default_label: bool) -> None:
        deadline = now + timeout
        if has_default_label and deadline < self.latest - SLACK:
            is_late_already = self.late_until > now
            self.late_from = min(self.late_from, deadline) if is_late_already else deadline
            self.late_until = self.latest
        self.latest = max(self.latest, deadline)

    def dump(self) -> list[float]:
        return [self.latest, self.late_from, self.late_until]
