import pytest

from tests.replay.logs import counts, pairs


def test_every_spelling_of_true_and_false_is_one_class(replay):
    yes = ["1", "1.0", "TRUE", "True", "yes", "Y", "t", "1e0"]
    no = ["0", "0.0", "FALSE", "false", "No", "n", "F", "-0"]
    result = replay.json(pairs(*(f"{word},1" for word in yes + no)))
    assert (result["classes"], result["positive"]) == (["0", "1"], "1")
    assert counts(result) == (8, 8, 0, 0)


def test_the_positive_of_two_words_must_be_named(replay):
    log = pairs("ham,ham", "Spam,ham", "spam,SPAM")
    assert "log.csv, row 3: the classes are 'ham', 'Spam'" in replay.refusal(log)
    assert "--positive" in replay.refusal(log)
    assert counts(replay.json(log, "--positive", "spam")) == (1, 0, 1, 1)
    assert "'eggs' is none of the classes" in replay.refusal(log, "--positive", "eggs")


def test_the_positive_class_may_be_false(replay):
    assert counts(replay.json(pairs("no,no", "no,yes"), "--positive", "No")) == (1, 0, 1, 0)


@pytest.mark.parametrize(
    ("row", "flags", "expected"),
    [
        ("0,0", (), (0, 0, 0, 1)),
        ("ham,ham", ("--positive", "spam"), (0, 0, 0, 1)),
        ("spam,spam", ("--positive", "spam"), (1, 0, 0, 0)),
    ],
)
def test_a_log_may_show_only_one_class(replay, row, flags, expected):
    assert counts(replay.json(pairs(row), *flags)) == expected


def test_a_class_may_first_appear_late(replay, small_blocks):
    result = replay.json(pairs(*["1,1", "0,0"] * 200, "2,1"))
    assert result["matrix"] == [[200, 0, 0], [0, 200, 0], [0, 1, 0]]
    assert (result["tp"], result["positive"]) == (None, None)
    assert result["recall"] == pytest.approx(2 / 3)


def test_one_of_several_classes_may_be_the_positive(replay):
    log = pairs("cat,cat", "dog,cat", "owl,dog", "owl,owl")
    result = replay.json(log, "--positive", "cat", "--cost", "fp=2")
    assert (counts(result), result["cost"]) == ((1, 1, 0, 2), 0.5)
    assert "--cost needs a positive class" in replay.refusal(log, "--cost", "fp=2")


def test_scores_are_set_aside_with_more_than_two_classes(replay):
    result = replay.json("y_true,y_pred,score\ncat,cat,0.9\ndog,dog,0.8\nowl,owl,0.7\n")
    assert result["accuracy"] == 1
    assert result["notes"] == ["Column 'score' is not used: scores are for two classes."]


def test_letters_keep_their_case_and_are_not_booleans(replay):
    letters = ["A", "F", "N", "T", "a", "t"]
    assert replay.json(pairs(*(f"{x},{x}" for x in letters)))["classes"] == letters


def test_no_is_not_zero_among_other_classes(replay):
    assert replay.json(pairs("no,no", "sv,sv", "da,no"))["classes"] == ["da", "no", "sv"]


def test_a_spreadsheet_error_in_both_columns_is_no_class(replay):
    assert "row 4: '#REF!'" in replay.refusal(pairs("yes,1", "0,0", "#REF!,#REF!"))


def test_missing_values_are_unlabelled_rows_and_abstentions(replay):
    result = replay.json(pairs("1,1", ",1", "NA,0", "NaN,1", "None,1", "null,1", "1,None"))
    assert (result["n"], result["rows"]["unlabelled"], result["rows"]["abstained"]) == (1, 5, 1)


def test_none_is_a_class_when_both_columns_say_it_among_words(replay):
    result = replay.json(pairs("none,none", "low,high", "high,low"))
    assert (result["classes"], result["n"]) == (["high", "low", "none"], 3)


@pytest.mark.parametrize("stray", ["maybe", "0.7", "7"])
def test_a_stray_value_does_not_become_a_third_class(replay, stray):
    log = pairs("1,1", "no,0", f"{stray},1")
    assert f"row 4: '{stray}' in column 'y_true' is none of the classes" in replay.refusal(log)
    assert replay.json(log, "--classes", f"0,1,{stray}")["n"] == 3
    assert counts(replay.json(log, "--skip-bad-rows")) == (1, 0, 0, 1)


def test_labels_and_predictions_must_share_classes(replay):
    assert "must name the same classes" in replay.refusal(pairs("fraud,1", "fine,0"))
    assert "--score" in replay.refusal(pairs("1,0.9", "0,0.2"))


def test_a_thousand_classes_are_the_limit(replay):
    rows = [f"c{i},c0" for i in range(1_001)]
    assert replay.json(pairs(*rows[:300], ",c0"))["accuracy"] == 1 / 300
    message = replay.refusal(pairs(*rows))
    assert "row 1002: column 'y_true' has more than 1,000 distinct values" in message


def test_scores_alone_are_cut_at_the_threshold(replay):
    log = "y_true,score\n1,0.5\n1,0.3\n0,0.2\n0,\n"
    assert counts(replay.json(log)) == (1, 0, 1, 1)
    assert counts(replay.json(log, "--threshold", "0.2")) == (2, 1, 0, 0)
