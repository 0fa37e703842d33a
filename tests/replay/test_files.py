import bz2
import gzip
import io
import json
import lzma
import re
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from tests.replay.logs import CLEAN, CLEAN_COUNTS, counts, csv, pairs, with_outage

FRAME = pd.read_csv(io.StringIO(CLEAN))
JSON_LINES = FRAME.to_json(orient="records", lines=True)
HEADER, *ROWS = CLEAN.splitlines()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAVED_AS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": re.sub(r"0\.(\d+)", r'"0,\1"', CLEAN),
    "percentages": re.sub(r"0\.\d+", lambda score: f"{float(score[0]):.0%}", CLEAN),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "big-endian UTF-16": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "Score, time and more\n\n" + CLEAN,
    "padded title": "March;;;;;\n;;;;;\n" + SEMICOLONS,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n5,", "\n\n  \n,,,,,\n5,") + "\n\n",
    "padded cells": CLEAN.replace(",", " ,\u00a0 "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quoted and padded": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "two files end to end": "\n".join([HEADER, *ROWS[:4], HEADER, *ROWS[4:]]),
    "line breaks in a cell": csv(FRAME.assign(comment='one,\n"two"\n')),
    "an unnamed index": FRAME.to_csv(),
    "floats": csv(FRAME.astype({"id": float, "y_true": float})),
    "booleans": csv(FRAME.astype({"y_pred": bool})),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "JSON Lines": JSON_LINES,
    "gzipped JSON Lines": gzip.compress(JSON_LINES.encode()),
    "JSON Lines with blank lines": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "JSON Lines of mixed types": JSON_LINES.replace('"y_true":1', '"y_true":true', 1)
    .replace('"y_pred":0', '"y_pred":" no"', 1)
    .replace('"id":3', '"id":3.0'),
    "Parquet": FRAME.to_parquet(),
    "gzipped Parquet": gzip.compress(FRAME.to_parquet()),
    "typed Parquet": FRAME.astype({"y_true": bool, "y_pred": "float16", "region": "category"})
    .assign(time=pd.to_datetime(FRAME.time, utc=True).dt.tz_convert("Asia/Tokyo"))
    .to_parquet(),
    "Parquet with UUIDs": FRAME.assign(
        id=pd.arrays.ArrowExtensionArray(pa.array([i.to_bytes(16) for i in FRAME.id], pa.uuid()))
    ).to_parquet(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_gives_the_same_result_however_it_was_saved(replay, way):
    flags = ("--by", "region", "--window", "150m")
    result, clean = replay.json(SAVED_AS[way], *flags), replay.json(CLEAN, *flags)
    assert counts(result) == CLEAN_COUNTS
    assert result | {"notes": []} == clean


@pytest.mark.parametrize("way", ["UTF-16", "gzipped JSON Lines", "Parquet"])
def test_a_pipe_is_read_like_a_file(way):
    command = [sys.executable, "-m", "streameval", "replay", "-", "--json"]
    output = subprocess.run(command, input=SAVED_AS[way], capture_output=True, check=True).stdout
    assert counts(json.loads(output)) == CLEAN_COUNTS


def test_rows_that_straddle_blocks_are_read_whole(replay, small_blocks):
    log = with_outage(300)
    assert replay.json(csv(log.assign(text="a\n1,1\n\nb"))) == replay.json(csv(log))


def test_windows_1252_may_first_show_late_in_the_file(replay, small_blocks):
    log = ("y_true,y_pred,city\n" + "1,1,Oslo\n" * 200 + "1,0,Besançon\n").encode("cp1252")
    assert replay.json(log, "--by", "city")["slices"][0]["slice"] == {"city": "Besançon"}


def test_another_encoding_can_be_named(replay):
    log = "y_true,y_pred,city\n1,1,東京\n".encode("shift_jis")
    result = replay.json(log, "--by", "city", "--encoding", "shift_jis")
    assert result["slices"][0]["slice"] == {"city": "東京"}
    assert "--encoding" in replay.refusal(log, "--encoding", "utf-8")


def test_long_json_ids_are_not_rounded(replay):
    ids = [1.0, 2**60, 2**60 + 1]
    log = "".join(json.dumps({"id": id, "y_true": 1, "y_pred": 1}) + "\n" for id in ids)
    assert replay.json(log)["rows"]["duplicated"] == 0


BAD_ROWS = {
    "cut short": (CLEAN + "11,2024-03-13 18:00:00,Os", 12),
    "too many cells": (CLEAN + "\n\n11,2024-03-13 18:00:00,Oslo,0,5,1,1", 14),
    "a score over 1": (CLEAN + "11,2024-03-13 18:00:00,Oslo,1.5,1,1", 12),
    "a score in words": ("Title\n" + CLEAN + "11,2024-03-13 18:00:00,Oslo,about 1,1,1", 13),
    "no such day": (CLEAN + "11,2024-02-31 18:00:00,Oslo,0.5,1,1", 12),
    "no time": (CLEAN + "11,,Oslo,0.5,1,1", 12),
    "totals": (CLEAN + "Total,,,5.1,5,6", 12),
    "a code fence": (f"```csv\n{CLEAN}```", 13),
    "an infinite score": (CLEAN + "11,2024-03-13 18:00:00,Oslo,inf,1,1", 12),
    "stray classes": (CLEAN + "11,2024-03-13 18:00:00,Oslo,0.5,#REF!,?", 12),
    "after a cell of two lines": (CLEAN.replace("Oslo", '"Os\nlo"', 1) + "11", 13),
    "broken JSON": (JSON_LINES + '{"id": 11, "y_tr', 11),
    "a comment above JSON": ("// exported\n" + JSON_LINES, 1),
    "a JSON null": (JSON_LINES + "null", 11),
    "a JSON list for a class": (JSON_LINES + '{"y_true": [1], "y_pred": 1}', 11),
    "endless JSON nesting": (JSON_LINES + '{"a":' + "[" * 100_000, 11),
}


@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_bad_row_is_named_or_else_counted(replay, fault):
    log, row = BAD_ROWS[fault]
    message = replay.refusal(log)
    assert f"log.csv, row {row}: " in message
    assert "--skip-bad-rows" in message

    result = replay.json(log, "--skip-bad-rows")
    assert counts(result) == CLEAN_COUNTS
    assert (result["rows"]["read"], result["rows"]["bad"]) == (11, 1)


@pytest.mark.parametrize("rest", ["1,0,b\n", '1,0,b\n0,0,"c\n', '1,0,b\n0,0,"c"\n', ""])
def test_an_open_quote_does_not_swallow_the_rows_below(replay, rest):
    log = 'y_true,y_pred,text\n1,1,a\n1,1,"oops\n' + rest
    assert "row 3: a quote opens" in replay.refusal(log, "--skip-bad-rows")


def test_a_row_with_only_other_columns_filled_is_still_counted(replay):
    rows = replay.json("y_true,y_pred,text\n1,1,a\n,,b\n,,\n")["rows"]
    assert (rows["read"], rows["abstained"]) == (2, 1)


def test_a_line_may_be_a_million_characters_and_no_more(replay):
    log = "y_true,y_pred,text\n1,1,a\n1,0," + "x" * (1_000_000 - 4)
    assert replay.json(log + "\n\n0,0,b")["n"] == 3
    assert "row 3: the line is longer than the limit of 1,000,000" in replay.refusal(log + "x")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "log.csv is empty"),
        (HEADER, "a header and no rows"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or cut short"),
        (FRAME.to_parquet()[:-20], "cannot be read as Parquet"),
        (FRAME.assign(score=[[0.1, 0.9]] * 10).to_parquet(), "not single values"),
        (b"PK\x03\x04...", "Excel workbook"),
        (b"\x7fELF\x02\x01\x01" + bytes(600), "not CSV, TSV, JSON Lines or Parquet"),
        ('{\n"y_true": 1\n}', "a whole object on each line"),
    ],
    ids=lambda value: "",
)
def test_a_file_that_is_no_log_is_explained(replay, content, cause):
    assert cause in replay.refusal(content)


def test_a_missing_file_is_named(replay):
    status, _, errors = replay.run("absent.csv")
    assert status == 2
    assert "cannot open absent.csv" in errors


def test_a_log_of_nothing_but_bad_rows_is_refused(replay):
    assert "no row can be read" in replay.refusal(pairs("1", "1"), "--skip-bad-rows")
