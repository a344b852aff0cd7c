import time

import pytest
import torch

from evenhand_targets.local import cores, linear
from evenhand_targets.local.linear import speed_up_linear_layers
from support.tiny_models import request, started, together


@pytest.fixture(autouse=True)
def small_layers_are_replaced_too(monkeypatch):
    monkeypatch.setattr(linear, "_SMALLEST_WITH_AVX2", 0)


@pytest.mark.parametrize(("instructions", "kept"), [("AVX2", 1), ("AVX512", 0), ("DEFAULT", 2)])
def test_only_layers_that_gain_are_replaced(monkeypatch, instructions, kept):
    if not linear._operators_work():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(linear, "_SMALLEST_WITH_AVX2", 20)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    speed_up_linear_layers(
        model := torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Linear(5, 5))
    )
    assert [type(layer) is torch.nn.Linear for layer in model] == [n < kept for n in range(2)]


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("rows", [(0,), (1,), (2, 150)])
def test_a_faster_layer_gives_the_same_products_and_gradients(bias, rows):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(37, 75, bias=bias)).requires_grad_(False)
    inputs = torch.randn(*rows, 2 * 37)[..., ::2].requires_grad_()

    def seen():
        outputs = model(inputs)
        slopes = torch.autograd.grad(outputs.square().sum(), inputs)
        return outputs, model(inputs.detach()), slopes, model[0].weight

    expected = seen()
    speed_up_linear_layers(model)
    torch.testing.assert_close(seen(), expected, atol=1e-4, rtol=1e-4)


def gone(*_):
    raise AttributeError("no such operator")


@pytest.mark.parametrize("operator", [gone, lambda rows, *_: rows.new_zeros(len(rows), 3)])
def test_layers_stay_as_they_are_where_an_operator_has_gone_or_changed(monkeypatch, operator):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", operator)
    speed_up_linear_layers(model := torch.nn.Sequential(torch.nn.Linear(3, 5)))
    assert type(model[0]) is torch.nn.Linear


def test_a_model_leaves_busy_cores_alone_and_takes_them_back(tiny, monkeypatch):
    free, clocks, counts = 4, cores.Clocks(0, 0), [4]

    def a_second_later():
        nonlocal clocks
        clocks = cores.Clocks(clocks.wall + 1, clocks.available + free)
        return clocks

    monkeypatch.setattr(cores, "read_clocks", a_second_later)
    monkeypatch.setattr(cores, "WINDOW_SECONDS", -float("inf"))
    monkeypatch.setattr(cores, "_most_threads", lambda: 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    with started(tiny, device="cpu") as backend:
        for free in (3.8, 3.1, 0.1, 9, 2.5):  # noqa: B007 - the clocks read it
            together(backend, [request("hello", max_tokens=1)])
    assert counts == [4, 3, 1, 4, 2, 4]


def test_this_process_own_work_counts_as_time_that_it_can_have():
    before, began = cores.read_clocks(), time.process_time()
    while time.process_time() < began + 0.1:
        pass
    after = cores.read_clocks()
    assert after.available - before.available >= 0.05  # Idle time is counted coarsely.
    assert after.wall > before.wall
