"""The report of a live monitor, as a file and at /status."""

import re
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import numpy as np
import pytest

import streameval as se
from streameval.report import web
from tests.replay.test_report import Page
from tests.support import http_get
from tests.test_diagnosis import SETTINGS, healthy, send


@pytest.fixture
def page_of(tmp_path):
    def read(monitor, *window):
        monitor.report(tmp_path / "report.html", *window)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return read


@contextmanager
def serving(registry, **options):
    server, _ = se.serve(0, registry=registry, **options)
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def verdict(page):
    return re.search(r'class="verdict (\w+)"><b>(.*?)</b>', page.source).groups()


def test_a_broken_monitor_leads_with_its_cause(new_monitor, any_store, clock, page_of):
    monitor = new_monitor(windows=["3h", 500], **SETTINGS)
    send(monitor, clock, 5_000, healthy)
    assert verdict(page_of(monitor)) == ("ok", "No alarm is open.")
    send(monitor, clock, 1_000, lambda region, device: np.where(device == "ios", 0.2, 0.9))
    page = page_of(monitor, 500)
    assert verdict(page) == ("alarm", "The recall alarm is open.")
    order = ["device=ios got worse", "Recall over the last 3h", "Confusion matrix", ">Slices<"]
    places = [page.source.index(text) for text in [*order, "Labels and store"]]
    assert places == sorted(places)
    assert {"95% interval", "expected recall", "recall alarm"} <= set(page.texts)
    ranked = [text for text in page.texts if text in ("ios", "android", "web")]
    assert ranked[:6] == ["ios"] * 6
    assert "://" not in page.source


def test_nothing_known_is_not_called_healthy(new_monitor, page_of):
    empty = new_monitor("empty", alarm=se.RecallDrop(), windows=["1h"])
    assert verdict(page_of(empty)) == (
        "unknown",
        "No prediction has a label yet, so recall is unknown.",
    )
    empty.update(1, 1)
    assert verdict(page_of(empty)) == ("unknown", "The recall alarm cannot judge yet.")
    unwatched = new_monitor("unwatched")
    unwatched.update(1, 1)
    assert "has no alarm" in verdict(page_of(unwatched))[1]


def test_a_projection_that_is_unknown_says_why(new_monitor, page_of):
    monitor = new_monitor(feedback="reported", windows=["30d"], alarm=se.RecallDrop())
    monitor.record_predictions(range(10), [1] * 10)
    monitor.record_labels(range(5), [1] * 5)
    page = page_of(monitor)
    assert verdict(page)[0] == "unknown"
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
    assert verdict(page) == ("alarm", "The recall alarm is open for class c7.")
    assert "recall of class c7" in page.texts
    cells = [text for text in page.texts[page.texts.index("all-time recall") :] if text.strip()]
    assert cells[cells.index("c7") :][:3] == ["c7", "0.000", "50"]
    assert cells[cells.index("share of that truth") + 1 :][:2] == ["c7", "c8"]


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
        assert 'http-equiv="refresh"' in chosen.source
        assert "0.667" not in chosen.source.split("</style>")[1].split("<section")[0]
        assert "<b>0.667</b>" in follow(chosen, "window=1h").source
        assert "streameval_recall{" in http_get(f"{url}/metrics")
        assert "streameval_recall{" in http_get(f"{url}/anything")
        for path, method, code in [
            ("?model=absent", "GET", 404),
            ("?model=spam&window=9d", "GET", 404),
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

    def view(query=""):
        request = {"PATH_INFO": "/status", "REQUEST_METHOD": "GET", "QUERY_STRING": query}
        return b"".join(app(request, lambda status, headers: None))

    first = view()
    monitor.update(1, 1)
    assert view() == view("model=model&noise=1") == first
    clock.advance(web.CACHE_SECONDS + 1)
    assert b"Confusion matrix" in view()


def test_a_notebook_shows_a_snapshot_as_a_table(new_monitor):
    monitor = new_monitor(classes=["<i>", "b"], positive="b")
    monitor.update("b", "<i>")
    page = Page(monitor.snapshot()._repr_html_())
    assert "table" in page.tags
    assert "predicted <i>" in page.texts
