"""/status: each monitor's report, live and read-only."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from streameval.counts.windows import ALL_TIME, Window
from streameval.errors import Reason
from streameval.metrics.printout import number
from streameval.reading.view import View
from streameval.report import page
from streameval.report.live import Address, Focus, report_of, title_of
from streameval.report.overview import Overview, window_named
from streameval.report.parts import LEVELS, MAX_SENTENCE, Level, Link, Report, Table, Verdict, shown

VERDICT_SECONDS = 1.0  # for which viewers share a verdict
CACHE_SECONDS = 5.0  # and the figures
REST_PER_WORK = 10  # slow figures are kept this many times as long as they took to draw
STORE_WAIT = 1.5
DRAWING_WAIT = 2.0  # after which the verdict goes out with older figures
FIRST_WAIT = 8.0  # or, for the request that begins an address's first drawing, with none
MAX_DRAWINGS = 32

Troubles = Mapping[str | None, str]
"""Why a monitor, or with None the whole store, cannot be read."""

_HEADERS = [
    ("Content-Type", "text/html; charset=utf-8"),
    ("Content-Security-Policy", f"{page.LIVE_POLICY}; frame-ancestors 'self'"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
]
_UNREADABLE = Verdict("warning", "This monitor could not be read. The log says why.")


@dataclass
class _Drawing:
    """All that lies below the verdict at one address."""

    subtitle: str = ""
    html: str = '<p class="note">The figures are being drawn.</p>'
    level: Level | None = None  # of the verdict when it was begun
    expires: float = -math.inf
    thread: threading.Thread | None = None


class StatusApp:
    """A WSGI application that answers /status, and leaves every other path to `fallback`.

    The verdict is made for each request. The figures may be slow, so they are drawn on another
    thread, and never keep the verdict waiting for long.
    """

    def __init__(
        self,
        views: Callable[[], Iterable[View]],
        fallback: WSGIApplication,
        clock: Callable[[], float] = time.monotonic,
        troubles: Callable[[], Troubles] = dict,
    ) -> None:
        self._views, self._fallback, self._clock, self._troubles = views, fallback, clock, troubles
        self._overviews: dict[tuple[View, Window | None], tuple[Overview, float]] = {}
        self._drawings: dict[tuple[View, Address], _Drawing] = {}  # the last one asked for is last
        self._lock = threading.Lock()
        self._drawing_lock = threading.Lock()  # however many people watch, one is drawn at a time

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in ("/status", "/status/"):
            return self._fallback(environ, start)
        if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            start("405 Method Not Allowed", [("Allow", "GET, HEAD")])
            return []
        status, html = self._answer(_address(environ.get("QUERY_STRING", "")))
        body = html.encode("utf-8", "backslashreplace")
        start(status, [*_HEADERS, ("Content-Length", str(len(body)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _answer(self, address: Address) -> tuple[str, str]:
        views = {each.name: each for each in sorted(self._views(), key=lambda view: view.name)}
        troubles = {name: shown(text, MAX_SENTENCE) for name, text in self._troubles().items()}
        is_alone = len(views) == 1 and not troubles.keys() - {None}
        if address.model is None and is_alone:
            address = address._replace(model=next(iter(views)))
        name, menus = address.model, {"monitor": _monitor_links(views, address)}
        if name is None:
            report = self._list(views, troubles, address.window)
            return "200 OK", page.as_live_html(report, page.content_of(report), {})
        try:
            if name in views:
                return "200 OK", self._monitor(views[name], address, {} if is_alone else menus)
            if not (trouble := troubles.get(name) or troubles.get(None)):
                raise _NotFound(f"there is no monitor {name!r}")
            status, verdict = "503 Service Unavailable", Verdict("warning", trouble)
        except _NotFound as error:
            status = "404 Not Found"
            verdict = Verdict("unknown", f"Not found: {shown(str(error), MAX_SENTENCE)}.")
        except Exception as error:
            _report_fault(views[name], error)
            status, verdict = "500 Internal Server Error", _UNREADABLE
        # This page updates itself too, and so recovers.
        return status, page.as_live_html(Report(shown(name), "", verdict, {}, []), "", menus)

    def _monitor(self, view: View, address: Address, menus: dict[str, list[Link]]) -> str:
        try:
            window = window_named(view.reader, address.window) if address.window else None
        except ValueError as error:
            raise _NotFound(error) from None
        address = address._replace(window=window and window.label)
        overview = self._overview(view, window, STORE_WAIT)
        try:
            title = title_of(overview, Focus.of(overview, address))
        except ValueError as error:
            raise _NotFound(error) from None
        drawing = self._drawing(view, address, overview)
        verdict = self._overview(view, window, 0).verdict  # the drawing may have taken a while

        menus["window"] = [
            Link(each.label, str(address._replace(window=each.label)), each == overview.window)
            for each in (*overview.reader.windows, ALL_TIME)
        ]
        if address != (whole := Address(address.model, address.window)):
            menus["back to"] = [Link("all traffic", str(whole))]
        fields = {"model": view.name, "q": address.search or ""}
        fields |= {"window": address.window} if address.window else {}
        has_rows = overview.reader.by or len(overview.reader.task.names) > 2
        report = Report(title, drawing.subtitle, verdict, {}, [])
        return page.as_live_html(report, drawing.html, menus, fields if has_rows else None)

    def _overview(self, view: View, window: Window | None, seconds: float) -> Overview:
        """A recent look at the monitor, which viewers share. It waits `seconds` for the store."""
        now = self._clock()
        with self._lock:
            self._overviews = {key: kept for key, kept in self._overviews.items() if now < kept[1]}
            if found := self._overviews.get((view, window)):
                return found[0]
        overview = Overview.of(view.catch_up(seconds), window)
        with self._lock:
            self._overviews[view, window] = overview, self._clock() + VERDICT_SECONDS
        return overview

    def _drawing(self, view: View, address: Address, overview: Overview) -> _Drawing:
        """The latest figures, once those that are due have been drawn or waited for."""
        level = overview.headline().level
        with self._lock:
            drawing = self._drawings.pop((view, address), None) or _Drawing()
            self._drawings[view, address] = drawing
            if len(self._drawings) > MAX_DRAWINGS:
                del self._drawings[next(iter(self._drawings))]
            wait = FIRST_WAIT if drawing.thread is None else DRAWING_WAIT
            is_due = drawing.level != level or drawing.expires <= self._clock()
            if drawing.thread is None or (is_due and not drawing.thread.is_alive()):
                arguments = view, address, overview, drawing
                thread = threading.Thread(target=self._draw, args=arguments, daemon=True)
                thread.start()  # first, so that if it fails the next request tries again
                drawing.level, drawing.thread = level, thread
        drawing.thread.join(wait)
        return drawing

    def _draw(self, view: View, address: Address, overview: Overview, drawing: _Drawing) -> None:
        with self._drawing_lock:
            started = self._clock()
            try:
                report = report_of(overview, address)
                drawing.subtitle, drawing.html = report.subtitle, page.content_of(report)
            except Exception as error:
                _report_fault(view, error)
                drawing.html = "<p>The figures could not be drawn. The log says why.</p>"
            now = self._clock()
            drawing.expires = now + max(CACHE_SECONDS, REST_PER_WORK * (now - started))

    def _list(self, views: dict[str, View], troubles: Troubles, window: str | None) -> Report:
        """Every monitor, the gravest first."""
        deadline = time.monotonic() + STORE_WAIT
        for view in views.values():  # every store is asked before any is waited for
            view.refresh()
        found = {
            name: (Verdict("warning", text), ["", "", ""])
            for name, text in troubles.items()
            if name
        }
        for name, view in views.items():
            found[name] = self._row(view, window, max(0, deadline - time.monotonic()))
        names = sorted(found, key=lambda name: LEVELS.index(found[name][0].level))
        table = Table(
            "State",
            ["monitor", "verdict", "recall", "window", "outcomes"],
            [[shown(name), found[name][0].headline, *found[name][1]] for name in names],
            text_columns=2,
            levels={row: found[name][0].level for row, name in enumerate(names)},
            links={row: _link_to(name, views.get(name), window) for row, name in enumerate(names)},
        )
        verdict = _summary({name: found[name][0].level for name in names}, troubles.get(None))
        return Report("Monitors", "", verdict, {}, [table if names else None])

    def _row(self, view: View, window: str | None, seconds: float) -> tuple[Verdict, list[str]]:
        try:
            overview = self._overview(view, _window_if_any(view, window), seconds)
            now = overview.current
            recall = "unknown" if math.isnan(now.recall) else number(now.recall, 3)
            return overview.headline(), [recall, now.window, f"{now.n:,}"]
        except Exception as error:
            _report_fault(view, error)
            return _UNREADABLE, ["", "", ""]


class _NotFound(Exception):
    """The address names a monitor, a window, a slice or a class that there is not."""


def _address(query: str) -> Address:
    fields = parse_qs(query, keep_blank_values=True)
    last = {name: values[-1] for name, values in fields.items()}
    model, window, search = (last.get(name) or None for name in ("model", "window", "q"))
    return Address(model, window, tuple(fields.get("slice", ())), last.get("class"), search)


def _summary(levels: Mapping[str, Level], store_trouble: str | None) -> Verdict:
    """The verdict on a list of monitors."""
    sentences = {
        "alarm": "An alarm is open for {}.",
        "warning": "There is a warning for {}.",
        "unknown": "Nothing can be said yet of {}.",
    }
    findings: list[tuple[Level, str]] = [("warning", store_trouble)] if store_trouble else []
    for level in LEVELS[:-1]:
        if names := [shown(name) for name, each in levels.items() if each == level]:
            findings.append((level, sentences[level].format(", ".join(names))))
    if not findings:
        if not levels:
            return Verdict("unknown", "There is no monitor yet.")
        return Verdict("ok", "No alarm is open.")
    (level, headline), *others = sorted(findings, key=lambda each: LEVELS.index(each[0]))
    return Verdict(level, headline, [text for _, text in others])


def _window_if_any(view: View | None, text: str | None) -> Window | None:
    with suppress(ValueError):
        return window_named(view.reader, text) if view and text else None
    return None


def _link_to(name: str, view: View | None, window: str | None) -> str:
    """The address of a monitor's page, with the same window if that monitor has it."""
    found = _window_if_any(view, window)
    return str(Address(name, found and found.label))


def _monitor_links(views: dict[str, View], address: Address) -> list[Link]:
    links = [
        Link(shown(name), _link_to(name, view, address.window), name == address.model)
        for name, view in views.items()
    ]
    return [Link("all", str(Address(window=address.window))), *links]


def _report_fault(view: View, error: Exception) -> None:
    view.report_fault(Reason.SCRAPE_FAULT, "could not be read for /status", error)
