"""The recipes in the manual run."""

from collections import Counter
from functools import partial

import streameval as se
from tests.frameworks.support import require
from tests.frameworks.test_transformers import text_classifier
from tests.support import ROOT, samples
from tests.test_docs import snippets


def test_the_recipes_run(tmp_path, monkeypatch, caplog, registry):
    for name in ("xgboost", "lightgbm", "onnxruntime", "skl2onnx"):
        require(name)
    text_classifier(["NEGATIVE", "POSITIVE"]).save_pretrained(tmp_path / "sentiment-model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streameval.Monitor", partial(se.Monitor, registry=registry))
    exec("\n".join(snippets(ROOT / "docs" / "predictors.md")), {})
    assert [each.message for each in caplog.records if each.name == "streameval"] == []
    recorded = Counter()
    for each in samples(registry, "predictions_total"):
        recorded[each.labels["model"]] += each.value
    tabular = ("fraud", "xgboost", "lightgbm", "torch", "onnx", "outliers")
    assert recorded == dict.fromkeys(tabular, 100) | {"sentiment": 2}
