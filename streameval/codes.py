"""Small integers with a fixed meaning. They are stored, and codes.pxd repeats them for C."""

NONE = -1  # in place of a class or a score

# Kinds of event
UPDATE = 0  # a prediction, with its label if there is one
PREDICTION = 1  # a prediction with an id
LABEL = 2  # a label with an id; past the join, one that has no prediction yet
MATCH = 3  # a label that met its prediction; without a truth if the outcome is held back
OUTCOME = 4  # an outcome that was held back for `default_label`
RELEASE = 5  # the end of an unordered group of labels
CORRECTION = 6  # a label that replaces the one of an outcome that has been counted

# An event's flags
FEEDBACK = 1  # its prediction was recorded by a monitor with `feedback`
TIMESTAMPED = 2  # the caller gave its time
DELAY_ONLY = 4  # a match from before `feedback` was switched on, which has been counted already

AMOUNT_UNITS = 10_000  # in an amount of 1

# A score travels as one integer: its histogram cell, and above it its probability in fixed point.
CELL_BITS = 16
CELL_MASK = 65535
SCORE_CELLS = 934  # two for each bin: below the threshold, and not
CERTAIN = 10_000_000

TABLE_GROUP = -1  # the group of a table of counts; those of `record_labels` are positive

# What has become of the ids in the join: a side plus a result is an index.
PREDICTIONS = 0
LABELS = 5
MATCHED = 0
DUPLICATE = 1
EXPIRED = 2
EVICTED = 3
PENDING = 4
JOIN_COUNTS = 10
# Indexes past those, which only `feedback` and `relabel` use
SKIPPED_PREDICTIONS = 10
SKIPPED_LABELS = 11
CORRECTED_LABELS = 12
ALL_JOIN_COUNTS = 13
RESULTS = ("matched", "duplicate", "expired", "evicted")

# The states of an id in the join
UNLABELLED = 0  # a prediction that waits for its label
HELD = 1  # a labelled prediction that waits out its timeout, for `default_label` or `relabel`
EARLY = 2  # a label that waits for its prediction
DONE = 3  # matched, and remembered so that repeats are known
GONE = 4

# An entry's flags, beside FEEDBACK
CORRECTABLE = 2  # its prediction, or one of its labels, was recorded with `relabel`
COUNTED = 4  # its outcome was not held back
REVISED = 16  # its label has been replaced since a store loaded it

MAX_LEVEL = 30  # of the sample that a full join keeps
ERAS = 32  # how many falls of that level are remembered

# Slice ids with a meaning of their own
WHOLE = 0  # all traffic
OTHER = 1  # the slices past the cap

MAX_SECONDS_AHEAD = 300
