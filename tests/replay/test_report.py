import re
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.replay.logs import CLEAN, START, csv, pairs, with_outage


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.links, self.texts = source, [], [], []
        self.feed(source)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)

    def _section(self, title):
        sections = re.findall(r"(?s)<h2>(.*?)</h2>(.*?)</section>", self.source)
        return {unescape(name): content for name, content in sections}[title]

    def rows(self, title):
        """The cells of a section's table, folded or not."""
        rows = re.findall(r"<tr.*?</tr>", self._section(title))
        cells = [re.findall(r"<td.*?>(.*?)</td>", row) for row in rows]
        return [["".join(Page(cell).texts) for cell in row] for row in cells if row]

    def lines(self, title):
        return list(map(unescape, re.findall(r"<p(?: [^>]*)?>(.*?)</p>", self._section(title))))

    @property
    def verdict(self):
        return re.search(r'class="verdict (\w+)"><b>(.*?)</b>', self.source).groups()


def report(replay, log, *flags):
    replay.text(log, "--report", "report.html", *flags)
    return Page(Path("report.html").read_text(encoding="utf-8"))


def test_the_report_has_every_part_and_needs_no_network(replay):
    page = report(replay, csv(with_outage()), "--by", "region", "--cost", "fp=1,fn=5")
    assert {
        "The recall alarm opened once.",
        "Rolling window of 600 outcomes",
        "recall alarm",
        "time (UTC)",
        "Confusion matrix",
        "ROC curve",
        "Precision-recall curve",
        "Cost against threshold",
        "south",
        "History by day",
        "Thresholds",
        "false negative",
    } <= set(page.texts)
    assert all(link.startswith("#") for link in page.links)
    assert "://" not in page.source


@pytest.mark.parametrize(
    ("log", "flags", "level"),
    [
        (CLEAN, [], "unknown"),
        (pairs("0,0"), ["--reference", "0.5"], "unknown"),
        (CLEAN, ["--reference", "0.5"], "ok"),
    ],
    ids=["no reference yet", "no positives", "judged"],
)
def test_it_is_green_only_if_the_alarm_could_judge(replay, log, flags, level):
    assert report(replay, log, *flags).verdict[0] == level


def test_immature_figures_are_not_called_unlabelled(replay):
    times = START + np.arange(400)
    log = pd.DataFrame({"time": times, "y_pred": 1, "y_true": [1, None] * 200, "came": times + 5})
    flags = ["--feedback", "reported", "--label-time", "came"]
    page = report(replay, csv(log.assign(came=log.came.where(log.y_true == 1))), *flags)
    assert page.verdict == (
        "unknown",
        "The figures cannot be projected from the 200 labels so far.",
    )
    assert "a whole label_timeout old" in page.source.split("<main>")[0]


def test_of_many_alarms_the_open_one_is_explained_first_and_all_are_listed(replay):
    hits = np.concatenate([np.arange(1_500) % 20 > 0, np.zeros(40, bool)] * 7)
    page = report(replay, csv(pd.DataFrame({"y_true": 1, "y_pred": hits * 1})), "--reference", 0.9)
    assert page.verdict == ("alarm", "The recall alarm opened 7 times, and is still open.")
    first = page.texts[page.texts.index(page.verdict[1]) + 1]
    assert re.match(r"Still open since row 10,7\d\d: Recall .* after about 10,7\d\d rows", first)
    assert [row[2] == "still open" for row in page.rows("Incidents")] == [True] + [False] * 6


def test_the_slice_behind_a_past_fall_comes_first_and_no_slice_is_left_out(replay):
    rows = np.arange(60_000)
    shops = np.where(rows % 2, "big", (rows % 60).astype(str))
    is_missed = np.where(rows % 2, (rows > 20_000) & (rows < 22_000), rows % 7 == 0)
    log = pd.DataFrame({"y_true": 1, "y_pred": ~is_missed * 1, "shop": shops})
    page = report(replay, csv(log), "--by", "shop")
    slices = page.rows("Slices")
    assert (len(slices), slices[0][:2], slices[0][-2]) == (31, ["big", "0.967"], "1.000")
    assert "each slice's own last 5,000 outcomes" in page.lines("Slices")[0]


def test_text_from_the_data_stays_text(replay):
    markup, formula = "<script>alert(1)</script>", r"$\oops{$"
    log = f"y_true,y_pred,<img src=x>\n{markup},{formula},</table><i>\n{formula},{markup},&amp;\n"
    page = report(replay, log, "--positive", markup, "--by", "<img src=x>")
    assert not {"script", "img", "i"} & set(page.tags)
    assert {f"truth {markup}", f"truth {formula}", "</table><i>", "&amp;"} <= set(page.texts)


@pytest.mark.parametrize(
    "log",
    [
        pairs("0,0"),
        pairs(",1"),
        "y_true,score,time\n1,0.5,2024-03-13\n1,0.5,2024-03-13\n",
        pairs(*(f"c{i},c{i // 2}" for i in range(30))),
    ],
    ids=["no positives", "no labels", "one instant", "many classes"],
)
@pytest.mark.filterwarnings("error")
def test_a_log_with_little_to_draw_still_gets_a_report(replay, log):
    assert "rows replayed" in report(replay, log).texts


def test_the_report_never_overwrites_the_log(replay):
    assert "would overwrite the log" in replay.refusal(CLEAN, "--report", "./log.csv")
    assert Path("log.csv").read_text(encoding="utf-8") == CLEAN


def test_a_report_with_nowhere_to_go_is_refused(replay):
    assert "a directory that exists" in replay.refusal(CLEAN, "--report", "absent/report.html")
