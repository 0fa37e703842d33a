"""Shadows and canaries: what is counted, and what is concluded."""

import json
import math
import pickle
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

import streameval as se
from benchmarks import comparing
from streameval.backends import replica
from streameval.backends.lookup import stored_schemas
from streameval.cli import main
from streameval.stores.format import decode_schema
from tests.support import cells, errors, exported, sample, samples

V2, V1 = {"version": "v2"}, {"version": "v1"}


def traffic(size, seed=0, recalls=(0.7, 0.8)):
    """Truth, and two models' predictions, which mostly agree."""
    rng = np.random.default_rng(seed)
    truth, luck = rng.random(size) < 0.3, rng.random(size)
    own_luck = np.where(rng.random(size) < 0.3, rng.random(size), luck)
    pairs = zip((luck, own_luck), recalls, strict=True)
    return truth, *(each < np.where(truth, recall, 0.05) for each, recall in pairs)


def counted(truth, predicted):
    pairs = Counter(zip(map(bool, truth), map(bool, predicted), strict=True))
    return pairs[True, True], pairs[False, True], pairs[True, False], pairs[False, False]


def kinds(comparison):
    return [note.kind for note in comparison.notes]


def record(monitor, way, truth, live, shadow, region, amount):
    ids, by = range(len(truth)), {"region": region}
    rows = list(zip(ids, truth, live, shadow, region, amount, strict=True))
    if way == "update":
        for _, label, said, other, where, size in rows:
            monitor.slice(region=where).update(label, said, shadow=other, amount=size)
    elif way == "update_many":
        monitor.update_many(truth, live, shadow=shadow, by=by, amount=amount)
    elif way == "single":
        for key, _, said, other, where, size in rows:
            monitor.slice(region=where).record_prediction(key, said, shadow=other, amount=size)
    elif way == "batch":
        monitor.record_predictions(ids, live, shadow=shadow, by=by, amount=amount)
    elif way == "wrapped":
        model = monitor.wrap(lambda said: said)
        for key, _, said, other, where, size in rows:
            tags = {"prediction_by": {"region": where}, "prediction_amount": size}
            model(said, prediction_id=key, prediction_shadow=other, **tags)
    else:
        tags = {"prediction_by": by, "prediction_amounts": amount}
        monitor.wrap(np.array)(live, prediction_ids=ids, prediction_shadows=shadow, **tags)
    if not way.startswith("update"):
        monitor.record_labels(ids, truth)


@pytest.mark.parametrize("feedback", [None, "sampled"])
@pytest.mark.parametrize(
    "way", ["update", "update_many", "single", "batch", "wrapped", "wrapped batch"]
)
def test_each_way_of_recording_counts_both_models_and_changes_nothing_else(
    new_monitor, any_store, way, feedback
):
    truth, live, shadow = traffic(1500)
    region, amount = np.arange(1500) % 5, np.arange(1500.0)
    given = np.arange(1500) % 7 > 0
    partly = [bool(each) if has else None for each, has in zip(shadow, given, strict=True)]
    settings = {"by": ["region"], "max_slices": 3, "windows": ["1h"], "feedback": feedback}
    registries = CollectorRegistry(), CollectorRegistry()
    monitor = new_monitor(shadow="v2", registry=registries[0], **settings)
    plain = new_monitor(store=None, registry=registries[1], **settings)
    record(monitor, way, truth, live, partly, region, amount)
    record(plain, way, truth, live, [None] * 1500, region, amount)
    comparison = monitor.compare()
    assert cells(comparison.baseline) == counted(truth[given], live[given])
    assert cells(comparison.candidate) == counted(truth[given], shadow[given])
    assert comparison.candidate.by_amount.tp == pytest.approx(amount[given & truth & shadow].sum())
    assert comparison.disagreement == pytest.approx(np.mean(live[given] != shadow[given]))
    assert exported(registries[0], but=["shadow"]) == exported(registries[1])


