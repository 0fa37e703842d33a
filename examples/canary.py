"""Compare a canary with the current model. A late label finds the version that predicted."""

import numpy as np

import streameval as se

random = np.random.default_rng(0)
is_fraud = random.random(50_000) < 0.05
risks = random.normal(loc=4 * is_fraud)  # simulated

monitor = se.Monitor("fraud", by=("version",))
current = monitor.slice(version="current").wrap(lambda risk: risk > 2.5)
canary = monitor.slice(version="canary").wrap(lambda risk: risk > 3.2)

for payment_id, risk in enumerate(risks):
    model = canary if payment_id % 10 == 0 else current
    model(risk, prediction_id=payment_id)

# Whoever sends the labels need not know which version took each payment.
monitor.record_labels(range(len(risks)), is_fraud)

comparison = monitor.compare({"version": "canary"}, {"version": "current"})
for version, side in (("current", comparison.baseline), ("canary", comparison.candidate)):
    print(f"{version:<8} {side.n:6,} outcomes  accuracy {side.accuracy:.3f}")
print(comparison)

if comparison.verdict("recall") == "worse":
    print("The canary misses more fraud than chance explains: roll it back.")
    monitor.remove_slice(version="canary")
else:
    print("There is no evidence yet that the canary is worse.")
print("Still watching:", *(version for (version,) in monitor.slices()))
