"""Find the threshold that would have lost least money, from the scores that a monitor has seen."""

import numpy as np

import streameval as se

random = np.random.default_rng(0)
scores = random.beta(0.5, 6, size=200_000)  # simulated, and true probabilities of fraud
is_fraud = random.random(len(scores)) < scores
amounts = random.gamma(2, 15, size=len(scores)).round(2)  # payments of 30 on average

# Checking an honest payment costs 5. Missed fraud costs a fee of 15, and the payment itself.
costs = se.Costs(fp=5, fn=15, per_unit_amount={"fn": 1})
monitor = se.Monitor("fraud", costs=costs, threshold=0.5)
monitor.update_many(is_fraud, score=scores, amount=amounts)

snapshot = monitor.snapshot()
best = snapshot.best_threshold()
print("threshold  precision  recall  by amount  money lost")
for threshold in sorted({0.02, best, 0.25, 0.5}):
    counts = snapshot.at_threshold(threshold)
    recalls = f"{counts.recall:6.3f}  {counts.by_amount.recall:9.3f}"
    print(f"{threshold:9.2f}  {counts.precision:9.3f}  {recalls}  {counts.total_cost:10,.0f}")

# For true probabilities, theory puts it at 5 / (5 + 15 + 30), which is 0.1. Counting the fee alone
# would put it at 0.25.
saving = 1 - snapshot.at_threshold(best).cost / snapshot.cost
print(f"\nThe cheapest threshold is {best:g}. It costs {saving:.0%} less than 0.5 does.")