def test_a_better_shadow_is_told_in_print_in_json_and_in_gauges(new_monitor, registry):
    monitor = new_monitor(shadow="v3", costs=se.Costs(fp=1, fn=10))
    truth, live, shadow = traffic(20_000)
    monitor.update_many(truth, live, shadow=shadow)
    found = monitor.compare()
    assert isinstance(found, se.Comparison)
    assert found.difference("recall") == pytest.approx(shadow[truth].mean() - live[truth].mean())
    assert [found.verdict(name) for name in ("recall", "cost")] == ["better", "better"]
    assert found.difference("cost") < 0
    assert "Against live, v3 is better on recall" in str(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["cost"]["verdict"] == "better"
    assert pickle.loads(pickle.dumps(found)).interval("recall") == found.interval("recall")
    labels = {"shadow": "v3", "figure": "recall"}
    assert sample(registry, "shadow_difference", **labels) == found.difference("recall")
    bounds = (
        sample(registry, "shadow_difference_bound", bound=b, **labels) for b in ("low", "high")
    )
    assert tuple(bounds) == found.interval("recall")
    assert sample(registry, "shadow_disagreement", shadow="v3") == found.disagreement


def test_the_same_model_is_equivalent_only_once_there_are_enough_labels(new_monitor):
    monitor = new_monitor(shadow="v2")
    assert kinds(monitor.compare()) == ["no_shadow"]
    assert math.isnan(monitor.compare().disagreement)
    for size, verdict in ((100, "undecided"), (20_000, "equivalent")):
        truth, live, _ = traffic(size)
        monitor.update_many(truth, live, shadow=live)
        assert monitor.compare().verdict("recall") == verdict
    assert monitor.compare().verdict("cost") == "undecided"  # it has no costs


@pytest.mark.parametrize("name", ["recall", "precision", "cost"])
@pytest.mark.parametrize("rate", [1, 0.2])
def test_an_intervals_width_follows_the_spread_between_runs(new_monitor, name, rate):
    costs = se.Costs(fp=3, per_unit_amount={"fn": 1})
    found = []
    for seed in range(60):
        monitor = new_monitor(shadow="v2", costs=costs, feedback="sampled" if rate < 1 else None)
        truth, live, shadow = traffic(6000, seed)
        rng = np.random.default_rng([seed, 1])
        labels = np.where(live | (rng.random(6000) < rate), truth, np.nan)
        monitor.update_many(labels, live, shadow=shadow, amount=rng.exponential(10, 6000))
        found.append(monitor.compare())
    spread = np.std([each.difference(name) for each in found])
    reach = np.mean([np.ptp(each.interval(name)) / 2 for each in found])
    assert 2.5 < reach / spread < 4.3  # the boundary lies at about 3.1 standard errors


def test_review_that_follows_the_live_model_is_corrected_or_else_refused(new_monitor):
    truth, live, shadow = traffic(100_000, recalls=(0.7, 0.7))
    labels = np.where(live | (np.arange(100_000) % 20 == 0), truth, np.nan)
    plain, sampled = (new_monitor(shadow="v2", feedback=each) for each in (None, "sampled"))
    for monitor in (plain, sampled):
        monitor.update_many(labels, live, shadow=shadow)
    assert plain.compare().difference("recall") < -0.05
    assert (plain.compare().verdict("recall"), kinds(plain.compare())) == (
        "undecided",
        ["uneven_labels"],
    )
    assert sampled.compare().verdict("recall", margin=0.03) == "equivalent"


def test_each_slice_keeps_its_own_rate_of_review(new_monitor):
    truth, live, shadow = traffic(100_000, recalls=(0.7, 0.7))
    is_suspect = np.random.default_rng(1).random(100_000) < np.where(truth, 0.5, 0.02)
    labels = np.where(live | is_suspect | (np.arange(100_000) % 20 == 0), truth, np.nan)
    monitor = new_monitor(shadow="v2", feedback="sampled", by=["judge"])
    monitor.update_many(labels, live, shadow=shadow, by={"judge": is_suspect})
    assert monitor.compare().candidate.recall == pytest.approx(0.7, abs=0.02)
    assert monitor.compare().verdict("recall", margin=0.03) == "equivalent"


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, "uneven_labels"),
        ({"default_label": 0}, "no_hits"),
        ({"feedback": "sampled"}, "no_labels"),
        ({"feedback": "reported"}, "no_hits"),
    ],
)
def test_there_is_no_verdict_when_what_is_flagged_gets_no_label(
    new_monitor, clock, registry, settings, kind
):
    truth, live, shadow = traffic(5000, recalls=(0.7, 0.7))
    monitor = new_monitor(shadow="v2", **settings)
    monitor.record_predictions(range(5000), live, shadow=shadow)
    seen = np.flatnonzero(~live & (truth | (kind != "no_hits")))
    monitor.record_labels(seen, truth[seen])
    clock.advance(8 * 86_400)
    found = monitor.compare()
    assert (found.verdict("recall"), found.verdict("precision")) == ("undecided", "undecided")
    assert kinds(found)[0] == kind
    assert found.disagreement == pytest.approx(np.mean(live != shadow))
    assert not samples(registry, "shadow_difference")


