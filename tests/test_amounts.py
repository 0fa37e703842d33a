"""Amounts, and costs that depend on them, against a recount and scikit-learn."""

import math
import pickle
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from sklearn import metrics

import streameval as se
from tests.support import errors

COSTS = se.Costs(fp=5, fn=15, per_unit_amount={"fn": 1, "tp": -0.25})


def payments(size, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 3, size)
    return rng.random(size) < scores, scores, rng.lognormal(3, 1.5, size).round(2)


def money_lost(truth, flagged, amounts):
    missed, caught = truth & ~flagged, truth & flagged
    fixed = 5 * (~truth & flagged).sum() + 15 * missed.sum()
    return fixed + amounts[missed].sum() - 0.25 * amounts[caught].sum()


@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (4, "macro")])
def test_figures_by_amount_are_those_with_sample_weight(new_monitor, classes, average):
    rng = np.random.default_rng(classes)
    truth, predicted = rng.integers(classes, size=(2, 500))
    weights = {"sample_weight": rng.lognormal(3, 2, 500).round(2)}
    monitor = new_monitor(classes=range(classes))
    monitor.update_many(truth, predicted, amount=weights["sample_weight"])
    ours = monitor.snapshot().by_amount
    assert ours.matrix == pytest.approx(metrics.confusion_matrix(truth, predicted, **weights))
    assert ours.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted, **weights))
    theirs = metrics.precision_recall_fscore_support(truth, predicted, average=average, **weights)
    assert (ours.precision, ours.recall, ours.f1) == pytest.approx(theirs[:3])
    recalls = [monitor.snapshot().for_class(c).by_amount.recall for c in range(classes)]
    assert recalls == pytest.approx(metrics.recall_score(truth, predicted, average=None, **weights))


def test_each_window_and_slice_adds_up_its_cents_exactly(new_monitor, clock):
    rng, seen = random.Random(0), []
    monitor = new_monitor(windows=[1, 50, "1m"], by=["region"])
    for step in range(400):
        cents = (
            rng.choice([None, rng.randrange(10**4), rng.randrange(10**13)]) if step > 20 else None
        )
        seen.append((rng.randrange(2), rng.randrange(2), cents, rng.choice("ab")))
        amount = cents and rng.choice([cents / 100, Decimal(cents) / 100])
        monitor.slice(region=seen[-1][3]).update(*seen[-1][:2], amount=amount)
        for scope, regions in ((monitor, "ab"), (monitor.slice(region="a"), "a")):
            own = [row for row in seen if row[3] in regions]
            for window, rows in ((1, own[-1:]), (50, own[-50:]), ("1m", own), ("all", own)):
                missed = sum(cents or 0 for *cell, cents, _ in rows if cell == [1, 0])
                assert scope.snapshot(window).by_amount.fn == missed / 100
    clock.advance(62)
    assert not monitor.snapshot("1m").by_amount.matrix.any()


def test_sums_go_past_64_bits_and_come_back_to_zero(new_monitor):
    monitor = new_monitor(windows=[5000, "1m"], costs=COSTS)
    monitor.update_many([1] * 5000, score=[0.1] * 5000, amount=10**12)
    for window in (5000, "1m", "all"):
        snapshot = monitor.snapshot(window)
        assert snapshot.by_amount.fn == snapshot.at_threshold(0.05).by_amount.tp == 5e15
    monitor.update_many([1] * 5000, [0] * 5000)
    assert monitor.snapshot(5000).by_amount.total == 0


@pytest.mark.parametrize(
    ("amount", "counted"),
    [
        (3, 3),
        (np.int8(3), 3),
        (np.float32(19.99), 19.99),
        (np.array(2.5), 2.5),
        (Fraction(1, 3), 0.3333),
        (0.00006, 0.0001),
        (Decimal("999999999999.99"), 999999999999.99),
        (Decimal("NaN"), 0),
        (math.nan, 0),
    ],
)
def test_any_number_is_an_amount(new_monitor, amount, counted):
    monitor = new_monitor()
    monitor.update(1, 1, amount=amount)
    monitor.update_many([1], [0], amount=amount)
    monitor.update_many([0], [1], amount=[amount])
    monitor.update_many([0], [0], amount=np.array([amount]))
    assert monitor.snapshot().by_amount.matrix.tolist() == [[counted] * 2] * 2


@pytest.mark.parametrize(
    "amount", [-1, -0.01, math.inf, 1e13, 10**400, Decimal("1e30"), "5", True, 1j, np.ones(2)]
)
def test_a_bad_amount_is_refused(new_monitor, registry, amount):
    monitor = new_monitor()
    with pytest.raises(se.InvalidEvent, match=r"amount is .* but must be"):
        monitor.update(1, 1, amount=amount)
    with pytest.raises(se.InvalidEvent, match="amount is"):
        monitor.record_prediction("a", 1, amount=amount)
    with pytest.raises(se.InvalidEvent, match="position 1: amount is"):
        monitor.update_many([1, 1], [1, 1], amount=[1, amount])
    assert (monitor.snapshot().n, errors(registry)) == (0, {"invalid_event": 3})


def test_the_printout_gives_the_share_without_an_amount(new_monitor):
    monitor = new_monitor(costs=COSTS)
    monitor.update(1, 1)
    assert not monitor.snapshot().has_amounts
    assert "No outcome has an amount" in str(monitor.snapshot())
    monitor.update_many([1, 1, 1], [1, 0, 0], amount=[30, 10, 0])
    assert monitor.snapshot().by_amount.missing_share == 0.25
    assert "25.0% of the outcomes have no amount" in str(monitor.snapshot())
    assert "recall by amount    0.7500" in str(monitor.snapshot())


def test_costs_baselines_and_thresholds_price_the_amounts(new_monitor):
    truth, scores, amounts = payments(3000)
    monitor = new_monitor(costs=COSTS, threshold=0.437, windows=[1000])
    monitor.update_many(truth, score=scores, amount=amounts)
    truth, scores, amounts, snapshot = (
        *(c[-1000:] for c in (truth, scores, amounts)),
        monitor.snapshot(1000),
    )
    lost = {
        t / 1000: money_lost(truth, scores >= t / 1000, amounts) for t in [437, *range(0, 1001, 10)]
    }
    assert snapshot.total_cost == pytest.approx(lost[0.437])
    assert snapshot.for_class(0).total_cost == pytest.approx(lost[0.437])
    assert {t: snapshot.at_threshold(t).total_cost for t in lost} == pytest.approx(lost)
    assert snapshot.at_threshold(snapshot.best_threshold()).total_cost <= min(lost.values()) + 1e-6
    for baselines in (snapshot.baselines, snapshot.for_class(1).baselines):
        assert baselines.always_positive_cost == pytest.approx(lost[0] / 1000)
        assert baselines.always_negative_cost == pytest.approx(lost[1] / 1000)
    assert math.isnan(snapshot.estimated.cost)  # no amounts are kept for estimates


def test_costs_stay_values():
    assert {COSTS, pickle.loads(pickle.dumps(COSTS)), COSTS.flipped().flipped()} == {COSTS}
    assert se.Costs(fp=5, fn=15, per_unit_amount={"fn": 1}) != se.Costs(fp=5, fn=15)
    assert repr(se.Costs(fp=5)) == "Costs(tp=0.0, fp=5.0, fn=0.0, tn=0.0)"
    for wrong in ({"miss": 1}, {"fn": math.inf}, 1):
        with pytest.raises(ValueError, match=r"per.unit"):
            se.Costs(per_unit_amount=wrong)
