"""The bits of an event's flags that the draw for review sets. codes.pxd repeats them for C."""

UNDRAWN = 16  # the prediction was not drawn, so it does not wait

# The bits above that hold a prediction's weight, which is 1 over its chance of being drawn. The
# join hands them on to its outcome. They are 0 without a draw, and 1 for a weight of 1. On a label,
# they say that it may well find no prediction.
WEIGHT_SHIFT = 5
WEIGHT_BITS = 32736
STEPS_PER_DOUBLING = 32
