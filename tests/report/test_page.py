"""The report of a live monitor, as a file and at /status."""

import re
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest

import streameval as se
from streameval.prometheus import exporter, handler
from streameval.report import web
from streameval.report.live import report_of
from streameval.report.overview import Overview
from streameval.report.text import as_text
from tests.replay.test_report import Page
from tests.report.monitors import break_class, break_slice, serving
from tests.servers import RedisServer
from tests.support import errors, free_port, http_get, running, wait_for
from tests.test_diagnosis import SETTINGS, healthy, send


@pytest.fixture
def page_of(tmp_path):
    def read(monitor, *window):
        monitor.report(tmp_path / "report.html", *window)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return read


def answer(app, query=""):
    request = {"PATH_INFO": "/status", "REQUEST_METHOD": "GET", "QUERY_STRING": query}
    return b"".join(app(request, lambda status, headers: None))


def test_a_broken_monitor_leads_with_its_cause(new_monitor, any_store, clock, page_of):
    monitor = new_monitor(windows=["3h", 500], **SETTINGS)
    send(monitor, clock, 5_000, healthy)
    assert page_of(monitor).verdict == ("ok", "No alarm is open.")
    send(monitor, clock, 1_000, lambda region, device: np.where(device == "ios", 0.2, 0.9))
    page = page_of(monitor, 500)
    assert page.verdict == ("alarm", "The recall alarm is open.")
    order = ["device=ios got worse", "Recall over the last 3h", "Confusion matrix", ">Slices<"]
    places = [page.source.index(text) for text in [*order, "Labels and store"]]
    assert places == sorted(places)
    assert {"95% interval", "expected recall", "recall alarm"} <= set(page.texts)
    ranked = [text for text in page.texts if text in ("ios", "android", "web")]
    assert ranked[:6] == ["ios"] * 6
    assert "://" not in page.source


def test_nothing_known_is_not_called_healthy(new_monitor, page_of):
    empty = new_monitor("empty", alarm=se.RecallDrop(), windows=["1h"])
    assert page_of(empty).verdict == (
        "unknown",
        "No prediction has a label yet, so recall is unknown.",
    )
    empty.update(1, 1)
    assert page_of(empty).verdict == ("unknown", "The recall alarm cannot judge yet.")
    unwatched = new_monitor("unwatched")
    unwatched.update(1, 1)
    assert "has no alarm" in page_of(unwatched).verdict[1]


def test_a_projection_that_is_unknown_says_why(new_monitor, page_of):
    monitor = new_monitor(feedback="reported", windows=["30d"], alarm=se.RecallDrop())
    monitor.record_predictions(range(10), [1] * 10)
    monitor.record_labels(range(5), [1] * 5)
    page = page_of(monitor)
    assert page.verdict[0] == "unknown"
    assert "a whole label_timeout old" in page.source
    assert "Confusion matrix" not in page.texts


def test_a_projection_is_charted(new_monitor, clock, page_of):
    monitor = new_monitor(feedback="sampled", windows=["1d"])
    for hour in range(24):
        ids = np.arange(200) + 200 * hour
        monitor.record_predictions(ids, np.arange(200) < 20)
        monitor.record_labels(ids[:38], np.arange(38) < 21)
        clock.advance(3_600)
    page = page_of(monitor)
    assert {"Recall over the last 1d", "0.667", "labels"} <= set(page.texts)
    assert "svg" in page.tags


def test_of_many_classes_it_names_and_draws_the_one_that_fell(new_monitor, clock, page_of):
    names = np.array([f"c{number}" for number in range(40)])
    monitor = new_monitor(classes=names.tolist(), windows=["1h", 2_000], alarm=se.RecallDrop(0.9))
    truths = np.tile(names, 100)
    for predictions in (truths, np.where(truths == "c7", "c8", truths)):
        monitor.update_many(truths, predictions)
        clock.advance(600)
    page = page_of(monitor, 2_000)
    assert page.verdict == ("alarm", "The recall alarm is open for class c7.")
    assert "recall of class c7" in page.texts
    assert page.rows("Classes")[0][:3] == ["c7", "0.000", "50"]


def test_the_class_that_fell_comes_first_with_its_own_confusions_and_ids(
    new_monitor, clock, page_of
):
    monitor, missed = break_class(new_monitor, clock)
    page = page_of(monitor)
    classes = page.rows("Classes")
    assert (len(classes), classes[0][0], classes[0][-2:]) == (120, "c2", ["c9", "alarm open"])
    assert sum(float(row[1]) < float(classes[0][1]) for row in classes) > 20
    assert page.rows("Commonest confusions of class c2")[0][:2] == ["c2", "c9"]
    assert page.lines("Latest false negatives of class c2") == missed
    assert "cannot yet judge" in page.source


