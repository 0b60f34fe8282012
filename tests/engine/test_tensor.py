"""Tensors: what goes in, what comes out, and what changing one does to a graph."""

import copy
import gc
import math
import pickle
import threading
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.engine.mode import Observer, switched


def T(value, **options):
    return Tensor(value, requires_grad=True, **options)


@pytest.mark.parametrize(
    "data",
    [
        [[1, None], [0, 2.5]],
        pd.DataFrame({"a": [True, False], "b": [np.nan, 2.5]}),
        pd.DataFrame({"a": [1, 0], "b": [pd.NA, 2.5]}).convert_dtypes(),
        [[1, pd.NA], [0, 2.5]],
        np.ma.array([[1, 7], [0, 2.5]], mask=[[0, 1], [0, 0]]),
    ],
)
def test_gaps_of_any_spelling_become_nan(data):
    assert_array_equal(Tensor(data).numpy(), [[1, np.nan], [0, 2.5]], strict=True)


@pytest.mark.parametrize("data", ["3", [1j], pd.Series(["1", None]), {"a": 1}, [None, 2j]])
def test_what_is_not_a_real_number_is_refused(data):
    with pytest.raises(TypeError, match="real numbers"):
        Tensor(data)


def test_dtypes():
    assert [T(x).dtype for x in (1, [1, 2], np.float32(1))] == [float, float, np.float32]
    single = T(np.float32([1, 2]))
    for other in (2, 2.5, np.float64(2), np.int64(2), True):
        assert (single * other).dtype == (other - single).dtype == np.float32
    (single * np.ones(2)).sum().backward()
    assert single.grad.dtype == np.float32
    with pytest.raises(TypeError, match="float dtype"):
        T([1], dtype=int)


@pytest.mark.parametrize(
    "cut", [math.exp, float, np.asarray, lambda t: Tensor([t, t]), lambda t: np.array([t, t])]
)
def test_the_graph_is_never_cut_silently(cut):
    with pytest.raises(TypeError, match=r"tn\.stack"):
        cut(T(1.0))
    cut(Tensor(1.0))


def test_a_list_of_tensors_keeps_its_gradient():
    x = T(np.float32(2))
    y = tn.sum([x, x * x, 1.0]) + (x * [x, 1]).sum()
    y.backward()
    assert (y.item(), x.grad.item(), y.dtype) == (13, 10, np.float32)


def test_functions_with_no_rule_refuse_only_where_a_gradient_would_be_lost():
    x = T([3.0, 1.0, 3.0])
    with pytest.raises(TypeError, match=r"unique.*tn\.primitive"):
        np.unique(x)
    for complex_valued in (np.fft.fft, np.fft.rfft, lambda x: np.linalg.eig(np.diag(x))):
        with pytest.raises(TypeError, match="complex"):
            complex_valued(x)
    with pytest.raises(TypeError, match="complex"):
        x * 1j
    assert_array_equal(np.unique(x.detach()), [1, 3])
    assert_array_equal(np.pad(x.detach(), 1, "maximum"), [3, 3, 1, 3, 3])


def test_writing_with_numpy_never_loses_a_gradient_or_a_write():
    total, x, constant = np.zeros(2), T([1.0, 2.0]), Tensor([1.0, 2.0])
    for write in (lambda: total.__iadd__(x), lambda: np.cumsum(x, 0, None, total)):
        with pytest.raises(TypeError, match="lose the gradient"):
            write()
    for write in (np.copyto, lambda t, v: np.exp(v, out=t), lambda t, v: np.add.at(t, [0], v)):
        with pytest.raises(TypeError, match=r"tensor\.data"):
            write(constant, 1.0)
    with pytest.raises(TypeError, match=r"tn\.where"):
        constant[0] = x[0]
    total += constant
    assert_array_equal(total, [1, 2], strict=False)


def test_an_array_or_a_series_on_the_left():
    for left in (np.array([5.0, 7.0]), pd.Series([5.0, 7.0]), [5, 7]):
        x = T([1, 2])
        (left - x).sum().backward()
        assert x.grad.tolist() == [-1, -1]


def test_gradients_share_no_buffer():
    a, b = T([1, 2]), T([3, 4])
    (a + b).sum().backward()
    a.grad *= 10
    a.grad.data[0] = 7
    assert (a.grad.tolist(), b.grad.tolist()) == ([7, 10], [1, 1])
    b.grad = a.grad
    a.grad *= 0
    assert b.grad.tolist() == [7, 10]


def test_changing_an_array_after_the_forward_pass_changes_no_gradient():
    scale = tn.primitive(lambda g, y, x, by: g * by)(lambda x, *, by: x * by)
    v, rows, x = np.array([2.0, 3.0]), np.array([0, 0]), T([5.0, 5.0])
    y = (x * v)[rows].sum() + scale(x, by=v).sum()
    v[:], rows[:] = 100, 1
    y.backward()
    assert x.grad.tolist() == [6, 3]


def step_by_data(w):
    w.data -= 0.5 * w.grad


def step_in_place(w):
    with tn.no_grad():
        w -= 0.5 * w.grad


def step_by_entry(w):
    with tn.no_grad():
        w[...] = w - 0.5 * w.grad


