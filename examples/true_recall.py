"""A fraud model whose recall falls, as two monitors see it while the chargebacks trickle in."""

import numpy as np

import streameval as se

DAY, DAYS, PER_DAY = 86_400, 135, 2_000

random = np.random.default_rng(0)
made_at = np.sort(random.random(DAYS * PER_DAY)) * DAYS * DAY
is_fraud = random.random(len(made_at)) < 0.05
recall = np.where(made_at < 90 * DAY, 0.8, 0.5)
is_flagged = random.random(len(made_at)) < np.where(is_fraud, recall, 0.01)
# A flagged payment is reviewed within hours. Missed fraud charges back within weeks.
delay = np.where(is_flagged, 0.5, 60) * random.beta(3, 3, len(made_at)) * DAY
labelled_at = np.where(is_flagged | is_fraud, made_at + delay, np.inf)

now = 0.0
settings = {"windows": ["30d"], "label_timeout": "60d", "clock": lambda: now}
counted = se.Monitor("counted", **settings)
projected = se.Monitor("projected", feedback="reported", **settings)

print("day   truth   counted   projected   95% interval")
for day in range(1, DAYS + 1):
    now = day * DAY
    made = np.flatnonzero((made_at >= now - DAY) & (made_at < now))
    labelled = np.flatnonzero((labelled_at >= now - DAY) & (labelled_at < now))
    for monitor in (counted, projected):
        monitor.record_predictions(made, is_flagged[made], timestamp=made_at[made])
        monitor.record_labels(labelled, is_fraud[labelled], timestamp=labelled_at[labelled])
    if day in (15, 30, 75, 90, 120, 135):
        truth = is_flagged[is_fraud & (made_at >= now - 30 * DAY) & (made_at < now)].mean()
        naive, true = counted.snapshot("30d"), projected.snapshot("30d")
        figure = "  unknown" if true.n == 0 else f"{true.recall:9.2f}"
        interval = "" if true.n == 0 else "{:.2f} to {:.2f}".format(*true.interval("recall"))
        print(f"{day:3}   {truth:5.2f}   {naive.recall:7.2f}   {figure}   {interval}".rstrip())

print(f"\nThe labels so far of the last 30 days' payments say {true.observed.recall:.2f}.")
print(f"Only {true.maturity:.0%} of their chargebacks should be in by now.")
