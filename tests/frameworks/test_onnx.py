"""An ONNX Runtime session of a converted scikit-learn model."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.frameworks.support import assert_counts, dataset, require

onnxruntime, skl2onnx = require("onnxruntime"), require("skl2onnx")


@pytest.mark.parametrize("classes", [(0, 1), ("fraud", "ok"), (0, 1, 2)])
@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"returns": "score"}, {"returns": "score", "extract": lambda outputs: outputs[1]}],
)
def test_a_session(new_monitor, classes, zipmap, options):
    features, truth = dataset(len(classes))
    truth = np.array(classes)[truth]
    model = LogisticRegression().fit(features, truth)
    converted = skl2onnx.to_onnx(model, features[:1], options={"zipmap": zipmap})
    session = onnxruntime.InferenceSession(converted.SerializeToString())
    monitor = new_monitor(classes=classes, positive=classes[0])
    wrapped = monitor.wrap(session, methods=["run"], **options)

    def call(rows, **tags):
        return wrapped.run(None, {"X": rows}, **tags)

    assert_counts(monitor, call, features, truth, model.predict(features))
    assert monitor.snapshot().estimated.n == (len(truth) if zipmap or options else 0)
