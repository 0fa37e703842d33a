"""Finds the parts of the traffic that account for a fall. See docs/internals/alarm.md."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import log, nan
from typing import NamedTuple

import numpy as np

from streameval import codes
from streameval.alarms.diagnosis import MIN_POSITIVES_BEFORE, Cause, Diagnosis
from streameval.alarms.falls import Episode, Fall, Split
from streameval.feedback.arrays import Floats, Mask

MAX_CAUSES = 10
MAX_NAMES = 3  # in a description, unless it has them all
PRIOR_POSITIVES = 4.0  # how far a slice with little history is taken to be like the whole
MARGIN = 1.5  # log likelihood that a cause needs, beyond what trying so many explains
LEAST_SHARE_WORSE = 0.05  # of the extra misses
LEAST_SHARE_MIX = 0.2  # higher, since the shares of real traffic never stand still
TINY = 1e-9


def diagnose(
    episode: Episode,
    fall: Fall,
    by: Sequence[str],
    values: Mapping[int, tuple[str, ...]],
    classes: Sequence[Hashable],
) -> Diagnosis:
    """Describe a fall, and name its causes. `values` has every slice's values, by id."""
    counts = fall.counts
    earlier, later = _positives(counts)
    has_history = earlier >= MIN_POSITIVES_BEFORE
    before = counts.hits_before / earlier if has_history else episode.reference
    slices = {values[key]: split for key, split in fall.slices.items() if key in values}
    if not (slices and later > 0):
        causes = []
    elif episode.slice_id == codes.WHOLE:
        causes = _Search(by, slices, counts, 1 - before).causes()
    else:
        causes = _alarmed_slices(by, slices, list(values.values()), 1 - before)
    # Under `feedback` the evidence is in labels, but the damage is in predictions.
    causes = [replace(each, excess_misses=each.excess_misses * fall.scale) for each in causes]
    return Diagnosis(
        open=episode.closed is None,
        since=episode.since,
        before=before,
        after=counts.hits_after / later if later > 0 else nan,
        causes=sorted(causes, key=lambda cause: -cause.excess_misses),
        is_projected=episode.is_projected,
        class_=classes[episode.class_index],
        slice=dict(zip(by, values.get(episode.slice_id, ()), strict=False)),
        positives_before=round(earlier),
        positives=round(later),
        slices_compared=sum(_positives(split)[1] > 0 for split in slices.values()),
    )


class _Descriptions:
    """Every way to name some slices, such as `device=ios`, with the fewest names first."""

    def __init__(self, by: Sequence[str], slices: Sequence[tuple[str, ...]]) -> None:
        sizes = sorted({*range(1, min(len(by), MAX_NAMES) + 1), len(by)})
        choices = [each for size in sizes for each in combinations(range(len(by)), size)]
        columns = list(zip(*slices, strict=True))
        self._by = by
        self._keys: list[tuple[tuple[int, ...], tuple[str, ...]]] = []
        members, penalties = [], []
        for names in choices:
            numbers: dict[tuple[str, ...], int] = {}
            rows = zip(*(columns[name] for name in names), strict=True)
            first = len(self._keys)
            members.append([numbers.setdefault(row, first + len(numbers)) for row in rows])
            self._keys += [(names, row) for row in numbers]
            penalties += [log(len(numbers) * len(choices)) + MARGIN] * len(numbers)
        self._members = np.array(members)  # by choice of names, and then by slice
        self.penalties = np.array(penalties)

    def totals(self, by_slice: Floats) -> Floats:
        weights = np.tile(by_slice, len(self._members))
        return np.asarray(np.bincount(self._members.ravel(), weights), np.float64)

    def slices(self, description: int) -> Mask:
        return np.asarray((self._members == description).any(axis=0))

    def values(self, description: int) -> dict[str, str]:
        names, row = self._keys[description]
        return {self._by[name]: value for name, value in zip(names, row, strict=True)}


class _Sums(NamedTuple):
    """The positives and misses of some traffic, or of each description."""

    earlier: Floats
    earlier_misses: Floats
    later: Floats
    later_misses: Floats
    expected: Floats
    """The later misses, had each slice kept its own recall."""
    noise: Floats
    """The variance that the error of those recalls adds, counted in later positives."""
    unknown: Floats
    """The later positives whose slices have too little history for a recall of their own."""

    def borrowing(self, miss_rate: float) -> "_Sums":
        """Expect a new slice to do as its description did, rather than as all traffic did."""
        own = (self.earlier_misses + PRIOR_POSITIVES * miss_rate) / (self.earlier + PRIOR_POSITIVES)
        trust = self.earlier / (self.earlier + MIN_POSITIVES_BEFORE)
        return self._replace(expected=self.expected + self.unknown * trust * (own - miss_rate))


