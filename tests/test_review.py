"""The monitor chooses what to review."""

import math
import pickle

import numpy as np
import pytest

import streameval as se
from benchmarks.review import RECALL, new_ids, posts, reviewed, start_ids
from tests.support import books, sample

DAY = 86_400


@pytest.fixture(autouse=True)
def _same_ids_in_every_run():
    start_ids()


def some_posts(size, seed=0, **settings):
    return posts(np.random.default_rng(seed), size, **{"prevalence": 0.05} | settings)


def covers(snapshot, recall, confidence=0.99):
    low, high = snapshot.interval("recall", confidence)
    return low <= recall <= high


def kinds(snapshot):
    return [note.kind for note in snapshot.notes]


class TestSettings:
    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"review": 0}, "review.* must be a number from 0.000001 to 1"),
            ({"review": True}, "must be a number"),
            ({"review": "1%"}, "must be a number"),
            ({"review": math.nan}, "must be a number"),
            ({"review": 0.1, "feedback": "reported"}, "cannot go with feedback='reported'"),
            ({"review": 0.1, "classes": list("abc")}, "review needs a positive class"),
            ({"review": 0.1, "default_label": 0}, "no default_label"),
            ({"review": 0.1, "windows": [100]}, "use a duration"),
            ({"review": se.Review(0.1, by={"judge": {"bad": 1}})}, "'judge'; add that name"),
        ],
    )
    def test_a_bad_one_is_refused(self, new_monitor, settings, message):
        with pytest.raises(ValueError, match=message):
            new_monitor(**settings)

    @pytest.mark.parametrize("more", [{"flagged": 2}, {"by": {"a": 1}}, {"by": {"a": {"b": 0}}}])
    def test_a_bad_share_is_refused(self, more):
        with pytest.raises(ValueError, match="must"):
            se.Review(0.1, **more)

    def test_asking_needs_review_and_good_values(self, new_monitor):
        with pytest.raises(ValueError, match=r"give it review=se\.Review"):
            new_monitor().should_review(1, 0)
        monitor = new_monitor(review=se.Review(0.1, by={"judge": {1: 1}}), by=["judge"])
        with pytest.raises(se.InvalidEvent, match="needs a value for each"):
            monitor.should_review(1, 0)
        with pytest.raises(se.InvalidEvent, match="at position 1"):
            monitor.slice(judge=1).should_review([1, 2], score=[0.1, 7])
        assert monitor.should_review([], [], by={"judge": 1}).dtype == bool

    def test_it_is_stored_and_travels(self, shared_store):
        review = se.Review(0.1, flagged=0.5, by={"judge": {True: 0.2}})
        with se.Monitor("m", review=review, by=["judge"], store=shared_store, registry=None) as one:
            one.slice(judge=True).record_prediction(1, 0)
            one.flush()
            for other in (se.Monitor.open("m", shared_store), pickle.loads(pickle.dumps(one))):
                with other:
                    assert (other.settings.review, other.settings.feedback) == (review, "sampled")


