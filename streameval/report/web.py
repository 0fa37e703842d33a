"""/status: each monitor's report, live and read-only."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from streameval.counts.windows import ALL_TIME, Window
from streameval.errors import Reason
from streameval.metrics.printout import number
from streameval.reading.view import View
from streameval.report import page
from streameval.report.live import report_of
from streameval.report.overview import Overview
from streameval.report.parts import Link, Report, Table, Verdict, shown

CACHE_SECONDS = 5.0
REFRESH_SECONDS = 10
STORE_WAIT = 1.5
REST_PER_WORK = 10  # a slow page is kept this many times as long as it took to make

_HEADERS = [
    ("Content-Type", "text/html; charset=utf-8"),
    ("Content-Security-Policy", f"{page.POLICY}; frame-ancestors 'self'"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
]


class _Cached(NamedTuple):
    status: str
    html: str
    expires: float


class StatusApp:
    """A WSGI application that answers /status, and leaves every other path to `fallback`."""

    def __init__(
        self,
        views: Callable[[], Iterable[View]],
        fallback: WSGIApplication,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._views, self._fallback, self._clock = views, fallback, clock
        self._pages: dict[tuple[str | None, Window | None], _Cached] = {}
        self._lock = threading.Lock()  # however many people watch, one page is made at a time

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in ("/status", "/status/"):
            return self._fallback(environ, start)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            start("405 Method Not Allowed", [("Allow", "GET, HEAD")])
            return []
        status, html = self._answer(dict(parse_qsl(environ.get("QUERY_STRING", ""))))
        body = html.encode("utf-8", "backslashreplace")
        start(status, [*_HEADERS, ("Content-Length", str(len(body)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _answer(self, query: dict[str, str]) -> tuple[str, str]:
        views = {each.name: each for each in sorted(self._views(), key=lambda r: r.name)}
        name = query.get("model", next(iter(views)) if len(views) == 1 else None)
        window = None
        try:
            if name is not None and name not in views:
                raise ValueError(f"there is no monitor {name!r}")
            if name is not None and "window" in query:
                windows = {each.label: each for each in views[name].reader.windows}
                window = windows.get(query["window"]) or views[name].reader.find_window(
                    query["window"]
                )
        except ValueError as error:
            verdict = Verdict("unknown", f"Not found: {shown(str(error), 300)}.")
            menus = {"monitor": _monitor_links(views, None)}
            return "404 Not Found", page.as_html(Report("streameval", "", verdict, {}, [], menus))
        with self._lock:
            now = self._clock()
            self._pages = {key: each for key, each in self._pages.items() if each.expires > now}
            if (name, window) not in self._pages:
                status, html = _render(views, name, window)
                took = self._clock() - now
                expires = now + took + max(CACHE_SECONDS, REST_PER_WORK * took)
                self._pages[name, window] = _Cached(status, html, expires)
            return self._pages[name, window][:2]


def _render(views: dict[str, View], name: str | None, window: Window | None) -> tuple[str, str]:
    menus = {"monitor": _monitor_links(views, name)} if views else {}
    status = "200 OK"
    if name is None:
        report = _list(views)
    elif (overview := _overview(views[name], window)) is None:
        verdict = Verdict("unknown", "This monitor could not be read. The log says why.")
        status, report = "500 Internal Server Error", Report(shown(name), "", verdict, {}, [])
    else:
        report = report_of(overview)
        menus["window"] = [
            Link(w.label, f"?{_query(model=name, window=w.label)}", w == overview.window)
            for w in (*overview.reader.windows, ALL_TIME)
        ]
        if len(views) == 1:
            del menus["monitor"]
    return status, page.as_html(report._replace(menus=menus, refresh_seconds=REFRESH_SECONDS))


def _overview(view: View, window: Window | None) -> Overview | None:
    try:
        return Overview.of(view.catch_up(STORE_WAIT), window)
    except Exception as error:
        view.report_fault(Reason.SCRAPE_FAULT, "could not be read for /status", error)
        return None


def _list(views: dict[str, View]) -> Report:
    if not views:
        return Report("Monitors", "", Verdict("unknown", "There is no monitor yet."), {}, [])
    rows, alarmed = [], []
    for name, view in views.items():
        if (overview := _overview(view, None)) is None:
            rows.append([shown(name), "It could not be read.", "", "", ""])
            continue
        verdict, now = overview.verdict(), overview.current
        recall = "unknown" if math.isnan(now.recall) else number(now.recall, 3)
        rows.append([shown(name), verdict.headline, now.window, recall, f"{now.n:,}"])
        alarmed += [shown(name)] * (verdict.level == "alarm")
    summary = Verdict("alarm", f"An alarm is open for {', '.join(alarmed)}.") if alarmed else None
    table = Table("State", ["monitor", "verdict", "window", "recall", "outcomes"], rows, 3)
    return Report("Monitors", "", summary, {}, [table])


def _monitor_links(views: dict[str, View], current: str | None) -> list[Link]:
    links = [Link(shown(name), f"?{_query(model=name)}", name == current) for name in views]
    return [Link("all", "?", current is None), *links]


def _query(**values: str) -> str:
    return urlencode(values, errors="backslashreplace")
