"""Logs that are easy to misread: table folders, placeholders, confidences, events and lists."""

import io
import json
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake

import streameval as se
from streameval.cli import main
from tests.replay.logs import CLEAN, CLEAN_COUNTS, START, counts, pairs

FRAME = pd.read_csv(io.StringIO(CLEAN))


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(records):
    pa.parquet.write_table(pa.Table.from_pylist(records), file := io.BytesIO())
    return file.getvalue()


def remarks(result):
    return " ".join(result["notes"])


def test_a_delta_table_gives_its_current_rows(replay):
    write_deltalake("table", FRAME.assign(y_pred=0), partition_by=["region"])
    write_deltalake("table", FRAME[:5], mode="overwrite")
    write_deltalake("table", FRAME[5:], mode="append")
    DeltaTable("table").optimize.compact()
    result = json.loads(replay.run("table", "--json", "--by", "region")[1])
    assert (counts(result), len(result["slices"])) == (CLEAN_COUNTS, 2)
    for part in ("table/region=Oslo", "."):
        assert "Delta Lake" in replay.run(part)[2]


@pytest.mark.parametrize(
    ("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")]
)
@pytest.mark.parametrize("folder", ["table", "table/data"])
def test_another_table_format_is_refused_by_name(replay, tmp_path, mark, name, folder):
    for path in (mark, "data/part.csv"):
        (tmp_path / "table" / path).parent.mkdir(parents=True)
        replay.save(f"table/{path}", CLEAN)
    status, _, message = replay.run(folder)
    assert (status, name in message) == (2, True)


@pytest.mark.parametrize("placeholder", ["?", "-", "TBD", "Unknown", "pending", "unlabeled"])
@pytest.mark.parametrize(("yes", "no"), [("spam", "ham"), ("1", "0")])
def test_a_placeholder_is_no_label(replay, placeholder, yes, no):
    log = pairs(f"{yes},{yes}", f"{no},{no}", f"{placeholder},{yes}", f"{placeholder},{yes}")
    result = replay.json(log, "--positive", yes)
    assert (result["precision"], result["rows"]["unlabelled"]) == (1, 2)
    assert f"'{placeholder}' in column 'y_true' count as unlabelled: 2" in remarks(result)


def test_any_other_label_is_a_class(replay):
    result = replay.json(pairs("spam,spam", "ham,ham", "scam,spam"))
    assert (result["n"], "Only the labels have 'scam'" in remarks(result)) == (3, True)
    assert replay.json(pairs("a,a", "b,b", "unknown,unknown"))["n"] == 3


CONFIDENT = "Cancelled,Label,Score\n1,1,0.9\n0,0,0.8\n0,0,0.7\n1,0,0.6\n"


def test_confidences_are_not_taken_for_scores(replay):
    for flags in ([], ["--y-true", "Cancelled"]):
        assert "--confidence 'Score'" in replay.refusal(CONFIDENT, *flags)
    named = ["--y-true", "Cancelled", "--y-pred", "Label"]
    assert "--confidence" in remarks(replay.json(CONFIDENT, *named))
    assert "--confidence" in remarks(replay.json(CONFIDENT, "--score", "Score"))
    result = replay.json(CONFIDENT, *named, "--confidence", "Score")
    assert (result["accuracy"], result["roc_auc"]) == (0.75, 1)
    assert "--y-pred" in replay.refusal(CONFIDENT, "--confidence", "Score")


SPAM = [("Spam", 0.9), ("ham", 0.2), ("ham", 0.1)]


@pytest.mark.parametrize("save", [lines, parquet])
@pytest.mark.parametrize(
    "said",
    [
        lambda p: {"probabilities": [p, 1 - p]},
        lambda p: {"probabilities": [[p, 1 - p]]},
        lambda p: {"probabilities": [1 - p, p], "classes": ["ham", "Spam"]},
        lambda p: {
            "scores": sorted([p, 1 - p]),
            "classes": ["ham", "Spam"][:: 1 if p > 0.5 else -1],
        },
        lambda p: {"probabilities": {"ham": 1 - p, "Spam": p}},
        lambda p: {"prob_ham": 1 - p, "prob_spam": p},
        lambda p: {"p0": p, "p1": 1 - p},
    ],
)
def test_probabilities_go_to_their_classes(replay, said, save):
    log = save([{"label": label, **said(p)} for label, p in SPAM])
    for positive in ("Spam", "ham"):
        result = replay.json(log, "--positive", positive)
        assert (result["accuracy"], result["roc_auc"]) == (1, 1)


def test_columns_for_other_things_than_classes_are_refused(replay):
    assert "not the two classes" in replay.refusal(
        "label,score_v1,score_v2\n1,0.2,0.9\n0,0.1,0.3\n"
    )


ROWS = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5], [0.5, 0.3, 0.2]]


@pytest.mark.parametrize(
    ("classes", "said", "flags"),
    [
        ("012", lambda p: {f"prediction_{i}": each for i, each in enumerate(p)}, []),
        ("012", lambda p: {f"out_{i}": each for i, each in enumerate(p)}, ["--score", "out_*"]),
        ("cab", lambda p: {f"p{i}": each for i, each in enumerate(p)}, ["--classes", "c,a,b"]),
        ("cab", lambda p: {"probabilities": p}, ["--classes", "c,a,b"]),
        ("cab", lambda p: {"probabilities": p, "classes": list("cab")}, []),
    ],
)
@pytest.mark.parametrize("save", [lines, lambda rows: pd.DataFrame(rows).to_csv(index=False)])
def test_the_likeliest_of_three_classes_is_the_prediction(replay, classes, said, flags, save):
    log = save([{"label": classes[i], **said(p)} for i, p in zip([0, 1, 2, 2], ROWS, strict=True)])
    assert replay.json(log, *flags)["accuracy"] == 0.75