class TestDraw:
    def test_each_class_of_prediction_has_its_share(self, new_monitor):
        by = {"judge": {"bad": 0.3, "odd": 0.01}, "region": {"new": 0.2}}
        monitor = new_monitor(review=se.Review(0.05, flagged=0.5, by=by), by=["region", "judge"])
        for said, judge, region, share in [
            (0, "ok", "eu", 0.05),
            (1, "ok", "eu", 0.5),
            (1, "odd", "eu", 0.01),
            (0, "odd", "new", 0.2),
            (0, "bad", "new", 0.3),
            (None, "bad", "eu", 0),
        ]:
            part = monitor.slice(judge=judge, region=region)
            drawn = part.should_review(new_ids(40_000), [said] * 40_000)
            assert drawn.mean() == pytest.approx(share, abs=4 * (share / 40_000) ** 0.5)
        assert monitor.snapshot().n == 0

    def test_likelier_misses_are_drawn_more_and_every_score_has_a_chance(self, new_monitor):
        monitor, score = new_monitor(review=0.05), np.repeat([0, 0.01, 0.4], 20_000)
        rates = monitor.should_review(new_ids(60_000), score=score).reshape(3, -1).mean(axis=1)
        assert 0.012 < rates[0] < rates[1] < rates[2] / 3
        assert rates.mean() == pytest.approx(0.05, rel=0.07)

    def test_the_share_follows_a_change_of_scores(self, new_monitor):
        monitor, rng = new_monitor(review=0.05), np.random.default_rng(0)
        for power in (40, 1, 40):
            for _ in range(50):
                monitor.record_predictions(new_ids(100), score=rng.random(100) ** power / 2)
            drawn = monitor.should_review(new_ids(50_000), score=rng.random(50_000) ** power / 2)
            assert drawn.mean() == pytest.approx(0.05, rel=0.12)

    @pytest.mark.parametrize("size", [1, 30, 3000])
    @pytest.mark.parametrize("asks_first", [False, True])
    @pytest.mark.parametrize("asks_singly", [False, True])
    def test_the_answer_is_what_is_recorded(self, new_monitor, size, asks_first, asks_singly):
        """The scores keep changing, and with them the chances."""
        monitor, rng, answers = new_monitor(review=0.1), np.random.default_rng(0), []
        size = min(size, 2000) if asks_first and asks_singly else size
        scores = np.concatenate([rng.random(3000) ** power / 2 for power in (20, 1, 50, 2)])

        def ask(ids, score):
            if asks_singly:
                return [monitor.should_review(i, score=s) for i, s in zip(ids, score, strict=True)]
            return list(monitor.should_review(ids, score=score))

        for start in range(0, len(scores), size):
            ids, score = range(start, start + size), scores[start : start + size]
            answers += ask(ids, score) if asks_first else []
            if size == 1:
                monitor.record_prediction(start, score=score[0])
            else:
                monitor.record_predictions(ids, score=score)
            answers += [] if asks_first else ask(ids, score)
        monitor.record_labels(range(len(scores)), answers)
        seen = monitor.snapshot().observed
        assert (seen.fn, seen.tn) == (sum(answers), 0)

    def test_a_wrapper_draws_too(self, new_monitor, registry):
        monitor = new_monitor(review=0.1, by=["region"])
        model, ids = monitor.wrap(lambda score: score, returns="score"), range(3000)
        scores = some_posts(3000).score
        model(scores[:2000], prediction_ids=ids[:2000], prediction_by={"region": "eu"})
        drawn = monitor.should_review(ids[:2000], score=scores[:2000]).sum()
        for each in ids[2000:]:
            model(scores[each], prediction_id=each, prediction_by={"region": "us"})
            drawn += monitor.should_review(each, score=scores[each])
        assert sample(registry, "pending_predictions") == drawn