class _Search:
    """Takes out the best description, again and again, until the rest of the traffic is alike."""

    def __init__(
        self,
        by: Sequence[str],
        slices: Mapping[tuple[str, ...], Split],
        whole: Split,
        miss_rate: float,
    ) -> None:
        self._descriptions = _Descriptions(by, list(slices))
        self._whole, self._miss_rate = whole, miss_rate
        self._excess = whole.misses_after - miss_rate * _positives(whole)[1]
        counts = np.array(list(slices.values()), np.float64)
        unsliced = np.array(whole) - counts.sum(axis=0)
        hits, misses, later_hits, later_misses = np.vstack([counts, unsliced]).clip(0).T
        earlier, later = hits + misses, later_hits + later_misses
        weight = earlier + PRIOR_POSITIVES
        expected = later * (misses + PRIOR_POSITIVES * miss_rate) / weight
        noise = earlier * (later / weight) ** 2
        unknown = later * PRIOR_POSITIVES / weight
        table = np.array([earlier, misses, later, later_misses, expected, noise, unknown])
        self._table, self._unsliced = table[:, :-1], table[:, -1]

    def causes(self) -> list[Cause]:
        found: list[Cause] = []
        while len(found) < MAX_CAUSES and (cause := self._take_best()) is not None:
            found.append(cause)
        return found

    def _take_best(self) -> Cause | None:
        sums = np.array([self._descriptions.totals(row) for row in self._table])
        others = ((self._table.sum(axis=1) + self._unsliced)[:, None] - sums).clip(0)
        part, rest = (_Sums(*each).borrowing(self._miss_rate) for each in (sums, others))
        worse, mix = part.later_misses - part.expected, _excess_from_growth(part, rest)
        best = None
        for evidence, excess, least in (
            (_evidence_of_worsening(part, rest), worse, LEAST_SHARE_WORSE),
            (_evidence_of_growth(part, rest), mix, LEAST_SHARE_MIX),
        ):
            scores = evidence - self._descriptions.penalties
            scores[excess < max(least * self._excess, 1)] = 0
            if scores.max() > 0 and (best is None or excess[scores.argmax()] > best[0]):
                best = excess[scores.argmax()], int(scores.argmax())
        if best is None:
            return None
        chosen = best[1]
        self._table[:, self._descriptions.slices(chosen)] = 0
        earlier, misses, later, later_misses = sums[:4, chosen].tolist()
        return _cause(
            self._descriptions.values(chosen),
            Split(earlier - misses, misses, later - later_misses, later_misses),
            self._whole,
            float(worse[chosen]),
            max(float(mix[chosen]), 0.0),
        )


def _evidence_of_worsening(part: _Sums, rest: _Sums) -> Floats:
    """The log likelihood ratio for a part having fallen further than the rest.

    A fall across the board may raise all odds of a miss alike, or lose the same share of all
    hits. Where slices differ in recall so do those two, and a part must stand out from both.
    """
    own, other = _rate(part.expected, part.later), _rate(rest.expected, rest.later)
    later, misses = part.later + rest.later, part.later_misses + rest.later_misses
    kept = (later - misses) / np.maximum(later - part.expected - rest.expected, TINY)
    odds = np.ones_like(own)
    for _ in range(12):
        fitted = part.later * _with_odds(own, odds) + rest.later * _with_odds(other, odds)
        odds *= _odds(_rate(misses, later)) / _odds(_rate(fitted, later))
    evidence = np.minimum(
        _contrast(part, rest, _with_odds(own, odds), _with_odds(other, odds)),
        _contrast(part, rest, 1 - kept * (1 - own), 1 - kept * (1 - other)),
    )
    # A new slice that took over, as a new version does, has only the past to be compared with.
    took_over = (part.earlier == 0) & (rest.earlier >= MIN_POSITIVES_BEFORE) & (rest.later < 10)
    evidence = np.where(took_over, _deviance(part.later_misses, part.later, own), evidence)
    noise = part.noise * rest.later**2 + rest.noise * part.later**2
    return evidence / (1 + noise / np.maximum(part.later * rest.later * later, TINY))