def test_a_shadow_that_joins_late_uses_the_delays_that_were_learnt():
    batches = comparing.batches_of(comparing.SCENARIOS["chargebacks"], 0, gain=0.04)
    looks = [monitor.compare() for monitor in batches]
    found = looks[12]  # after 26 days, of a timeout of 60
    assert found.baseline.recall == pytest.approx(0.85, abs=0.06)
    assert found.interval("recall")[0] < 0.04 < found.interval("recall")[1]
    assert looks[-1].verdict("recall") == "better"


def test_corrections_default_labels_and_early_labels_serve_both(new_monitor, any_store, clock):
    monitor = new_monitor(shadow="v2", relabel=True, default_label=0)
    monitor.record_label("early", 1)
    monitor.record_predictions(["early", "changed", "silent"], [0, 1, 0], shadow=[1, 0, 1])
    monitor.record_prediction("abstained", shadow=1)
    monitor.record_label("changed", 0)
    monitor.record_label("changed", 1)
    clock.advance(8 * 86_400)
    monitor.flush()
    found = monitor.compare()
    assert (cells(found.baseline), cells(found.candidate)) == ((1, 0, 1, 1), (1, 1, 1, 0))


@pytest.mark.parametrize("feedback", [None, "sampled"])
def test_the_latest_four_shadows_are_kept_apart_through_checkpoints(
    new_monitor, shared_store, clock, feedback
):
    def start(name):
        return new_monitor(shadow=name, by=["region"], feedback=feedback)

    with mock.patch.object(replica, "MIN_LOG_BYTES", 0):
        for number in range(1, 6):
            with start(f"v{number}") as monitor:
                ids = range(10 * number, 11 * number)
                by = {"region": "eu"}
                monitor.record_predictions(ids, [0] * number, shadow=[1] * number, by=by)
            clock.advance(1)
        with se.Monitor.open("model", shared_store, clock=clock) as job:
            job.record_labels(range(60), [1] * 60)
            assert job.compare().candidate_name == "v5"
            assert job.slices()[("eu",)].fn == 15
        assert [start(f"v{n}").compare().candidate.tp for n in range(1, 6)] == [0, 2, 3, 4, 5]


def test_a_shadow_needs_version_3_and_lives_through_growth(new_monitor, shared_store):
    def version():
        return decode_schema(stored_schemas(shared_store)["model"]).version

    named = {"positive": "fraud", "classes": ["ok", "fraud"]}
    service = new_monitor(**named)
    service.update("ok", "ok")
    service.flush()
    assert version() == 1
    trial = new_monitor(shadow="v2", positive="fraud", classes=["fraud", "ok"])
    trial.record_prediction("a", "ok", shadow="fraud")
    trial.flush()
    assert version() == 3
    sliced = pickle.loads(pickle.dumps(new_monitor(shadow="v2", by=["region"], **named)))
    sliced.slice(region="eu").update("fraud", "ok", shadow="fraud")
    sliced.close()
    trial.record_prediction("b", "ok", shadow="fraud")
    trial.record_labels(["a", "b"], ["fraud"] * 2)
    assert cells(trial.compare().candidate) == (3, 0, 0, 0)
    with se.Monitor.open("model", shared_store) as opened:
        assert {key: each.fn for key, each in opened.slices().items()} == {
            ("__missing__",): 2,
            ("eu",): 1,
        }
    wider = new_monitor(positive="fraud", classes=["ok", "fraud", "spam"])
    wider.update("spam", "spam")
    wider.flush()
    trial.update("fraud", "ok", shadow="fraud")
    assert (kinds(trial.compare()), trial.snapshot().fn) == (["classes"], 4)