def step_by_new_data(w):
    w.data = w.data - 0.5 * w.grad


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("borrowed", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        step_by_data,
        step_in_place,
        step_by_entry,
        step_by_new_data,
        lambda w: optim.SGD([w], 0.5).step(),
    ],
)
def test_a_graph_keeps_the_weights_that_it_saw(step, borrowed, shape):
    w = T(np.full(shape, 3.0))
    view = w.data[...] if borrowed else None
    y, w.grad = w * w, np.full(shape, 2.0)
    step(w)
    assert w.item() == 2 and (view is None or step is step_by_new_data or view == 2)
    assert tn.gradients(y, [w])[0].item() == 6
    w.grad = None
    y.backward()
    assert w.grad.item() == 6


def test_an_array_is_copied_only_while_someone_holds_it():
    w = T(np.ones((3, 2)))
    row = w.data[0]
    y = (w * w).sum()
    row[:] = 5
    y.backward()
    assert w.grad.numpy().max() == 2 and w.numpy().max() == 5
    del row
    assert w[0].node.input_values[0] is w[1].node.input_values[0]


def test_indexing_a_held_array_copies_only_the_entries_picked():
    w = T(np.ones((300, 200)))
    held = w.data
    tracemalloc.start()
    y = sum((row**3).sum() for row in w) + w[[0, 0], 1].sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    held[:] = 5
    y.backward()
    assert peak < 10 * held.nbytes
    assert w.grad[0, :2].tolist() == [3, 5] and w.grad[1:].numpy().max() == 3
    assert tn.gradients(tn.gradients(y, w)[0].sum(), w)[0].numpy().max() == 6


def test_a_wrong_argument_is_reported_under_numpys_name():
    with pytest.raises(TypeError, match=r"^sum\(\) got an unexpected keyword argument 'dim'"):
        T([1, 2]).sum(dim=0)


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.subtract, np.less])
def test_the_dtype_of_a_ufunc_is_honoured(ufunc):
    a, b, dtype = np.uint8([200, 1]), np.uint8([100, 2]), bool if ufunc is np.less else float
    found = ufunc(Tensor(a), Tensor(b), dtype=dtype).numpy()
    np.testing.assert_array_equal(found, ufunc(a, b, dtype=dtype), strict=True)


def test_a_tensor_keeps_its_shape_and_dtype():
    w = T(np.float32([1, 2]))
    for change in (
        lambda: setattr(w, "data", np.ones(3)),
        lambda: w.assign(1),
        lambda: setattr(w, "grad", 1),
    ):
        with pytest.raises(ValueError, match="shape"):
            change()
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 1
    assert w.tolist() == [1, 2]
    w.data = [3, 4]
    assert_array_equal(w.numpy(), np.float32([3, 4]), strict=True)


def test_a_running_total_joins_the_graph():
    total, x = Tensor(0.0), T(2.0)
    for _ in range(3):
        total += x
    total.backward()
    assert x.grad.item() == 3


def test_a_dropped_graph_is_freed_at_once():
    gc.disable()
    try:
        y = np.exp(T([1.0]))
        y.backward()
        node = weakref.ref(y.node)
        del y
        assert node() is None
    finally:
        gc.enable()


def test_no_grad_holds_in_its_own_thread_only():
    x, seen = T(1.0), []
    with tn.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False] and (x * 2).requires_grad


class Tagged(nn.Parameter):
    __slots__ = ("__dict__", "slot")


def through_pickle(x):
    return pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, through_pickle])
def test_the_copy_of_a_leaf_is_whole_and_independent(clone):
    w = Tagged([1.0, 2.0], "w")
    w.slot, w.note, w.grad, borrowed = 1, "a", [3, 4], w.data
    twin = clone(w)
    borrowed[0] = w.grad.data[0] = 9
    assert (type(twin), twin.name, twin.slot, twin.note) == (Tagged, "w", 1, "a")
    (twin * 2).sum().backward()
    assert (twin.tolist(), twin.grad.tolist(), w.grad.tolist()) == ([1, 2], [5, 6], [9, 4])


def test_the_copy_of_a_result_stays_in_the_graph_and_a_pickle_is_a_value():
    x = T(3.0)
    (copy.deepcopy(x * x) + copy.copy(x * 2)).backward()
    assert x.grad.item() == 8
    with pytest.raises(RuntimeError, match="needs a gradient"):
        through_pickle(x * x).backward()


@pytest.mark.parametrize(
    "leave",
    [
        *(Tensor.item, Tensor.numpy, Tensor.tolist, float, int, repr, np.asarray, np.unique),
        *(pickle.dumps, copy.deepcopy, np.nonzero, "{:.1f}".format, lambda t: t.data),
        *(lambda t: np.allclose(t, 1), lambda t: np.roll([1, 2], t), lambda t: tn.roll([1, 2], t)),
        lambda t: tn.detect_anomaly().__enter__(),
    ],
)
def test_observers_hear_of_every_value_that_leaves(leave):
    events = []

    class Listener(Observer):
        def noticed(self, event, tensor):
            events.append(event)

    with switched(observers=(Listener(),)):
        leave(Tensor([1]))
    assert "leave" in events


def test_printing():
    assert f"{T(0.5):.3f} {T([1, 2]):.1f}" == "0.500 [1.0 2.0]"
    assert repr(T([1], name="w")) == "Tensor([1.], requires_grad=True, name='w')"