class TestFigures:
    def test_complaints_change_nothing_and_end_as_skipped(
        self, new_monitor, any_store, registry, clock
    ):
        monitor, batch = new_monitor(review=0.03, max_pending=2000), some_posts(20_000)
        ids = new_ids(20_000)
        monitor.record_predictions(ids, batch.flagged, score=batch.score)
        drawn = monitor.should_review(ids, batch.flagged, score=batch.score)
        monitor.record_labels(ids[~drawn][:3000], [1] * 3000)  # more than there is room for
        monitor.record_labels(ids[drawn], batch.truth[drawn])
        before = monitor.snapshot()
        assert (before.observed.n, before.n, before.notes) == (drawn.sum(), 20_000, ())
        assert covers(before, batch.recall)
        clock.advance(8 * DAY)
        assert monitor.snapshot().recall == pytest.approx(before.recall)
        results = {name: count for name, count in books(registry, "label").items() if count}
        assert results == {"matched": drawn.sum(), "skipped": 3000}
        assert sample(registry, "prediction_results_total", result="skipped") == (~drawn).sum()

    def test_repeated_batches_are_allowed_for(self, new_monitor, any_store):
        monitor, batch = new_monitor(review=0.2), some_posts(10_000)
        reviewed(monitor, batch, times=2)
        assert monitor.snapshot().n == pytest.approx(10_000, rel=0.08)
        assert monitor.snapshot().recall == pytest.approx(batch.recall, abs=0.05)

    def test_slices_amounts_and_curves_are_weighted(self, new_monitor):
        monitor, batch = new_monitor(review=0.1, by=["half"]), some_posts(150_000)
        ids, amount = new_ids(150_000), 1 / (batch.score + 0.02)
        columns = {"y_pred": batch.flagged, "score": batch.score, "by": {"half": ids % 2}}
        monitor.record_predictions(ids, amount=amount, **columns)
        drawn = monitor.should_review(ids, **columns)
        monitor.record_labels(ids[drawn], batch.truth[drawn])
        whole = monitor.snapshot()
        for snapshot in (whole, *monitor.slices().values()):
            assert snapshot.recall == pytest.approx(batch.recall, abs=0.025)
        assert whole.by_amount.fn == pytest.approx(amount @ (batch.truth & ~batch.flagged), rel=0.2)
        found = batch.score[batch.truth] >= 0.1
        assert whole.at_threshold(0.1).recall == pytest.approx(found.mean(), abs=0.02)

    def test_a_correction_has_its_labels_weight(self, new_monitor, any_store):
        batch, ids, figures = some_posts(5000), new_ids(5000), []
        for name, first in (("right", batch.truth), ("corrected", ~batch.truth)):
            monitor = new_monitor(name, review=0.2, relabel=True)
            monitor.record_predictions(ids, batch.flagged, score=batch.score, amount=3)
            monitor.record_labels(ids, first)
            monitor.record_labels(ids, batch.truth)
            snapshot = monitor.snapshot()
            figures.append([snapshot.fn, *snapshot.interval("recall"), snapshot.by_amount.fn])
        assert figures[1] == pytest.approx(figures[0])

    def test_a_judge_narrows_the_interval(self, new_monitor):
        batch, widths = some_posts(30_000, prevalence=0.4, auc=0.8), []
        judge = batch.truth ^ (np.random.default_rng(1).random(30_000) < 0.05)
        for by in (judge, np.zeros(30_000)):
            monitor = new_monitor(review=0.02, by=["judge"])
            reviewed(monitor, batch, by={"judge": by})
            assert covers(monitor.snapshot(), batch.recall)
            widths.append(np.ptp(monitor.snapshot().interval("recall")))
        assert widths[0] < 0.7 * widths[1]

    def test_more_classes(self, new_monitor):
        monitor = new_monitor(review=0.2, classes=["ok", "bad", "odd"], positive="bad")
        batch, ids = some_posts(20_000), new_ids(20_000)
        others = np.where(ids % 3, "ok", "odd")
        said, truth = (np.where(each, "bad", others) for each in (batch.flagged, batch.truth))
        monitor.record_predictions(ids, said, score=batch.score)
        monitor.record_labels(ids, truth)
        assert monitor.snapshot().n == 20_000
        assert covers(monitor.snapshot(), batch.recall)

    def test_it_says_when_drawn_predictions_get_no_labels(self, new_monitor, registry, clock):
        monitor, waiting, warned = new_monitor(review=0.1), [], []
        for day in range(14):
            batch, ids = some_posts(1000, day), new_ids(1000)
            monitor.record_predictions(ids, batch.flagged, score=batch.score)
            waiting.append((ids, batch.truth))
            clock.advance(DAY / 4)
            while waiting and not 4 <= day < 10:
                monitor.record_labels(*waiting.pop())
            clock.advance(DAY * 3 / 4)
            warned.append(sample(registry, "label_warning", reason="unreviewed"))
            assert ("unreviewed" in kinds(monitor.snapshot())) == warned[-1]
        assert warned[:4] + warned[6:] == [0] * 4 + [1] * 4 + [0] * 4

    @pytest.mark.parametrize("reference", [None, RECALL])
    def test_the_alarm_opens_when_the_misses_rise(self, new_monitor, clock, reference):
        monitor = new_monitor(review=0.03, alarm=se.RecallDrop(reference))
        for day in range(30):
            assert not monitor.snapshot().alarm_open or day > 20
            clock.advance(DAY)
            reviewed(monitor, some_posts(5000, day, rise=2 if day >= 20 else 1))
        assert monitor.snapshot().alarm_open

    @pytest.mark.parametrize("share", [0.02, 0.5])
    def test_no_alarm_opens_where_flagged_labels_differ_in_weight(self, new_monitor, clock, share):
        review = se.Review(share, flagged=0.3, by={"judge": {True: 0.1}})
        alarm = [se.RecallDrop(per_slice=True), se.PrecisionDrop()]
        monitor = new_monitor(review=review, by=["judge"], alarm=alarm)
        for day in range(25):
            clock.advance(DAY)
            batch = some_posts(4000, day, prevalence=0.1, auc=0.9)
            judge = batch.truth ^ (np.random.default_rng(day + 99).random(4000) < 0.05)
            reviewed(monitor, batch, by={"judge": judge})
            monitor.flush()
        assert monitor.incidents() == []