def test_a_slice_with_an_open_alarm_comes_first_with_its_own_ids(new_monitor, clock, page_of):
    page = page_of(break_slice(new_monitor, clock, windows=[5_000]))
    assert page.verdict == ("warning", "An alarm is open in 1 of 40 slices.")
    assert "Slices with an alarm: shop=shop-007." in page.texts
    slices = page.rows("Slices")
    assert (len(slices), slices[0][:2], slices[1][1]) == (40, ["shop-007", "0.985"], "0.800")
    assert "Figures are of each slice's own last 5,000 outcomes." in page.lines("Slices")[0]
    assert page.rows("Confusion matrix of shop=shop-007")[1] == ["truth 1", "30", "2,000"]
    assert page.lines("Latest false negatives in shop=shop-007")[0] == "order-29"
    assert page.rows("Incidents")[0][::2][:2] == ["recall in shop=shop-007", "still open"]


@pytest.mark.parametrize(("feedback", "limit"), [(None, 3_600), ("sampled", 3 * 86_400)])
def test_labels_that_stop_are_a_warning(new_monitor, clock, page_of, feedback, limit):
    monitor = new_monitor(alarm=se.RecallDrop(0.5), feedback=feedback)
    monitor.update_many([1, 0] * 20, [1, 0] * 20)
    clock.advance(limit - 1)
    assert page_of(monitor).verdict[0] != "warning"
    clock.advance(1)
    assert page_of(monitor).verdict[0] == "warning"
    assert page_of(monitor).verdict[1].startswith("The newest label is")


def test_a_count_windows_chart_covers_its_outcomes_or_says_that_it_does_not(
    new_monitor, clock, page_of
):
    monitor = new_monitor(windows=["10h", 6_000, 100])
    for step in range(300):
        monitor.update_many([1] * 100, [step >= 200] * 100)
        clock.advance(100)
    label = r'aria-label="Recall over about the last 6,000 outcomes\. .* its lowest is 1\.00\."'
    assert re.search(label, page_of(monitor, 6_000).source)
    (caption,) = page_of(monitor, 100).lines("Recall over the last 10h")
    assert "another span than the figures, which are of the last 100 outcomes, from" in caption


@pytest.mark.parametrize(("days", "every", "count"), [(20, "day", 20), (140, "week", 21)])
def test_it_shows_the_history(new_monitor, clock, page_of, days, every, count):
    monitor = new_monitor()
    for day in range(days):
        monitor.update_many([1] * 4, [1, 1, 1, day > 0])
        clock.advance(86_400)
    page = page_of(monitor)
    rows = page.rows(f"History by {every}")
    assert (len(rows), rows[0][1], rows[-1][0][:7]) == (count, "1.000", "2023-11")
    assert page.rows("History by month")[-1][:2] == ["2023-11-01", f"{67 / 68:.3f}"]
    assert f"Recall by {every}" in page.texts


def test_it_states_the_costs_and_the_threshold_for_each_recall(new_monitor, page_of):
    random = np.random.default_rng(0)
    truths = random.random(2_000) < 0.3
    scores = np.where(truths, random.beta(5, 2, 2_000), random.beta(2, 5, 2_000)).round(2)
    monitor = new_monitor(costs=se.Costs(fp=2, fn=15, per_unit_amount={"fn": 0.5}))
    monitor.update_many(truths, score=scores, amount=10)
    page = page_of(monitor)
    assert page.rows("Costs")[1:3] == [
        ["false positive", "2"],
        ["false negative", "15 + 0.5 * amount"],
    ]
    rows = page.rows("Thresholds")[2:]
    assert len(rows) == 7
    for role, threshold, _, recall, *_ in rows:
        reached = np.mean(scores[truths] >= float(threshold))
        assert reached == pytest.approx(float(recall), abs=1e-4)
        assert reached >= float(role.split()[1]) > np.mean(scores[truths] > float(threshold))


@pytest.mark.parametrize("feedback", [None, "sampled"])
def test_a_slices_chart_is_its_own(new_monitor, clock, registry, feedback):
    monitor = new_monitor(by=["shop"], windows=["1d"], feedback=feedback)
    for _ in range(12):
        monitor.slice(shop="").update_many([1] * 40, [1, 0, 0, 0] * 10)
        monitor.slice(shop="b").update_many([1] * 40, [1, 1, 1, 0] * 10)
        clock.advance(3_600)
    with serving(registry, status=True) as url:
        links = Page(http_get(f"{url}/status?q=shop")).links
        charts = [http_get(f"{url}/status{link}") for link in links if "slice=" in link]
    assert [re.search(r"its lowest is (\S+)\.", each)[1] for each in charts] == ["0.25", "0.75"]


