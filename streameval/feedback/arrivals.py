"""The rhythm in which the reports on one predicted class arrive: evenly, in files or in clumps."""

from math import floor

import numpy as np

from streameval.feedback.arrays import Floats, share
from streameval.feedback.delays import ARRIVAL_HOURS, HOUR, DelayTable

WEEK = 7 * 24  # hours
RECENT = 5 * WEEK
MIN_GAPS = 3
LONGEST_WAIT_FOR_A_FILE = 8 * 24 * HOUR  # until the gaps show what is usual


def hourly_reports(delays: DelayTable, now: float) -> Floats:
    """By class, the reports dated in each hour and those recorded in it. `delays` is a copy."""
    table = delays.hours
    table.widen(2 * len(delays.newest))
    table.advance(max(floor(now / HOUR), table.newest))
    rows = np.arange(table.newest + 1 - ARRIVAL_HOURS, table.newest + 1) % (ARRIVAL_HOURS + 1)
    return np.frombuffer(table.cells).reshape(-1, table.columns)[rows].T.reshape(-1, 2, len(rows))


def wait_for_file(dated: Floats) -> float:
    """How long a report has waited on average, if reports are dated as their file arrives."""
    recent = dated[-RECENT:]
    gaps = _gaps(recent)[:-1]  # the longest may be an outage
    if len(gaps) < MIN_GAPS or gaps.mean() < 5 or recent.sum() < 3 * np.count_nonzero(recent):
        return 0.0
    return float(HOUR * (gaps @ gaps) / (2 * gaps.sum()))


def longest_usual_silence(recorded: Floats) -> float:
    gaps = _gaps(recorded)
    return LONGEST_WAIT_FOR_A_FILE if len(gaps) < MIN_GAPS else float(1.5 * HOUR * (gaps[-2] + 1))


def clumping(dated: Floats) -> float:
    """The variance of a count of reports over its mean, which is 1 if they come one by one.

    Weekdays make days differ, and a drift makes weeks differ. Only clumps do both.
    """
    days = dated.reshape(-1, 24).sum(axis=1)
    weeks = days.reshape(-1, 7).sum(axis=1)
    daily = _dispersion(days[days > 0])
    return max(1.0, min(daily, 3 * _dispersion(weeks[weeks > 0])))


def _gaps(counts: Floats) -> Floats:
    """Between the hours that have reports, shortest first."""
    return np.sort(np.diff(np.flatnonzero(counts)))


def _dispersion(counts: Floats) -> float:
    """From second differences, which pass over a trend, and on the low side of what they allow."""
    if len(counts) < 8:
        return 1.0
    squares, by_chance = np.diff(counts, 2) ** 2, np.convolve(counts, [1, 4, 1], "valid")
    kept = np.argsort(squares)[:-3]  # one backlog that is cleared makes three large ones
    return float(share(squares[kept].sum(), by_chance[kept].sum()) / (1 + 1 / np.sqrt(len(kept))))
