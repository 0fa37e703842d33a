"""What the columns of the cohort tables mean. It is stored, and codes.pxd repeats it for C."""

# The blocks of columns in a scope's tables. Those of predictions have a column for each class
# without an id, one for each class with an id, and one for abstentions. Those of labels have one
# for each cell of the matrix.
PREDICTIONS = 0
LABELS = 1
KNOWN = 2  # labels that came with their predictions
EXTRA_WEIGHT = 3  # under a draw or a full join, what the labels stand for beyond themselves,
EXTRA_SQUARES = 4  # and likewise for the squares of their weights
PREDICTION_AMOUNTS = 5
LABEL_AMOUNTS = 6
KNOWN_AMOUNTS = 7
EXPECTED = 8  # scored predictions and the sums of their probabilities, negative and positive
WITH_AMOUNT = 9  # one column: the predictions that have an amount
EXTRA_AMOUNTS = 10  # what drawn labels' amounts stand for beyond themselves; only in version 3
BLOCKS = 11

# The score tables have a run of `SCORE_CELLS` columns for each of these and each side of the
# prediction, and then as many again for amounts.
ANY_TRUTH = 0
NEGATIVE_TRUTH = 1
POSITIVE_TRUTH = 2
SCORE_RUNS = 6
CELLS_PER_GROUP = 24  # of scores, within which the rate of review is compared
SCORE_GROUPS = 39  # so many of those hold every score
