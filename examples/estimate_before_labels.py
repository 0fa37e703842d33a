"""Estimate recall from scores alone, and see the kind of change that the estimate is blind to."""

import numpy as np
import numpy.typing as npt

import streameval as se

SIZE = 50_000
random = np.random.default_rng(0)


def simulate(
    mean_risk: float = -2.0, unseen_fraud: float = 0.0
) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.bool_]]:
    """Scores and labels. The model ranks well, but its scores are not probabilities."""
    chances = 1 / (1 + np.exp(-random.normal(mean_risk, 3, SIZE)))
    is_fraud = (random.random(SIZE) < chances) | (random.random(SIZE) < unseen_fraud)
    return np.sqrt(chances), is_fraud


calibration = se.Calibration.fit(*simulate())  # on labelled data that the model did not train on

periods = {
    "as usual": simulate(),
    "the inputs shift": simulate(mean_risk=-6),
    "a new kind of fraud": simulate(unseen_fraud=0.15),
}
print(f"{'recall':<20}{'raw':>6}{'calibrated':>12}{'real':>7}")
for period, (scores, is_fraud) in periods.items():
    raw = se.Monitor("raw", threshold=0.7, registry=None)
    calibrated = se.Monitor("calibrated", threshold=0.7, calibration=calibration, registry=None)
    ids = range(SIZE)
    raw.record_predictions(ids, score=scores)
    calibrated.record_predictions(ids, score=scores)
    raw_estimate = raw.snapshot().estimated.recall
    estimate = calibrated.snapshot().estimated.recall

    calibrated.record_labels(ids, is_fraud)
    real = calibrated.snapshot().recall
    print(f"{period:<20}{raw_estimate:6.3f}{estimate:12.3f}{real:7.3f}")

print("\nShifted inputs move the scores, so the calibrated estimate follows, before any label.")
print("New fraud that looks like honest traffic moves no score. Only labels reveal it.")
