"""The kinds of alarm, what their alerts say, and that one outage is one page."""

import pytest

from streameval.prometheus import names
from tests.prometheus.promtool import QUIET, Replica, check, firing, notice, rising, since, steps

OPENED_AT_10 = steps(0, (10, 1))
EUROPE = {"region": "eu"}


def open_in(start, stop):
    """The state and the openings of an alarm."""
    return steps(0, (start, 1), (stop, 0)), steps(0, (start, 1))


def test_a_model_without_alarms_raises_none():
    eventful = Replica(gaps=range(20, 30)).window(tp=steps(90, (10, 9)), fn=50, in_slice=EUROPE)
    check([eventful], firing(MonitorVanished=range(25, 30)), every_group=True)


def test_closed_alarms_of_every_kind_raise_nothing():
    replica = Replica()
    for figure in names.ALARMS:
        replica.alarm(0, 3, figure=figure).alarm(0, 3, figure=figure, in_slice=EUROPE)
    check([replica], QUIET)


def test_the_precision_alarm_pages():
    check(
        [Replica().window(tp=40, fp=60).alarm(*open_in(10, 20), figure="precision")],
        firing(PrecisionDrop=range(10, 20)),
        notice(
            "PrecisionDrop",
            at=10,
            labels={"class": "1", "severity": "critical"},
            summary="Precision of fraud has dropped",
            description="The precision alarm for class 1 is open. It expects 90%. "
            "Precision in window 15m is 40%. Precision in window all is 94.74%.",
        ),
    )


def test_the_positive_rate_alarm_is_a_warning():
    replica = Replica().export(names.PREDICTIONS, rising(25), predicted="1")
    check(
        [replica.alarm(*open_in(30, 40), figure="positive_rate")],
        firing(PositiveRateDrop=range(30, 40)),
        notice(
            "PositiveRateDrop",
            at=30,
            labels={"class": "1"},
            summary="Positive rate of fraud has dropped",
            description="The positive rate alarm for class 1 is open. It expects 90%. "
            "The rate in the last 15m is 20%.",
        ),
    )


@pytest.mark.parametrize(
    ("figure", "alert"), [("precision", "PrecisionDrop"), ("positive_rate", "PositiveRateDrop")]
)
def test_brief_drops_and_slices_alert_for_the_other_kinds_too(figure, alert):
    replica = Replica().alarm(0, steps(0, (70, 1)), figure=figure)
    replica.alarm(*open_in(10, 20), figure=figure, in_slice=EUROPE)
    replica.alarm(0, steps(0, (40, 1)), figure=figure, in_slice={"region": "us"})
    minutes = {
        f"Slice{alert}": range(10, 20),
        f"Slice{alert}Brief": range(40, 55),
        f"{alert}Brief": range(70, 85),
    }
    check([replica], firing(**minutes))


@pytest.mark.parametrize(
    ("kind", "words"),
    [("worse", "which got worse"), ("mix", "which was always hard and has grown")],
)
def test_the_page_gives_the_start_and_the_leading_cause(kind, words):
    def replica(name, is_open, start):
        replica = Replica(name).without_window().alarm(is_open, is_open)
        return replica.export(names.ALARMS["recall"].since, start, class_="1")

    fleet = [replica("a", OPENED_AT_10, 300.5), replica("b", OPENED_AT_10, 420), replica("c", 0, 1)]
    fleet[0].export(names.RECALL_ALARM_CAUSE, 120, class_="1", cause="device={{ios}}", kind=kind)
    fleet[1].export(names.RECALL_ALARM_CAUSE, 7, class_="1", cause="region=eu", kind="worse")
    page = notice(
        "RecallDrop",
        at=10,
        labels={"class": "1", "severity": "critical"},
        summary="Recall of fraud has dropped",
        description="The recall alarm for class 1 is open. It expects 90%. "
        "The fall began at about 1970-01-01 00:05:00 +0000 UTC. "
        f"The leading cause is device={{{{ios}}}}, {words}. Its excess misses: 120. "
        "Recall in window all is 90%.",
    )
    check(fleet, page)


def test_a_slice_alerts_only_while_the_whole_is_healthy():
    replica = Replica().alarm(*open_in(20, 40)).alarm(*open_in(10, 70), in_slice=EUROPE)
    replica.alarm(0, steps(0, (30, 1)), in_slice={"region": "us"})
    slices = [*range(10, 20), *range(40, 70)]
    check([replica], firing(RecallDrop=range(20, 40), SliceRecallDrop=slices))


def test_slices_that_recover_after_the_whole_raise_nothing_unless_they_stall():
    def outage(ends):
        replica = Replica(gaps=range(12, 19)).alarm(*open_in(10, 20))
        for region, end in enumerate(ends):
            replica.alarm(*open_in(11, end), in_slice={"region": str(region)})
        return [replica]

    page = {"RecallDrop": range(10, 20), "MonitorVanished": range(17, 19)}
    check(outage([30, 40, 50, *[60] * 6]), firing(**page))
    check(outage([30, *[200] * 6]), firing(**page, SliceRecallDrop=since(45)))


def test_a_fall_across_the_classes_is_one_page_that_keeps_its_identity():
    replica = Replica(gaps=range(30, 50)).without_window()
    for start, name in enumerate("abcde", 10):
        replica.alarm(*open_in(start, 60), class_=name)
    replica.alarm(0, steps(0, (20, 1)), class_="f")

    def page(at, classes, ending=""):
        return notice(
            "RecallDrop",
            at=at,
            labels={"severity": "critical"},
            summary="Recall of fraud has dropped",
            description=" ".join(
                f"The recall alarm for class {name} is open.{' It expects 90%.' * (at < 30)}"
                for name in classes
            )
            + ending,
        )

    check(
        [replica],
        firing(RecallDrop=range(10, 60), MonitorVanished=range(35, 50)),
        page(10, "a"),
        page(20, "abc", " Classes affected: 5."),
        page(45, "abc", " Classes affected: 5."),
    )


def test_classes_under_the_floor_are_one_page():
    replica = Replica().window(tp=30, fn=70, class_="a").window(tp=80, fn=120, class_="b")
    text = (
        "Recall of class {} in window 15m fell under 80% with 99% confidence, and was last {}%. "
        "Actual positives in the window: {}."
    )
    page = notice(
        "RecallLow",
        at=5,
        labels={"severity": "critical", "window": "15m"},
        summary="Recall of fraud is under 80%",
        description=f"{text.format('a', 30, 100)} {text.format('b', 40, 200)}",
    )
    check([replica], page, min_recall=0.8)