@pytest.mark.parametrize(
    ("before", "after", "reference"),
    [("even", "drawn", None), ("drawn", "even", None), ("borderline", "drawn", RECALL)],
)
def test_the_alarm_lives_through_a_change_of_review(
    new_monitor, tmp_path, clock, before, after, reference
):
    def serve(kind, days, rise=1):
        settings = {"review": 0.03} if kind == "drawn" else {"feedback": "sampled"}
        store = f"sqlite:///{tmp_path}/store"
        with new_monitor(store=store, alarm=se.RecallDrop(reference), **settings) as monitor:
            for day in days:
                clock.advance(DAY)
                batch = some_posts(4000, day, rise=rise)
                chosen = batch.score > (0.2 if kind == "borderline" else 1)
                chosen |= batch.flagged | (np.random.default_rng(day + 99).random(4000) < 0.1)
                if kind == "drawn":
                    reviewed(monitor, batch)
                else:
                    truths = np.where(chosen, batch.truth, np.nan)
                    monitor.update_many(truths, batch.flagged, score=batch.score)
                monitor.flush()
            return monitor.incidents()

    assert serve(before, range(12)) == serve(after, [12]) == []
    assert serve(after, range(13, 19), rise=2.5)


class TestAWindowWithAndWithoutADraw:
    @pytest.fixture
    def serve(self, new_monitor, tmp_path, clock):
        def serve(kinds, slices=1):
            """Recall falls at the change. Returns the snapshots, and the true recall."""
            store, hits, positives = f"sqlite:///{tmp_path}/store", 0, 0
            for seed, kind in enumerate(kinds):
                settings = {"review": 0.1} if kind == "drawn" else {"feedback": "sampled"}
                with new_monitor(store=store, windows=["7d"], by=["part"], **settings) as monitor:
                    clock.advance(DAY)
                    batch = some_posts(6000, seed, prevalence=0.3, auc=0.9, rise=1 + 2 * seed)
                    by = {"part": np.arange(6000) % slices}
                    if kind == "drawn":
                        reviewed(monitor, batch, by=by)
                    else:
                        chosen = batch.score > (0.2 if kind == "borderline" else 1)
                        chosen |= batch.flagged | (np.random.default_rng(9).random(6000) < 0.04)
                        truths = np.where(chosen, batch.truth, np.nan)
                        monitor.update_many(truths, batch.flagged, score=batch.score, by=by)
                    hits += np.sum(batch.truth & batch.flagged)
                    positives += batch.truth.sum()
                    snapshots = monitor.snapshot(), monitor.snapshot("7d")
            return snapshots, hits / positives

        return serve

    @pytest.mark.parametrize("slices", [1, 20])
    @pytest.mark.parametrize("order", [("drawn", "even"), ("even", "drawn")])
    def test_each_part_counts_by_its_predictions(self, serve, order, slices):
        snapshots, recall = serve(order, slices)
        for snapshot in snapshots:
            assert snapshot.recall == pytest.approx(recall, abs=0.05)
            assert (covers(snapshot, recall), snapshot.notes) == (True, ())

    def test_review_that_followed_the_score_gets_a_note(self, serve):
        for snapshot in serve(["drawn", "borderline"])[0]:
            assert kinds(snapshot) == ["uneven_by_score"]


