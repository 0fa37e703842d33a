"""Logs as request loggers, Spark and spreadsheets in other countries write them."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streameval.replay.spool import query
from tests.replay.logs import CLEAN, CLEAN_COUNTS, counts, csv, with_outage

FRAME = pd.read_csv(io.StringIO(CLEAN))


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def run(replay, *arguments):
    status, output, errors = replay.run(*arguments, "--json")
    assert (status, errors) == (0, "")
    return json.loads(output)


@pytest.mark.parametrize("rows_before", [0, 150_000])
@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1251", ["Москва"]),
        ("shift_jis", ["東京", "大阪"]),
        ("gbk", ["北京", "上海"]),
        ("euc_kr", ["서울", "부산"]),
        ("cp1250", ["Łódź", "Kraków"]),
        ("cp1252", ["São Paulo", "Köln"]),
        *(("cp1252", [word]) for word in ("café", "José", "Bogotá", "£5")),
    ],
)
def test_a_national_encoding_is_read_and_named(replay, encoding, cities, rows_before):
    log = "y_true,y_pred,city\n" + "1,1,Oslo\n" * rows_before
    log += "".join(f"1,0,{city}\n" for city in cities * 20)
    result = replay.json(log.encode(encoding), "--by", "city")
    assert {each["slice"]["city"] for each in result["slices"]} - {"Oslo"} == set(cities)
    assert "log.csv was read as" in result["notes"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_needs_no_remark(replay, encoding):
    assert replay.json(CLEAN.encode(encoding))["notes"] == []


def test_zstd_is_read(replay):
    packed = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    assert counts(replay.json(packed)) == CLEAN_COUNTS
    assert "damaged or cut short" in replay.refusal(packed[:-9])


def test_the_content_tells_the_compression_and_the_name_does_not(replay):
    assert counts(run(replay, replay.save("log.csv.gz", CLEAN))) == CLEAN_COUNTS


NESTED = [
    {"meta": {"id": f"r{row.id}", "at": {"region": row.region}}, "truth": {"data": str(row.y_true)}}
    | {"output": {"class": row.y_pred}}
    for row in FRAME.itertuples()
]


@pytest.mark.parametrize(
    "log",
    [json_lines(NESTED), json_lines(NESTED) + "\n", pd.DataFrame(NESTED).to_parquet()],
    ids=["regular JSON Lines", "irregular JSON Lines", "Parquet"],
)
def test_nested_keys_are_named_with_dots(replay, log):
    flags = ("--y-true", "truth.data", "--id", "meta.id", "--y-pred", "output.class")
    result = replay.json(log, *flags, "--by", "meta.at.region")
    assert counts(result) == CLEAN_COUNTS
    assert result["slices"][0]["slice"] == {"meta.at.region": "Oslo"}


@pytest.mark.parametrize("truth", [None, {}, {"data": None}])
@pytest.mark.parametrize("end", ["", "\n"])
def test_an_object_that_is_absent_holds_no_value(replay, truth, end):
    log = json_lines([{"truth": {"data": 1}, "pred": 1}, {"truth": truth, "pred": 1}]) + end
    result = replay.json(log, "--y-true", "truth.data")
    assert (result["tp"], result["rows"]["unlabelled"]) == (1, 1)


LISTS = pd.DataFrame({"y_true": FRAME.y_true, "probability": [[1 - s, s] for s in FRAME.score]})


@pytest.mark.parametrize(
    "log",
    [
        json_lines(LISTS.to_dict("records")),
        json_lines(LISTS.to_dict("records")) + "\n",
        LISTS.to_parquet(),
        csv(LISTS),
        csv(LISTS.assign(probability=LISTS.probability.map(np.array))),
    ],
    ids=["regular JSON Lines", "irregular JSON Lines", "Parquet", "CSV", "CSV from NumPy"],
)
def test_a_list_of_probabilities_gives_the_positive_class_its_score(replay, log):
    assert counts(replay.json(log)) == CLEAN_COUNTS
    assert counts(replay.json(log, "--positive", "0")) == CLEAN_COUNTS[::-1]


def test_a_list_follows_the_order_of_the_classes(replay):
    log = json_lines({"label": word, "probability": [0.9, 0.1]} for word in ("fraud", "honest"))
    result = replay.json(log, "--positive", "fraud")
    assert counts(result) == (1, 1, 0, 0)
    assert "'fraud' and then 'honest'" in result["notes"][0]
    reordered = replay.json(log, "--positive", "fraud", "--classes", "honest,fraud")
    assert counts(reordered) == (0, 0, 1, 1)


def test_a_list_must_fit_the_classes(replay):
    rows = [{"label": c, "pred": c, "probability": [0.2, 0.3, 0.5]} for c in range(3)]
    assert replay.json(json_lines(rows))["accuracy"] == 1
    assert "more than two scores" in replay.refusal(json_lines(rows[:2]))


def test_a_list_called_score_is_taken_only_when_named(replay):
    log = json_lines([{"label": 1, "score": [0.1, 0.9]}])
    assert "--score takes a probability for each class" in replay.refusal(log)
    assert replay.json(log, "--score", "score")["tp"] == 1


def test_a_folder_of_parts_is_one_log(replay):
    FRAME.to_parquet("parts", partition_cols=["region"])
    for name in ("_SUCCESS", ".part-0.crc", "region=Oslo/empty.csv"):
        Path("parts", name).write_text("" if "empty" in name else "no log")
    result, whole = run(replay, "parts", "--by", "region"), replay.json(CLEAN, "--by", "region")
    assert result | {"notes": []} == whole


def test_several_files_are_one_log_whatever_their_formats(replay):
    log = with_outage(1_000, slice(500, 700))
    monday = replay.save("monday.csv", csv(log[:400]))
    tuesday = replay.save("tuesday.gz", gzip.compress(log[400:].iloc[:, ::-1].to_parquet()))
    result, whole = run(replay, tuesday, monday), replay.json(csv(log))
    assert (result["matrix"], result["window"]) == (whole["matrix"], whole["window"])
    opened = whole["alarms"][0]["opened"]
    assert result["alarms"][0]["opened"] == opened | {"row": opened["row"] - 401, "file": tuesday}


def test_labels_may_be_in_several_files(replay):
    first, second = replay.save("a.csv", "id,label\n1,1\n"), replay.save("b.csv", "label,id\n0,2\n")
    result = replay.json("id,y_pred\n1,1\n2,1\n", "--labels", first, "--labels", second)
    assert counts(result) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("y_true,y_pred\n1,1\n1\n", "b.csv, row 3: the header has 2 cells"),
        ("y_true,y_pred\n1,1\nmaybe,1\n", "b.csv, row 3: 'maybe'"),
        ("y_true,other\n1,1\n", "b.csv has no column 'y_pred'"),
    ],
)
def test_a_fault_is_placed_in_its_own_file(replay, second, message):
    files = replay.save("a.csv", "y_true,y_pred\n1,1\n0,0\n"), replay.save("b.csv", second)
    assert message in replay.run(*files)[2]


def test_an_unused_column_that_may_be_the_prediction_is_pointed_out(replay):
    log = "y_true,label,score,city\n1,0,0.9,Oslo\n"
    (note,) = replay.json(log, "--y-true", "y_true")["notes"]
    assert "Column 'label' is not used" in note
    assert replay.json(log, "--ignore", "label")["notes"] == []


@pytest.mark.parametrize("header", ["obs,pred", "y_true,prediction_proba", "label_value,y_pred"])
def test_rarer_names_are_found(replay, header):
    assert replay.json(f"{header}\n1,0\n")["fn"] == 1


def test_a_rarer_name_gives_way_to_a_usual_one(replay):
    assert replay.json("obs,label,pred\n17,1,0\n")["fn"] == 1


def test_scores_are_read_as_a_monitor_reads_them(replay):
    assert replay.json("y_true,score\n1,1.0000001\n")["tp"] == 1
    log = pd.DataFrame({"y_true": [1], "score": np.float32([0.7])}).to_parquet()
    assert replay.json(log, "--threshold", "0.7")["tp"] == 1


def test_the_auc_tells_close_scores_apart(replay):
    result = replay.json("y_true,score\n0,.501\n0,.502\n1,.507\n1,.508\n")
    assert (result["roc_auc"], result["average_precision"]) == (1, 1)
    assert [note for note in result["notes"] if "--confidence" not in note] == []


def test_duckdb_may_not_fetch_extensions():
    sql = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert [each for batch in query(sql) for each in batch["value"].to_pylist()] == ["false"] * 2
