"""A Hugging Face text classifier, tiny and with random weights."""

from functools import partial

import numpy as np
import pytest

import streameval as se
from tests.frameworks.support import assert_counts, require

torch, transformers = require("torch"), require("transformers")

WORDS = ["good", "bad", "dull", "fine", "film", "plot"]
TEXTS = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (40, 3))]


def text_classifier(labels):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(vocabulary)})
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        initializer_range=1.0,
        id2label=dict(enumerate(labels)),
    )
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(config).eval()
    with torch.no_grad():  # so that every label is predicted for some text
        model.classifier.bias -= model(**tokenizer(TEXTS, return_tensors="pt")).logits.mean(dim=0)
    return transformers.pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")


@pytest.fixture(params=[("NEGATIVE", "POSITIVE"), ("NEGATIVE", "NEUTRAL", "POSITIVE")])
def case(request, new_monitor):
    labels = request.param
    pipeline = text_classifier(labels)
    truth = np.random.default_rng(1).choice(labels, len(TEXTS))
    predicted = [each["label"] for each in pipeline(TEXTS)]
    return new_monitor(classes=labels, positive="POSITIVE"), pipeline, truth, predicted


@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"top_k": None}])
def test_a_pipeline(case, options):
    monitor, pipeline, truth, predicted = case
    assert_counts(monitor, partial(monitor.wrap(pipeline), **options), TEXTS, truth, predicted)


@pytest.mark.parametrize("options", [{}, {"top_k": None}])
def test_a_single_text_is_one_prediction_with_the_positives_score(new_monitor, options):
    pipeline = text_classifier(["NEGATIVE", "POSITIVE"])
    monitor = new_monitor(classes=("NEGATIVE", "POSITIVE"), positive="POSITIVE")
    for text in TEXTS:
        monitor.wrap(pipeline)(text, **options)
    rankings = pipeline(TEXTS, top_k=None)
    total = sum(each["score"] for row in rankings for each in row if each["label"] == "POSITIVE")
    estimated = monitor.snapshot().estimated
    assert (estimated.n, estimated.tp + estimated.fn) == pytest.approx((40, total), abs=1e-4)


def test_the_model_without_its_pipeline(case):
    monitor, pipeline, truth, predicted = case
    tokens = pipeline.tokenizer(TEXTS, return_tensors="pt")["input_ids"]
    assert_counts(monitor, monitor.wrap(pipeline.model, returns="logits"), tokens, truth, predicted)


def test_a_pipeline_with_independent_sigmoids():
    pipeline = text_classifier(["spam", "scam", "other"])
    pipeline.model.config.problem_type = "multi_label_classification"
    posts = se.MultiLabel("posts", ["scam", "spam"], registry=None)
    classify = posts.wrap(pipeline)
    results = classify(TEXTS[1:], top_k=None, prediction_ids=range(1, len(TEXTS)))
    results.append(classify(TEXTS[0], top_k=None, prediction_id=0))
    posts.record_labels(range(len(TEXTS)), [{"spam"}] * len(TEXTS))
    flagged = [each["label"] for row in results for each in row if each["score"] >= 0.5]
    spam, scam = posts["spam"].snapshot(), posts["scam"].snapshot()
    assert (spam.n, spam.tp, scam.fp) == (len(TEXTS), flagged.count("spam"), flagged.count("scam"))