def test_text_from_the_data_stays_text(new_monitor, page_of):
    markup = "<script>alert(1)</script>"
    monitor = new_monitor(
        "<i>", classes=["<b>$x{$", markup], positive=markup, by=["tag"], examples=2, windows=["1h"]
    )
    monitor.slice(tag="</table><img src=x>").record_prediction("<u>id</u>", "<b>$x{$")
    monitor.record_label("<u>id</u>", markup)
    page = page_of(monitor)
    assert not {"script", "img", "i", "u"} & set(page.tags)
    assert {f"truth {markup}", "</table><img src=x>", "<u>id</u>"} <= set(page.texts)


def test_without_matplotlib_it_shows_the_rest(new_monitor, page_of, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monitor = new_monitor(windows=["1h"])
    monitor.update(1, 1)
    page = page_of(monitor)
    assert "Confusion matrix" in page.texts
    assert any('pip install ".[plot]"' in text for text in page.texts)


def test_status_lists_the_monitors_and_lets_one_pick_a_window(new_monitor, registry):
    new_monitor("spam").update(1, 1)
    new_monitor("a&b é", windows=[2, "1h"]).update_many([1, 1, 1], [0, 1, 1])
    with serving(registry, status=True) as url:

        def follow(page, ending):
            link = next(each for each in page.links if each.endswith(ending))
            return Page(http_get(f"{url}/status{link}"))

        listing = Page(http_get(f"{url}/status"))
        assert {"spam", "a&b é"} <= set(listing.texts)
        chosen = follow(listing, "%C3%A9")
        assert "0.667" not in chosen.source.split("</style>")[1].split("<section")[0]
        assert "<b>0.667</b>" in follow(chosen, "window=1h").source
        assert "streameval_recall{" in http_get(f"{url}/metrics")
        assert "streameval_recall{" in http_get(f"{url}/anything")
        for path, method, code in [
            ("?model=absent", "GET", 404),
            ("?model=spam&window=9d", "GET", 404),
            ("?model=spam&slice=x", "GET", 404),
            ("?model=spam&class=x", "GET", 404),
            ("", "POST", 405),
        ]:
            with pytest.raises(urllib.error.HTTPError) as refusal:
                urllib.request.urlopen(urllib.request.Request(f"{url}/status{path}", method=method))
            assert refusal.value.code == code


def test_status_is_off_unless_asked_for_and_serving_twice_keeps_the_server(new_monitor, registry):
    new_monitor().update(1, 1)
    with serving(registry) as url:
        assert http_get(f"{url}/status").startswith("# HELP")
        se.serve(int(url.rpartition(":")[2]), registry=registry, status=True)
        assert http_get(f"{url}/status").startswith("<!doctype html>")


def test_viewers_share_one_page_for_a_few_seconds(new_monitor, clock):
    monitor = new_monitor()
    app = web.StatusApp(lambda: [monitor._view], None, clock)

    monitor.update(1, 1)
    first = answer(app)
    monitor.update(1, 0)
    assert answer(app) == answer(app, "model=model&noise=1") == first
    clock.advance(web.CACHE_SECONDS + 1)
    assert b"<b>0.500</b>" in answer(app)


def test_a_monitor_that_export_cannot_open_is_listed_with_the_reason(tmp_path):
    store = f"sqlite:///{tmp_path}/store.sqlite"
    for name in ("sound", "damaged"):
        se.Monitor(name, store=store, registry=None).close()
    schemas = exporter.stored_schemas(store) | {"damaged": "{}"}
    views = exporter.StoreViews(store)
    with mock.patch.object(exporter, "stored_schemas", return_value=schemas):
        views.discover()
    page = Page(answer(web.StatusApp(views.views, None, troubles=views.troubles)).decode())
    views.views()[0].backend.close()
    assert page.verdict == ("warning", "There is a warning for damaged.")
    assert page.rows("State")[0][1].startswith("This monitor has been unreadable since")


def test_figures_that_cannot_be_drawn_leave_the_verdict(new_monitor, registry, monkeypatch):
    monitor = new_monitor(alarm=se.RecallDrop(0.9))
    monitor.update_many([1] * 20, [0] * 20)
    monkeypatch.setattr(web, "report_of", mock.Mock(side_effect=MemoryError))
    page = Page(answer(web.StatusApp(lambda: [monitor._view], None)).decode())
    assert page.verdict == ("alarm", "The recall alarm is open.")
    assert "The figures could not be drawn. The log says why." in page.texts
    assert errors(registry) == {"scrape_fault": 1}


def test_figures_are_drawn_again_after_a_thread_could_not_start(new_monitor):
    monitor = new_monitor()
    monitor.update_many([1, 1], [1, 0])
    app = web.StatusApp(lambda: [monitor._view], None)
    with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
        assert b"could not be read" in answer(app)
    assert b"<b>0.500</b>" in answer(app)


def test_a_class_has_ids_that_follow_corrections_in_every_process(new_monitor, any_store):
    monitor = new_monitor(classes=["a", "b", "c"], examples=2, relabel=True)
    monitor.record_predictions(["x", "y"], ["a", "a"])
    monitor.record_labels(["x", "y"], ["b", "b"])
    monitor.record_label("x", "c")
    monitor.flush()
    reader = se.Monitor.open("model", any_store, clock=monitor.now) if any_store else monitor
    app = web.StatusApp(lambda: [reader._view], None)
    for name, ids in {"b": ["y"], "c": ["x"]}.items():
        assert Page(answer(app, f"class={name}").decode()).lines("Latest false negatives") == ids
    reader.close()


@pytest.mark.real_waits
def test_export_says_which_store_is_down_why_and_since_when(tmp_path):
    def page(query=""):
        try:
            return 200, http_get(f"http://127.0.0.1:{port}/status{query}")
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    server, port = RedisServer(tmp_path), free_port()
    export = [sys.executable, "-m", "streameval", "export", "--store", server.url, "--port", port]
    why = rf"ince \d+-\d+-\d+ [\d:]+ UTC.* the Redis store at 127.0.0.1:{server.port}.*refused"
    with running(export, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_for(lambda: re.search(why, page()[1]), timeout=120)
        code, text = page("?model=fraud")
        assert (code, bool(re.search(why, text))) == (503, True)
        server.start()
        try:
            with se.Monitor("fraud", store=server.url, registry=None) as monitor:
                monitor.update(1, 1)
            wait_for(lambda: "Confusion matrix" in page("?model=fraud")[1], timeout=120)
        finally:
            server.stop()
        wait_for(lambda: re.search(why, page("?model=fraud")[1]))
        assert "<title>Warning: fraud" in page("?model=fraud")[1]


@pytest.mark.parametrize("stall", ["silent", "dripping", "not reading"])
def test_a_client_that_stalls_loses_its_thread(registry, monkeypatch, capfd, stall):
    monkeypatch.setattr(handler, "CLIENT_SECONDS", 0.2)
    server, _ = se.serve(0, registry=registry)
    server.set_app(lambda environ, start: start("200 OK", []) and [bytes(50_000_000)])
    has_ended, close = threading.Event(), server.close_request
    server.close_request = lambda request: (close(request), has_ended.set())
    with socket.create_connection(("127.0.0.1", server.server_port)) as client:
        if stall == "not reading":
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")

        def is_dropped():
            with suppress(ConnectionError):
                client.send(b"G" * (stall == "dripping"))
            return has_ended.is_set()

        wait_for(is_dropped)
    server.shutdown()
    server.server_close()
    assert capfd.readouterr().err == ""


def test_a_notebook_shows_a_snapshot_as_a_table(new_monitor):
    monitor = new_monitor(classes=["<i>", "b"], positive="b")
    monitor.update("b", "<i>")
    page = Page(monitor.snapshot()._repr_html_())
    assert "table" in page.tags
    assert "predicted <i>" in page.texts


@pytest.mark.parametrize("feedback", [None, "sampled"])
def test_printing_passes_on_nothing_that_commands_a_terminal(new_monitor, feedback):
    odd = "a\x1b[2J\x9b\n\u202e\u2066z"
    monitor = new_monitor(
        classes=["b", odd], positive=odd, by=["tag"], alarm=se.RecallDrop(0.9), feedback=feedback
    )
    monitor.slice(tag="b").update_many([odd] * 900, [odd] * 900)
    monitor.slice(tag=odd).update_many([odd] * 900, ["b"] * 900)
    report = report_of(Overview.of(monitor._view.read()), with_chart=False)
    for printed in map(
        str, (monitor.snapshot(), monitor.diagnose() or ascii(odd), as_text(report))
    ):
        assert r"a\x1b[2J\x9b\n\u202e\u2066z" in printed
        assert printed.replace("\n", "").isprintable()