def test_a_canary_is_the_sum_of_its_slices(new_monitor):
    monitor = new_monitor(by=["version", "region"], windows=["1h"], costs=se.Costs(fn=1))
    truth, old, new = traffic(30_000, recalls=(0.8, 0.7))
    is_new = np.arange(30_000) % 5 == 0
    by = {"version": np.where(is_new, "v2", "v1"), "region": np.arange(30_000) % 3}
    monitor.update_many(truth, np.where(is_new, new, old), by=by)
    found = monitor.compare(V2, V1)
    assert cells(found.candidate) == counted(truth[is_new], new[is_new])
    assert cells(found.baseline) == counted(truth[~is_new], old[~is_new])
    assert (found.verdict("recall"), found.verdict("cost"), found.notes) == ("worse", "worse", ())
    assert math.isnan(found.disagreement)
    assert kinds(monitor.compare(V2, V1, window="1h")) == ["sliding_window"]
    assert monitor.compare(V2 | {"region": 0}, V1).candidate.n == 2000
    assert kinds(monitor.compare({"version": "v9"}, V1)) == ["no_slice"]


def test_mistakes_are_named(new_monitor, registry):
    plain, shadowed = new_monitor("plain", by=["version"]), new_monitor(shadow="v2", windows=[5])
    for call, message in (
        (lambda: new_monitor(shadow="v2", classes=range(3)), "shadow needs two classes"),
        (lambda: new_monitor(shadow=True), "a shadow's name must be text"),
        (lambda: new_monitor(review=se.Review(0.1, disagreements=1)), "needs a shadow"),
        (plain.compare, "has no shadow"),
        (lambda: plain.compare(V2), "each side must map"),
        (lambda: plain.compare({"model": "v2"}, V1), "each side must map"),
        (lambda: plain.compare(V2, V2), "can hold the same prediction"),
        (lambda: shadowed.compare(window=5), "takes no window"),
        (lambda: shadowed.compare().difference("f1"), "choose from recall"),
        (lambda: shadowed.compare().verdict("recall", margin=-1), "margin must be"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
    ones, canary = np.ones(2000), plain.slice(**V2)
    for call, message in (
        (lambda: canary.update(1, 1, shadow=1), "has none"),
        (lambda: canary.update_many(ones, ones, shadow=[None] * 1999 + [1]), "1999: .* has none"),
        (lambda: shadowed.update(1, 1, shadow=0.7), "own threshold"),
        (lambda: shadowed.update_many(ones, ones, shadow=np.arange(2000)), "2: shadow is"),
        (lambda: shadowed.update_many([1, 1], [1, 1], shadow=[1]), "equal length"),
    ):
        with pytest.raises(se.InvalidEvent, match=message):
            call()
    assert (plain.snapshot().n, shadowed.snapshot().n) == (0, 0)
    plain.close()
    assert errors(registry) == {"invalid_event": 3}


@pytest.mark.parametrize("has_scores", [False, True])
def test_reviewing_the_disagreements_decides_soon_and_biases_nothing(new_monitor, has_scores):
    truth, live, shadow = traffic(60_000)
    score = np.where(live, 0.5, 0) + np.random.default_rng(1).beta(1 + truth, 3) / 2
    given = {"score": score} if has_scores else {"y_pred": live}
    review = se.Review(0.05, flagged=0.05, by={"judge": {"fine": 0.04}}, disagreements=0.5)
    monitor = new_monitor(shadow="v2", review=review, by=["judge"])
    given |= {"shadow": shadow, "by": {"judge": np.where(np.arange(60_000) % 9, "new", "fine")}}
    monitor.record_predictions(range(60_000), **given)
    drawn = monitor.should_review(range(60_000), **given)
    assert drawn[live != shadow].mean() == pytest.approx(0.5, abs=0.02)
    assert drawn[live == shadow].mean() == pytest.approx(0.05, abs=0.005)
    for row in np.flatnonzero(live != shadow)[:20].tolist():
        asked = monitor.slice(judge="fine").should_review(row, live[row], shadow=shadow[row])
        assert asked == drawn[row]
    monitor.record_labels(np.flatnonzero(drawn), truth[drawn])
    found = monitor.compare()
    assert found.difference("recall") == pytest.approx(0.1, abs=0.02)
    assert found.verdict("recall") == "better"
    assert monitor.snapshot().recall == pytest.approx(0.7, abs=0.03)


def test_nested_wrappers_give_the_shadow_to_the_monitor_that_has_one(new_monitor, registry):
    plain, shadowed = new_monitor("plain"), new_monitor(shadow="v2")
    for number, (outer, inner) in enumerate([(plain, shadowed), (shadowed, plain)]):
        outer.wrap(inner.wrap(abs))(0, prediction_id=number, prediction_shadow=1)
    for monitor in (plain, shadowed):
        monitor.record_labels([0, 1], [1, 1])
    assert (plain.snapshot().fn, shadowed.compare().candidate.tp, errors(registry)) == (2, 2, {})


@pytest.mark.parametrize(
    "command",
    [["replay"], ["replay", "--label-time", "labelled_at"], ["ingest", "--classes", "ham,spam"]],
    ids=" ".join,
)
def test_a_log_with_a_shadow_reaches_the_store_status_and_the_report(tmp_path, capsys, command):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    truth, live, shadow = traffic(2000, recalls=(0.6, 0.9))
    words = np.where([truth, live, shadow], "spam", "ham").T
    rows = [f"{n},{1.7e9 + n},{1.7e9 + n + 5},{','.join(row)}" for n, row in enumerate(words)]
    log = tmp_path / "log.csv"
    log.write_text("\n".join(["id,time,labelled_at,y_true,y_pred,<v3>", *rows, "x,1.7e9,,,ham,\n"]))
    store = ["--store", f"sqlite:///{tmp_path}/store.sqlite", "--model", "m"]
    flags = [*command, log, "--positive", "spam", "--shadow", "<v3>"]
    printed = run(*flags, *store)
    documents = [run("status", *store, "--json")]
    if command[0] == "replay":
        assert "<v3> is better on recall" in printed
        documents.append(run(*flags, "--json"))
    for document in documents:
        recall = json.loads(document)["comparison"]["recall"]
        assert recall["candidate"] == pytest.approx(shadow[truth].mean())
        assert recall["verdict"] == "better"
    assert "<v3> is better on recall" in run("status", *store, "--report", tmp_path / "out.html")
    assert "&lt;v3&gt; is better on recall" in (tmp_path / "out.html").read_text("utf-8")
    se.Monitor("n", classes=["ham", "spam"], positive="spam", store=store[1], registry=None).close()
    assert "has no shadow" in run(*flags, *store[:3], "n", status=2)


def test_there_is_no_verdict_when_most_of_the_flagged_are_set_aside(new_monitor, clock):
    truth, live, shadow = traffic(5000, recalls=(0.7, 0.7))
    is_sure, ids = live & shadow, np.arange(5000)
    has_id = ~is_sure | (ids % 10 == 0)
    monitor = new_monitor(shadow="v2", feedback="reported", by=["sure"])
    for rows, record in ((has_id, monitor.record_predictions), (~has_id, monitor.update_many)):
        first = ids[rows] if rows is has_id else None
        record(first, live[rows], shadow=shadow[rows], by={"sure": is_sure[rows]})
    monitor.record_labels(ids[has_id & truth], truth[has_id & truth])
    clock.advance(8 * 86_400)
    assert (monitor.compare().verdict("recall"), kinds(monitor.compare())[0]) == (
        "undecided",
        "set_aside",
    )


def test_a_projected_comparison_keeps_what_came_before_the_first_slice_name(
    new_monitor, shared_store
):
    truth, live, shadow = traffic(4000)
    early, late = np.arange(3000), np.arange(3000, 4000)
    with new_monitor(shadow="v2", feedback="sampled") as monitor:
        monitor.record_predictions(early, live[early], shadow=shadow[early])
    monitor = new_monitor(shadow="v2", feedback="sampled", by=["region"])
    monitor.record_predictions(late, live[late], shadow=shadow[late], by={"region": "eu"})
    monitor.record_labels(range(0, 4000, 2), truth[::2])
    assert monitor.compare().candidate.n == pytest.approx(4000, abs=2)


def test_a_comparison_says_when_feedback_began_after_its_shadow(new_monitor, shared_store, clock):
    truth, live, shadow = traffic(2000)
    with new_monitor(shadow="v2") as before:
        before.update_many(truth, live, shadow=shadow)
    clock.advance(3600)
    monitor = new_monitor(shadow="v2", review=0.5)
    monitor.record_predictions(range(2000), live, shadow=shadow)
    monitor.record_labels(range(2000), truth)
    comparison = monitor.compare()
    assert (comparison.baseline.n, kinds(comparison)) == (2000, ["before_feedback"])
