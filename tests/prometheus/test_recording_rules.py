from streameval.prometheus import names
from tests.prometheus.promtool import Replica, check, recorded, since, steps

RECALL = 'model:streameval_recall:ratio{window="15m"}'
POSITIVES = 'model:streameval_window_positives:sum{window="15m"}'
ACCURACY = 'model:streameval_accuracy:ratio{window="15m"}'


def test_counts_are_pooled_before_they_are_divided():
    a = Replica("a").window(tp=1, fp=3, tn=6).export(names.WINDOW_COST, 15, window="15m")
    b = Replica("b").window(fn=9, tn=1).export(names.WINDOW_COST, 45, window="15m")
    check(
        [a, b],
        recorded(RECALL, 0.1),
        recorded('model:streameval_precision:ratio{window="15m"}', 0.25),
        recorded('model:streameval_f1:ratio{window="15m"}', 2 / 14),
        recorded(ACCURACY, 8 / 20),
        recorded('model:streameval_cost:mean{window="15m"}', 3),
    )


def test_an_undefined_figure_is_not_recorded():
    check([Replica().window(tn=3)], recorded(RECALL, None), recorded(ACCURACY, 1))


def test_a_shared_store_counts_once_while_replicas_come_and_go():
    fleet = [
        Replica("a", store="s", gaps=since(20)).window(tp=8, fn=2),
        Replica("b", store="s", gaps=range(10)).window(tp=8, fn=2),
        Replica("c", store="other").window(tp=1, fn=4),
        Replica("d").window(fn=5),
        Replica("e", store="unreached").window(),
    ]
    check(fleet, *(recorded(RECALL, 9 / 20, at=minute) for minute in (5, 15, 21, 30)))


def test_a_replica_that_is_cut_off_from_its_store_is_heard_only_when_all_are():
    frozen = Replica("a", store="s").window(tp=90, fn=10).export(names.STORE_UP, 0)
    live = Replica("b", store="s", gaps=since(20)).window(tp=30, fn=70)
    check([frozen, live], recorded(RECALL, 0.3), recorded(RECALL, 0.9, at=30))


def test_a_replica_keeps_its_counts_through_a_short_gap_only():
    fleet = [Replica("a").window(tp=1), Replica("b", gaps=since(10)).window(fn=9)]
    check(fleet, recorded(POSITIVES, 10, at=13), recorded(POSITIVES, 1, at=16))


def three_classes(*exported):
    """Truth a: 5 right, 1 taken for b. Truth b: 2 right, 2 taken for c. Truth c: none."""
    replica = Replica().without_window()
    counts = {
        "a": {"tp": 5, "fn": 1, "tn": 4},
        "b": {"tp": 2, "fp": 1, "fn": 2, "tn": 5},
        "c": {"fp": 2, "tn": 8},
    }
    for name in exported:
        replica.window(class_=name, **counts[name])
    for (truth, predicted), count in {"aa": 5, "ab": 1, "bb": 2, "bc": 2}.items():
        replica.export(names.WINDOW_MATRIX, count, window="15m", truth=truth, predicted=predicted)
    return replica


def test_accuracy_of_several_classes_is_the_diagonal_over_n():
    check([three_classes("a", "b", "c")], recorded(ACCURACY, 0.7))


def test_a_named_positive_does_not_change_the_accuracy_of_several_classes():
    check([three_classes("a")], recorded(ACCURACY, 0.7))


def test_accuracy_is_zero_when_a_sparse_matrix_has_no_diagonal():
    replica = Replica().window(tn=4)
    replica.export(names.WINDOW_MATRIX, 4, window="15m", truth="2", predicted="3")
    check([replica], recorded(ACCURACY, 0))


def test_slices_are_pooled_across_the_labels_that_tell_replicas_apart():
    europe = {"region": "eu"}
    fleet = [
        Replica("a", pod="a", rack="1").window(tp=1, in_slice=europe),
        Replica("b", pod="b", rack="2").window(fn=9, in_slice=europe),
    ]
    check(fleet, recorded("slice:streameval_recall:ratio", 0.1), replica_labels=["rack"])


def test_group_by_keeps_deployments_apart():
    fleet = [Replica("a", env="live").window(tp=1), Replica("b", env="test").window(fn=9)]
    live = 'model:streameval_recall:ratio{window="15m", env="live"}'
    check(fleet, recorded(live, 1), group_by=["env"])


def test_model_and_job_leave_other_monitors_out():
    fleet = [
        Replica().window(tp=1, fn=1),
        Replica(model="spam").window(fn=steps(1, (5, 9))),
        Replica(job="batch").window(fn=9),
    ]
    check(fleet, recorded(RECALL, 0.5), model="fraud", job="api")


def test_amounts_are_pooled_before_they_are_divided():
    def replica(name, **amounts):
        replica = Replica(name)
        for outcome, amount in amounts.items():
            replica.export(names.WINDOW_AMOUNT, amount, window="15m", class_="1", outcome=outcome)
        return replica

    fleet = [replica("a", tp=10, fn=0, tn=500), replica("b", tp=15, fn=75)]
    check(fleet, recorded("model:streameval_recall_by_amount:ratio", 0.25))
