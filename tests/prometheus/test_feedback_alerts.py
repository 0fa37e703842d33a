import pytest

from streameval.prometheus import names
from tests.prometheus.promtool import (
    QUIET,
    Replica,
    check,
    firing,
    notice,
    recorded,
    rising,
    since,
    steps,
)

EFFECTIVE = 'model:streameval_window_effective_positives:pooled{window="15m"}'


def test_the_floor_goes_by_the_labels_seen_and_not_by_the_projected_counts():
    def fleet(effective_positives):
        return [Replica().window(tp=7000, fn=3000).feedback(effective_positives)]

    check(fleet(40), QUIET, min_recall=0.8)
    check(fleet(400), firing(RecallLow=since(5)), min_recall=0.8)


def test_effective_sizes_pool_by_each_sources_share_of_the_positives():
    fleet = [
        Replica("a").window(tp=600, fn=400).feedback(10),
        *(Replica(name, store="s").window(tp=100, fn=100).feedback(50) for name in "bc"),
        Replica("without feedback").window(tp=30),
        Replica("unknown").window().feedback(0),
    ]
    check(fleet, recorded(EFFECTIVE, 1230**2 / (1000**2 / 10 + 200**2 / 50 + 30)))


def test_a_window_that_becomes_unknown_neither_raises_nor_resolves_the_floor():
    def until_20(count):
        return steps(count, (20, 0))

    def fleet(tp, fn):
        return [Replica().window(tp=until_20(tp), fn=until_20(fn)).feedback(until_20(400))]

    check(fleet(900, 100), QUIET, min_recall=0.8)
    check(fleet(300, 700), firing(RecallLow=since(5)), min_recall=0.8)


def test_sparse_labels_and_skipped_or_expired_predictions_raise_nothing():
    replica = Replica().feedback().labels_stop(10)
    replica.export(names.PREDICTION_RESULTS, rising(50), result="expired")
    replica.export(names.PREDICTION_RESULTS, rising(50), result="skipped")
    replica.export(names.LABEL_RESULTS, rising(20, stop=10), result="skipped")
    replica.export(names.LABEL_RESULTS, rising(1, stop=10), result="matched")
    check([replica.export(names.LABEL_WARNING, 0, reason="no_hits")], QUIET, min_recall=0.8)


def test_complaints_that_wait_for_no_drawn_prediction_raise_nothing():
    replica = Replica().feedback().export(names.PENDING_LABELS, rising(500))
    replica.export(names.LABEL_RESULTS, rising(20), result="matched")
    check([replica.export(names.REVIEW_SHARE, 0.01)], QUIET)


def test_a_given_silence_applies_with_feedback_too():
    replica = Replica().feedback().labels_stop(10)
    check([replica], firing(LabelsStopped=since(41)), label_silence="30m")


def test_corrections_are_not_a_silence():
    replica = Replica().labels_stop(0).export(names.LABEL_RESULTS, rising(1), result="corrected")
    check([replica], QUIET)


@pytest.mark.parametrize(
    ("reason", "text"),
    {
        "uneven_by_class": "Some predicted classes get labels over twice as often as others, which "
        'biases recall. Set feedback="sampled" or feedback="reported".',
        "uneven_by_score": 'Review follows the score, in a way that feedback="sampled" cannot '
        "correct. Let the monitor choose what to review, with review=.",
        "unreviewed": "Most of the predictions that were drawn for review are getting no label.",
        "possible_fall": "More misses are reported than the hits allow for. Either recall has "
        "fallen, as in an attack that the model does not see, or reports are coming faster.",
        "all_labelled": 'Every prediction has a label. With feedback="sampled", the unreviewed '
        "predictions must be recorded too.",
        "no_hits": 'No flagged positive has been reported. With feedback="reported", those must '
        "get labels too.",
    }.items(),
    ids=lambda text: text[:15],
)
def test_a_label_warning_names_the_setting(reason, text):
    check(
        [Replica().export(names.LABEL_WARNING, steps(0, (10, 1), (40, 0)), reason=reason)],
        firing(LabelWarning=range(15, 40)),
        notice(
            "LabelWarning",
            at=15,
            labels={"reason": reason},
            summary=f"The labels of fraud make its figures doubtful: {reason}",
            description=text,
        ),
    )