class TestUndeclaredReview:
    def record(self, monitor, lowest_rate, by=None):
        batch, rng = some_posts(100_000), np.random.default_rng(1)
        chosen = (batch.score > 0.3) | (rng.random(100_000) < lowest_rate)
        truths = np.where(chosen, batch.truth, np.nan)
        monitor.update_many(truths, batch.flagged, score=batch.score, by=by)
        return batch.recall

    def test_the_whole_and_its_alarm_are_corrected(self, new_monitor, clock):
        monitor = new_monitor(feedback="sampled", windows=["1d"], alarm=se.RecallDrop(RECALL))
        recall = self.record(monitor, 0.05)
        clock.advance(60)
        for snapshot in (monitor.snapshot(), monitor.snapshot("1d"), *monitor.history().values()):
            assert snapshot.recall == pytest.approx(recall, abs=0.03)
        assert (monitor.snapshot().notes, monitor.snapshot().alarm_open) == ((), False)

    @pytest.mark.parametrize(("rate", "by"), [(0, None), (0.05, {"half": np.arange(100_000) % 2})])
    def test_the_warning_stays_where_it_cannot_be_corrected(self, new_monitor, registry, rate, by):
        monitor = new_monitor(feedback="sampled", by=list(by or ()))
        recall = self.record(monitor, rate, by)
        for snapshot in (monitor.snapshot(), *monitor.slices().values()):
            assert kinds(snapshot).count("uneven_by_score") == 1
        assert sample(registry, "label_warning", reason="uneven_by_score") == 1
        assert by is None or monitor.snapshot().recall == pytest.approx(recall, abs=0.03)


class TestWorkers:
    def test_workers_with_other_traffic_and_shares_add_up(self, new_monitor, shared_store):
        batch = some_posts(30_000)
        is_low = batch.score < np.median(batch.score)
        for share, rows in ((0.02, is_low), (0.2, ~is_low)):
            worker = new_monitor(review=share)
            reviewed(worker, batch.rows(rows))
            worker.flush()
        assert covers(worker.snapshot(), batch.recall)
        assert worker.snapshot().recall == pytest.approx(batch.recall, abs=0.05)

    def test_a_job_without_review_sends_strays(self, new_monitor, shared_store, registry, clock):
        service = new_monitor(review=0.1)
        service.record_predictions(range(100), [0] * 100)
        service.flush()
        job = new_monitor()
        job.record_labels(range(100), [0] * 100)
        job.flush()
        clock.advance(8 * DAY)
        drawn = job.snapshot().observed.n
        assert 0 < drawn < 30
        assert sample(registry, "label_results_total", result="skipped") == 100 - drawn

    @pytest.mark.parametrize("feedback", [None, "reported"])
    def test_a_canary_cannot_leave_ids_out_of_another_definition(
        self, new_monitor, shared_store, registry, feedback
    ):
        service = new_monitor(feedback=feedback, windows=["1d"])
        service.record_prediction("first", 0)
        service.flush()
        canary = new_monitor(review=0.1)
        canary.record_predictions(range(100), [0] * 100)
        canary.flush()
        assert sample(registry, "pending_predictions") == 101
