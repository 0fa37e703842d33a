"""PyTorch modules, and tensors as values."""

import pytest

from tests.frameworks.support import assert_counts, dataset, require
from tests.support import cells, errors

torch = require("torch")


def network(outputs, *last):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(20, outputs), *last)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("returns", ["score", "logits"])
@pytest.mark.parametrize("outputs", [1, 2, 3])
def test_a_module(new_monitor, caplog, outputs, returns, dtype):
    features, truth = dataset(max(outputs, 2))
    squash = torch.nn.Sigmoid() if outputs == 1 else torch.nn.Softmax(dim=1)
    net = network(outputs, *[squash] * (returns == "score"))
    monitor = new_monitor(classes=range(max(outputs, 2)))
    wrapped, inputs = monitor.wrap(net, returns=returns).to(dtype).eval(), torch.tensor(features)
    result = net(inputs.to(dtype))
    assert result.requires_grad
    if outputs == 3:
        predicted = result.argmax(dim=1)
    elif returns == "score":
        predicted = result[:, -1] >= 0.5
    else:
        predicted = result[:, -1] >= (0 if outputs == 1 else result[:, 0])
    assert_counts(monitor, wrapped, inputs.to(dtype), truth, predicted.int())
    assert not caplog.records


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [0, slice(1), slice(8)])
def test_reading_changes_neither_the_result_nor_its_gradient(new_monitor, registry, rows):
    inputs, net, monitor = (
        torch.tensor(dataset(3)[0][rows]),
        network(3),
        new_monitor(classes=range(3)),
    )
    results = [each(inputs) for each in (net, monitor.wrap(net, returns="logits"))]
    gradients = [torch.autograd.grad(each.square().sum(), net[0].weight)[0] for each in results]
    assert torch.equal(*results)
    assert torch.equal(*gradients)
    assert errors(registry) == {}


def test_a_module_stays_wrapped(new_monitor):
    wrapped = new_monitor().wrap(network(1), returns="logits")
    assert wrapped.eval().to("cpu").float().requires_grad_(False) is wrapped
    assert not wrapped.training


@pytest.mark.filterwarnings("error")
def test_tensors_are_values(new_monitor):
    monitor = new_monitor(threshold=0.7, by=["version"])
    logits, one = torch.tensor([0.2, 1.5], requires_grad=True), torch.tensor(1)
    scores = torch.tensor([0.7, 0.1], requires_grad=True)
    part = monitor.slice(version=one)
    part.update(1, logits.argmax())
    part.update(one, score=scores[0])
    part.update_many(torch.tensor([1, 0]), score=scores)
    part.update_many(list(torch.tensor([True, False])), score=list(scores))
    monitor.record_predictions(torch.tensor([7, 8]), logits > 1, by={"version": one.repeat(2)})
    monitor.record_label(torch.tensor(8), one)
    assert cells(monitor.slices()[("1",)]) == (5, 0, 0, 2)


def test_logits_that_were_not_declared_are_named(new_monitor, caplog):
    new_monitor().wrap(network(2))(torch.tensor(dataset(2)[0]))
    assert "type is torch.Tensor. If it holds logits, pass returns='logits'" in caplog.text