@pytest.mark.parametrize("save", [lines, parquet])
def test_a_list_of_one_is_its_item(replay, save):
    rows = FRAME.to_dict("records")
    log = save([{"predictions": [r["y_pred"]], "label": r["y_true"]} for r in rows])
    assert counts(replay.json(log)) == CLEAN_COUNTS
    log = save([{"out": [{"best": [r["y_pred"]]}], "label": r["y_true"]} for r in rows])
    for path in ("out.best", "out.0.best"):
        assert counts(replay.json(log, "--y-pred", path)) == CLEAN_COUNTS
    assert "not single values" in replay.refusal(save([{"predictions": [1, 0], "label": 1}]))
    assert replay.json(pairs("1,[1]", "0,['0']"))["accuracy"] == 1


@pytest.mark.parametrize("label_columns", [["id", "y_true"], ["id", "time", "y_true"]])
@pytest.mark.parametrize("as_csv", [False, True])
def test_predictions_and_labels_may_be_events_of_one_log(
    replay, small_blocks, label_columns, as_csv
):
    sides = [FRAME.drop(columns="y_true"), FRAME[label_columns][::-1]]
    log = lines(row for side in sides for row in side.to_dict("records"))
    result = replay.json(pd.concat(sides).to_csv(index=False) if as_csv else log, "--by", "region")
    assert (counts(result), len(result["slices"])) == (CLEAN_COUNTS, 2)
    assert (result["rows"]["read"], result["labels"]["matched"]) == (10, 10)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read(replay, small_blocks, indent, encoding):
    log = FRAME.to_json(orient="records", indent=indent).encode(encoding)
    assert counts(replay.json(log)) == CLEAN_COUNTS


@pytest.mark.parametrize("quoting", [2, 3])
@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_a_table_from_r_has_names_for_its_rows(replay, delimiter, quoting):
    frame = FRAME[["region", "score", "y_true"]].set_axis(list(map(str, range(1, 11))))
    log = frame.to_csv(sep=delimiter, index_label=False, quoting=quoting)
    assert counts(replay.json(log)) == CLEAN_COUNTS


def test_decimal_commas_are_not_taken_for_row_names(replay):
    assert "cells" in replay.refusal("id,y_true,score\n1,1,0,9\n2,0,0,1\n3,1,0,8\n")


def test_an_id_may_have_an_exponent(replay):
    log = "id,y_pred\n1e+05,1\n1.0E7,1\n1.5e+07,1\n12e3,1\n"
    labels = "id,y_true\n100000,1\n10000000,1\n15000000,1\n12000,1\n"
    assert replay.json(log, labels=labels)["labels"]["matched"] == 3


def test_a_file_of_chargebacks_needs_no_column_of_labels(replay):
    log, labels = "id,y_pred\n1,1\n2,0\n3,0\n", "id,date\n1,2024-03-13\n2,2024-03-14\n"
    assert "--label 1" in replay.refusal(log, labels=labels)
    result = replay.json(log, "--label", "1", "--default-label", "0", labels=labels)
    assert counts(result) == (1, 0, 1, 1)


def test_sixteen_bytes_are_a_uuid(replay):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127 + 5)]
    log = parquet([{"id": key, "y_pred": 1} for key in [*(each.bytes for each in ids), b"x" * 16]])
    labels = "id,y_true\n" + "".join(f"{key},1\n" for key in [*ids, "x" * 16])
    assert replay.json(log, labels=labels)["tp"] == 3


def test_zstd_may_start_with_a_skippable_frame(replay):
    packed = pa.compress(CLEAN.encode(), "zstd", asbytes=True)
    assert counts(replay.json(b"\x50\x2a\x4d\x18\x04\0\0\0abcd" + packed)) == CLEAN_COUNTS


def test_a_long_name_is_whole_in_an_error(replay):
    key = "a_rather_long_key_of_a_nested_object"
    assert f"'{key}.{key}.x'" in replay.refusal(lines([{key: {key: {"x": 1}}}]))


@pytest.mark.parametrize("live", [True, "true", 7, 2.5, "7.0"])
@pytest.mark.parametrize("save", [lines, parquet, lambda rows: pd.DataFrame(rows).to_csv()])
def test_history_goes_into_the_live_monitors_slice(replay, tmp_path, live, save):
    store, written = f"sqlite:///{tmp_path}/store", 7.0 if live == 7 else live
    with se.Monitor("m", by=["flag"], store=store, registry=None) as monitor:
        monitor.slice(flag=live).update(1, 1)
        monitor.flush()
        log = save([{"id": 1, "time": START, "flag": written, "y_true": 1, "y_pred": 1}])
        replay.text(log, "--store", store, "--model", "m")
        assert [each.tp for each in monitor.slices().values()] == [2]


def test_loading_labels_remarks_on_what_looks_wrong(replay, tmp_path, capsys):
    store = f"sqlite:///{tmp_path}/store"
    with se.Monitor("m", store=store, registry=None) as monitor:
        monitor.record_predictions([1, 2, 3], [1, 1, 0])

    def load(text, *flags):
        main(["labels", replay.save("l.csv", text), "--store", store, "--model", "m", *flags])
        return capsys.readouterr().out

    said = load("id,label\n1,0\ntx-2,0\ntx-3,0\n")
    assert "Most labels match no prediction" in said
    assert "No label is the positive class" in said
    assert "2 matched" in load("id,date\n2,2024-03-13\n3,2024-03-13\n", "--label", "1")
