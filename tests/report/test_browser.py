"""The status page and the report in Chromium, at a desk and on a phone."""

import json
import os
import re
import subprocess
import sys
import threading
from importlib import import_module

import numpy as np
import pytest

from streameval.report import page as pages
from streameval.report import web
from tests.report.monitors import break_class, break_one_slice_of_two_workers, break_slice, serving
from tests.support import free_port, http_get, require_program, running, wait_for
from tests.test_diagnosis import SETTINGS, healthy, send

playwright = (import_module if os.environ.get("CI") else pytest.importorskip)("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

DESK, PHONE = {"width": 1100, "height": 900}, {"width": 375, "height": 740}
# No name resolves, so the browser reaches nothing but the test's servers.
OFFLINE = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
IS_ON_SCREEN = "node => node.getBoundingClientRect().right <= innerWidth"
OVERFLOWS = "node => node.scrollWidth > node.clientWidth"
SPLIT_WORDS = """node => [...node.firstChild.data.matchAll(/\\w+/g)].filter(word => {
    const range = new Range();
    range.setStart(node.firstChild, word.index);
    range.setEnd(node.firstChild, word.index + word[0].length);
    return range.getClientRects().length > 1;
}).map(String)"""


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser")
    with playwright.sync_playwright() as driver:
        yield (launched := driver.chromium.launch(executable_path=program, args=OFFLINE))
        launched.close()


@pytest.fixture
def tab(browser):
    """Its timers move only when the test says so."""
    faults = []
    with browser.new_context(viewport=DESK) as context:
        context.set_default_timeout(120_000)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        tab.clock.install(time=0)
        tab.clock.pause_at(60)
        yield tab
    assert faults == []


@pytest.fixture
def status(registry, monkeypatch):
    """The address of a status page that shares nothing between requests."""
    for name in ("VERDICT_SECONDS", "CACHE_SECONDS", "REST_PER_WORK"):
        monkeypatch.setattr(web, name, 0)
    with serving(registry, status=True) as url:
        yield f"{url}/status"


def tick(tab):
    tab.clock.run_for(1000 * pages.REFRESH_SECONDS)


def refresh(tab):
    tick(tab)
    settle(tab)


def settle(tab):
    wait_for(lambda: not tab.evaluate("isAsking"), timeout=120)


def section(tab, title):
    return tab.locator("section", has=tab.get_by_role("heading", name=title, exact=True))


def break_ios(monitor, clock):
    send(monitor, clock, 1_000, lambda region, device: np.where(device == "ios", 0.2, 0.9))


def test_an_update_keeps_focus_scrolling_folds_and_typing(new_monitor, clock, status, tab):
    monitor = break_slice(new_monitor, clock, windows=[5_000])
    tab.set_viewport_size(PHONE)
    tab.goto(status)
    slices, figures = section(tab, "Slices"), tab.locator(".figures").inner_text()
    tab.get_by_role("searchbox").fill("half typed")
    slices.locator("summary").click()
    link = slices.get_by_role("link").first
    link.focus()
    address, table = link.get_attribute("href"), slices.locator(".scroll").first
    table.evaluate("node => node.scrollLeft = 40")

    monitor.slice(shop="shop-003").update_many([1] * 60, [0] * 60)
    refresh(tab)
    assert tab.locator(".figures").inner_text() != figures
    assert link.inner_text() == "shop-003"
    assert tab.locator(":focus").get_attribute("href") == address
    assert table.evaluate("node => node.scrollLeft") == 40
    assert slices.locator("details").evaluate("node => node.open")
    assert tab.get_by_role("searchbox").input_value() == "half typed"


@pytest.mark.parametrize("how", ["pause", "select"])
def test_the_figures_can_be_held_but_never_the_verdict(new_monitor, clock, status, tab, how):
    monitor = new_monitor("fraud", **SETTINGS)
    send(monitor, clock, 5_000, healthy)
    tab.goto(status)
    assert tab.title() == "fraud"
    pause, recall = tab.get_by_role("button", name="Pause"), tab.locator(".figures b").first
    before = recall.inner_text()
    pause.click() if how == "pause" else recall.select_text()

    break_ios(monitor, clock)
    refresh(tab)
    assert tab.title() == "ALARM: fraud"
    assert "device=ios got worse" in tab.locator(".verdict.alarm").inner_text()
    assert "The verdict is still live." in tab.get_by_role("status").inner_text()
    assert recall.inner_text() == before
    assert tab.evaluate("String(getSelection())") == before * (how == "select")

    pause.click() if how == "pause" else tab.evaluate("getSelection().empty()")
    refresh(tab)
    assert recall.inner_text() != before


def test_slow_figures_do_not_keep_the_verdict_back(new_monitor, clock, status, tab, monkeypatch):
    monitor = new_monitor(**SETTINGS)
    send(monitor, clock, 5_000, healthy)
    tab.goto(status)
    may_draw, draw = threading.Event(), pages.content_of
    monkeypatch.setattr(pages, "content_of", lambda report: may_draw.wait(60) and draw(report))
    monkeypatch.setattr(web, "DRAWING_WAIT", 0)
    refresh(tab)
    break_ios(monitor, clock)
    refresh(tab)
    assert tab.locator(".verdict b").inner_text() == "The recall alarm is open."
    assert section(tab, "Incidents").count() == 0
    may_draw.set()
    wait_for(lambda: refresh(tab) or section(tab, "Incidents").count(), timeout=120)


@pytest.mark.parametrize("fault", ["refuses", "hangs", "is another page"])
def test_a_server_that_fails_does_not_leave_the_page_green(new_monitor, clock, status, tab, fault):
    send(new_monitor("fraud", **SETTINGS), clock, 5_000, healthy)
    tab.goto(status)
    answers = {
        "refuses": lambda route: route.abort(),
        "hangs": lambda route: None,
        "is another page": lambda route: route.fulfill(status=502, body="Bad Gateway"),
    }
    tab.route("**/*", answers[fault])
    tick(tab)
    tick(tab)
    expect(tab.locator(".verdict.unknown")).to_contain_text("The server does not answer")
    assert tab.title() == "Unknown: fraud"

    tab.unroute("**/*")
    for _ in range(5):  # until the page gives up on a request that hangs, but not on a later one
        tick(tab)
    settle(tab)
    refresh(tab)
    assert (tab.locator(".verdict").inner_text(), tab.title()) == ("No alarm is open.", "fraud")


def test_a_link_to_a_monitor_that_comes_later_recovers(new_monitor, status, tab):
    assert tab.goto(f"{status}?model=fraud").status == 404
    tab.set_viewport_size(PHONE)
    monitor = new_monitor("fraud", classes=["honest", "fraud"], positive="fraud", by=["shop"])
    monitor.slice(shop="a").update("fraud", "fraud")
    refresh(tab)
    assert not section(tab, "Confusion matrix").locator(".scroll").evaluate(OVERFLOWS)
    assert tab.get_by_role("searchbox").is_visible()


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_the_list_leads_with_trouble_and_keeps_the_window(new_monitor, clock, status, tab, size):
    settings = {"windows": [100, 5_000], **SETTINGS}
    send(new_monitor("b-silent", **settings), clock, 5_000, healthy)
    clock.advance(3 * 86_400)
    broken = new_monitor("c-broken", **settings)
    send(broken, clock, 5_000, healthy)
    break_ios(broken, clock)
    send(new_monitor("a-healthy", **settings), clock, 3_000, healthy)
    tab.set_viewport_size(size)
    tab.goto(f"{status}?window=5000")

    assert tab.title() == "ALARM: Monitors"
    rows = tab.locator("tbody tr").all()
    assert [row.locator("a").inner_text() for row in rows] == ["c-broken", "b-silent", "a-healthy"]
    assert "The newest label is 3.1 days old" in rows[1].inner_text()
    assert len({row.evaluate("node => getComputedStyle(node).background") for row in rows}) == 3
    for row in rows:
        assert row.locator("td").nth(1).evaluate(SPLIT_WORDS) == []
        assert row.locator("td").nth(2).evaluate(IS_ON_SCREEN)
    for name in ("c-broken", "a-healthy", "all", "b-silent"):
        tab.get_by_role("link", name=name, exact=True).first.click()
    assert tab.get_by_label("window").locator("[aria-current]").inner_text() == "last_5000"


@pytest.mark.parametrize("size", [DESK, PHONE], ids=["desk", "phone"])
def test_a_search_leads_to_any_slice(new_monitor, clock, status, tab, size):
    long = "https://shops.example/" + "a" * 120
    monitor = break_slice(new_monitor, clock, windows=["6h"])
    for key, ending in enumerate(["/1&é", "/2"]):
        part = monitor.slice(shop=long + ending)
        part.update_many([1] * 999, [1] * 999)
        part.record_prediction(f"own-{key}", 0)
        part.record_label(f"own-{key}", 1)
    tab.set_viewport_size(size)
    tab.goto(status)
    assert not tab.get_by_role("link", name="example").count()
    tab.get_by_role("searchbox").fill("EXAMPLE")
    tab.keyboard.press("Enter")
    expect(tab.locator("tbody a")).to_have_text([f"{long}/1&é", f"{long}/2"])
    assert tab.locator("td.bar").first.evaluate(IS_ON_SCREEN)

    tab.locator("tbody a").first.click()
    expect(tab.locator("h1")).to_have_text(f"model: shop={long}/1&é")
    assert tab.locator(".figures b").first.inner_text() == "0.999"
    assert tab.get_by_role("img", name=re.compile("^Recall over the last 6h.*1.00")).is_visible()
    assert section(tab, "Latest false negatives").locator("p").all_inner_texts() == ["own-0"]
    assert not tab.locator("html").evaluate(OVERFLOWS)


def test_the_class_that_fell_leads_to_its_own_page(new_monitor, clock, status, tab):
    _, missed = break_class(new_monitor, clock)
    tab.goto(status)
    section(tab, "Classes").get_by_role("link").first.click()
    expect(tab.locator("h1")).to_have_text("model: class c2")
    assert tab.get_by_role("img", name="The recall of class c2 starts at").is_visible()
    first = section(tab, "Commonest confusions").locator("tbody tr").first
    assert first.locator("td").all_inner_texts()[:2] == ["c2", "c9"]
    assert section(tab, "Latest false negatives").locator("p").all_inner_texts() == missed


def test_a_saved_report_unfolds_and_prints_whole(new_monitor, clock, tab, tmp_path):
    classes = [f"category_{number}" for number in range(20)]
    monitor = new_monitor(classes=classes, by=["shop"], windows=["1h"])
    monitor.update_many(classes * 15_000, classes * 15_000, by={"shop": np.arange(300_000) % 300})
    monitor.report(tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    assert tab.locator("script").count() == 0
    rows = section(tab, "Slices").locator("tbody tr:visible")
    assert rows.count() == 20
    tab.get_by_text("280 more").click()
    assert rows.count() == 300

    tab.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    tab.emulate_media(media="print")
    assert all(table.evaluate(IS_ON_SCREEN) for table in tab.locator("table").all())
    key = "node => getComputedStyle(node, '::before').printColorAdjust"
    assert tab.locator(".legend span").first.evaluate(key) == "exact"


def test_a_broken_slice_of_two_workers_is_found_from_a_shell_and_a_browser(shared_store, tab):
    port, program = free_port(), [sys.executable, "-m", "streameval"]
    start, missed = break_one_slice_of_two_workers(shared_store)

    printed = subprocess.check_output([*program, "status", "--store", shared_store, "--json"])
    found = json.loads(printed)["diagnosis"]
    assert found["since"] == pytest.approx(start, abs=30)
    assert [(cause["slice"], cause["kind"]) for cause in found["causes"]] == [
        ({"device": "ios"}, "worse")
    ]
    assert found["causes"][0]["examples"] == missed[:-6:-1]

    url = f"http://127.0.0.1:{port}/status"
    export = [*program, "export", "--store", shared_store, "--port", port]
    with running(export, stdout=subprocess.DEVNULL):
        wait_for(lambda: "Latest false negatives" in http_get(url), timeout=120)
        tab.goto(url)
    verdict = tab.locator(".verdict").inner_text()
    assert "device=ios got worse" in verdict
    assert f"starting at about {found['since_utc'][:19].replace('T', ' ')} UTC" in verdict
    ids = section(tab, "Latest false negatives in device=ios").locator("p")
    assert ids.all_inner_texts() == missed[:-6:-1]
