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


def errors(replica, reason, count):
    return replica.export(names.ERRORS, count, reason=reason)


@pytest.mark.parametrize(
    "reason", ["invalid_event", "wrapper_fault", "buffer_overflow", "state_lost"]
)
def test_lost_events_alert_and_count_once_for_a_store(reason):
    check(
        [errors(Replica(name, store="s"), reason, steps(0, (20, 7))) for name in "ab"],
        firing(EventsDropped=range(25, 35)),
        notice(
            "EventsDropped",
            at=25,
            labels={"reason": reason},
            summary="The monitor of fraud is losing events",
            description=f"Errors with reason {reason} in 15m: 7. "
            "The figures leave those events out.",
        ),
    )


def test_a_process_that_never_reached_its_store_reports_what_it_drops():
    replica = errors(Replica(store="unreached"), "buffer_overflow", rising(5, start=20))
    check([replica.export(names.STORE_UP, 0)], firing(StoreDown=since(5), EventsDropped=since(26)))


def test_a_gap_does_not_resolve_lost_events():
    replica = errors(Replica(gaps=since(20)), "invalid_event", rising(5))
    alerts = firing(EventsDropped=since(6), MonitorVanished=since(25))
    check([replica], alerts, label_silence="1d")


def test_old_errors_and_errors_that_lose_nothing_raise_nothing():
    replica = errors(Replica(), "invalid_event", 40)
    check([errors(replica, "slice_overflow", rising(5))], QUIET)


@pytest.mark.parametrize("reason", ["callback_fault", "scrape_fault"])
def test_a_fault_alerts(reason):
    check([errors(Replica(), reason, steps(0, (20, 1)))], firing(MonitorFault=range(25, 35)))


def test_a_store_that_is_down_alerts_although_scrapes_are_missed():
    cut_off = Replica("a", store="s", gaps=range(2, 100, 4))
    cut_off.export(names.STORE_UP, steps(1, (11, 0), (40, 1))).export(names.BUFFERED_EVENTS, 1200)
    check(
        [cut_off, Replica("b", store="s")],
        firing(StoreDown=range(16, 40)),
        notice(
            "StoreDown",
            at=20,
            labels={},
            summary="The monitor of fraud cannot use its store",
            description="Replicas cut off: 1. Events waiting to be written: 1200.",
        ),
    )


def test_a_slow_first_connection_to_the_store_raises_nothing():
    starting = Replica(store="unreached", gaps=since(3)).export(names.STORE_UP, 0)
    check([starting, Replica(store="s", gaps=range(3))], QUIET)


def test_a_monitor_that_vanishes_alerts_beside_one_that_stays():
    check(
        [Replica(gaps=range(10, 50)), Replica(model="spam")],
        firing(MonitorVanished=range(15, 50)),
        notice(
            "MonitorVanished",
            at=20,
            labels={},
            summary="The monitor of fraud has vanished",
            description="No replica has exported it for 11m 0s.",
        ),
    )


def test_a_rolling_restart_raises_nothing():
    check([Replica("a", gaps=since(10)), Replica("b", gaps=range(13))], QUIET)


def test_a_retired_monitor_is_forgotten_with_its_alerts():
    retired = Replica(gaps=since(10)).alarm(1, 1).window(fn=50)
    alerts = firing(RecallDrop=range(39), RecallLow=range(5, 39), MonitorVanished=range(15, 39))
    check([retired, Replica(model="spam")], alerts, min_recall=0.8, forget_after="30m")


def test_a_mistyped_model_alerts():
    check([Replica()], firing(MonitorNotFound=since(5)), model="frod")


def test_a_mistyped_window_alerts():
    check([Replica()], firing(WindowNotFound=since(5)), min_recall=0.8, window="900s")
    check([Replica()], QUIET, min_recall=0.8, window="15m")


def test_an_emptied_store_alerts_although_its_counter_starts_at_one():
    before, after = Replica(store="old", gaps=since(40)), Replica(store="new", gaps=range(40))
    check([before, errors(after, "state_lost", 1)], firing(EventsDropped=range(45, 55)))


def test_a_loss_from_before_the_first_scrape_raises_nothing():
    check([errors(Replica(store="s", gaps=range(3)), "state_lost", 1)], QUIET)


def test_workers_that_answer_in_turn_do_not_turn_old_errors_into_new_ones():
    replica = errors(Replica(store="unreached"), "invalid_event", lambda minute: 9 - minute % 2)
    replica.export(names.STORE_UP, 0)
    check([replica], recorded("model:streameval_errors:rising", None, at=30))


def test_a_wrong_clock_alerts_while_it_is_counted():
    replica = errors(Replica(store="s"), "clock_skew", rising(1, start=20, stop=40))
    check([replica], firing(ClockSkew=range(26, 55)))


@pytest.mark.parametrize("label", ["model", "class"])
def test_a_target_label_that_displaces_one_of_ours_alerts(label):
    check(
        [Replica(**{label: "theirs", f"exported_{label}": "ours"})],
        notice(
            "TargetLabelClash",
            at=5,
            labels={"target_label": label, "model": None},
            summary=f"A target label hides the {label} label of streameval",
            description="Series that should be apart are merged, so figures may be wrong and "
            f"alerts silent. Drop or rename the target label {label}, or set honor_labels: true.",
        ),
    )


def test_rules_for_one_model_find_it_under_its_displaced_label():
    alerts = firing(TargetLabelClash=since(5), MonitorNotFound=since(5))
    check([Replica(model="theirs", exported_model="fraud")], alerts, model="fraud")


def test_a_target_label_that_passes_for_a_store_alerts():
    replica = Replica(store="theirs")
    replica.series['up{job="api", instance="a", store="theirs"}'] = 1
    check([replica], firing(TargetLabelClash=since(5)))
    check([Replica(store="ours", stays_a_target=True)], QUIET)