def _contrast(part: _Sums, rest: _Sums, own: Floats, other: Floats) -> Floats:
    """The evidence against two miss rates, where the part has missed more than its own."""
    evidence = _deviance(part.later_misses, part.later, own)
    evidence += _deviance(rest.later_misses, rest.later, other)
    return np.where(part.later_misses > part.later * own, evidence, 0.0)


def _evidence_of_growth(part: _Sums, rest: _Sums) -> Floats:
    """The log likelihood ratio for a change in a part's share, if it was clearly a hard one."""
    earlier, later = part.earlier + rest.earlier, part.later + rest.later
    hardness = _difference(part.earlier_misses, part.earlier, rest.earlier_misses, rest.earlier)
    return np.where(hardness > 4, _difference(part.later, later, part.earlier, earlier), 0.0)


def _excess_from_growth(part: _Sums, rest: _Sums) -> Floats:
    share = _rate(part.earlier, part.earlier + rest.earlier)
    gained = part.later - share * (part.later + rest.later)
    own = np.where(part.earlier > 0, _rate(part.expected, part.later), 0.0)
    harder = own - _rate(rest.earlier_misses, rest.earlier)
    return np.where(rest.earlier > 0, gained.clip(0) * harder.clip(0), 0.0)


def _alarmed_slices(
    by: Sequence[str],
    alarmed: Mapping[tuple[str, ...], Split],
    known: Sequence[tuple[str, ...]],
    miss_rate: float,
) -> list[Cause]:
    """Each slice whose own alarm opened, or a description that holds only such slices."""
    descriptions = _Descriptions(by, known)
    counts = np.array([alarmed.get(each, Split(0, 0, 0, 0)) for each in known], np.float64)
    left = np.array([each in alarmed for each in known])
    quiet = descriptions.totals((~left).astype(np.float64))
    sizes = descriptions.totals(np.ones(len(known)))
    causes = []
    for description in np.flatnonzero((quiet == 0) & (sizes > 1)):
        slices = descriptions.slices(int(description))
        if left[slices].all():
            left &= ~slices
            causes.append((descriptions.values(int(description)), counts[slices].sum(axis=0)))
    causes += [
        (dict(zip(by, known[i], strict=True)), counts[i]) for i in range(len(known)) if left[i]
    ]
    splits = [(values, Split(*sums.tolist())) for values, sums in causes]
    found = [_cause(values, each, None, _extra(each, miss_rate), 0.0) for values, each in splits]
    return sorted(found, key=lambda cause: -cause.excess_misses)[:MAX_CAUSES]


def _extra(split: Split, usual_miss_rate: float) -> float:
    earlier, later = _positives(split)
    rate = split.misses_before / earlier if earlier >= MIN_POSITIVES_BEFORE else usual_miss_rate
    return split.misses_after - later * rate


def _cause(
    values: dict[str, str], split: Split, whole: Split | None, worse: float, mix: float
) -> Cause:
    earlier, later = _positives(split)
    all_earlier, all_later = (0.0, 0.0) if whole is None else _positives(whole)
    return Cause(
        slice=values,
        excess_misses=worse + mix,
        kind="mix" if mix > max(worse, 0) else "worse",
        before=split.hits_before / earlier if earlier else nan,
        after=split.hits_after / later if later else nan,
        share_before=earlier / all_earlier if all_earlier else nan,
        share_after=later / all_later if all_later else nan,
    )


def _positives(split: Split) -> tuple[float, float]:
    return split.hits_before + split.misses_before, split.hits_after + split.misses_after


def _rate(count: Floats, among: Floats) -> Floats:
    return (count / np.maximum(among, TINY)).clip(TINY, 1 - TINY)


def _odds(rate: Floats) -> Floats:
    return rate / (1 - rate)


def _with_odds(rate: Floats, factor: Floats) -> Floats:
    return rate * factor / (rate * factor + 1 - rate)


def _deviance(count: Floats, among: Floats, rate: Floats) -> Floats:
    """The log likelihood ratio of the share seen, against `rate`."""
    seen, rate = _rate(count, among), rate.clip(TINY, 1 - TINY)
    each = seen * np.log(seen / rate) + (1 - seen) * np.log((1 - seen) / (1 - rate))
    return np.asarray(among * each)


def _difference(count: Floats, among: Floats, other: Floats, among_other: Floats) -> Floats:
    """The log likelihood ratio for two shares being different."""
    pooled = _rate(count + other, among + among_other)
    return _deviance(count, among, pooled) + _deviance(other, among_other, pooled)
