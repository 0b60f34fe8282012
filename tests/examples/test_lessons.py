"""Each lesson's claim holds, at a size that is quick to run."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def one_figure_is_written(lesson):
    yield
    assert len(list(Path().glob("[01][0-9]_*.png"))) == 1


def test_four_ways_to_a_gradient_agree(lesson):
    backpropagation = lesson("01_backpropagation")
    by_hand, by_backward = backpropagation.neuron()
    assert by_hand == pytest.approx(by_backward, rel=1e-12)
    gaps = backpropagation.network()
    assert list(gaps) == ["W", "w0", "V", "v0"]
    assert (np.array(list(gaps.values())) < [1e-12, 1e-12, 1e-7]).all()


def test_linear_predictors_agree_with_scikit_learn(lesson):
    results = lesson("02_linear_predictors").main(steps=1500)
    gaps, zeros = ({name: pair[i] for name, pair in results.items()} for i in (0, 1))
    assert max(gaps["ridge"], gaps["lasso"]) < 1e-6
    assert gaps["svm"] < 5e-3
    assert (zeros["ridge"], zeros["lasso"], zeros["plain"]) == (0, 5, 0)


def test_rates_and_batches_behave_as_the_lesson_says(lesson):
    descent = lesson("03_gradient_descent")
    excess, stuck, escaped = descent.main(runs=10)
    assert excess["0.1"] < 1e-5 < 1 < excess["0.003, too small"] < 1e3 < excess["0.34, too large"]
    assert excess["0.1, decaying"] < excess["0.1, steady"] / 10
    full, batches = descent.batch_gradients(np.array([0.3, 2.0]))
    np.testing.assert_allclose(batches.mean(axis=0), full)
    assert batches.std(axis=0).min() > 0.5
    assert abs(stuck) < 0.5 and escaped >= 0.5


def test_different_starts_end_in_different_true_minima(lesson):
    values, slopes, curvatures = np.transpose(lesson("04_tanh_network").main())
    assert np.ptp(values) > 0.01
    assert slopes.max() < 1e-5 and curvatures.min() > 1e-4


def test_three_hidden_units_fit_four_functions(lesson):
    errors = lesson("05_three_hidden_units").main(steps=8000)
    assert len(errors) == 4 and max(errors.values()) < 0.03


def test_width_helps_all_but_two_activations(lesson):
    universal = lesson("06_universal_approximation")
    errors, x, target = universal.main(seeds=3), universal.x, universal.target
    assert universal.error(universal.rectangles(64)) < universal.error(universal.rectangles(8)) / 6
    for name in "tanh", "logistic", "ReLU", "sin", "cos", "exp":
        assert errors[name][0] > errors[name][3] > errors[name][-1] < 0.01
    cubic = np.polyval(np.polyfit(x[:, 0], target(x)[:, 0], 3), x)
    odd_part = (target(x) - target(-x)) / 2
    assert errors["cube"][-1] == pytest.approx(universal.error(cubic), rel=0.01)
    assert errors["sin, no bias"][-1] == pytest.approx(universal.error(odd_part), rel=0.01)
    assert min(errors["cube"] + errors["sin, no bias"]) > 0.3


def test_logistic_regression_agrees_and_hidden_layers_bend_its_boundaries(lesson):
    gaps, accuracy = lesson("07_classification").main(epochs=20)
    assert max(gaps.values()) < 1e-4
    (straight, *bent), on_digits = np.transpose(list(accuracy.values()))
    assert straight < 0.6 and min(bent) > 0.9
    assert min(on_digits) > 0.92


def test_one_network_answers_two_questions_as_well_as_two_do(lesson):
    results = lesson("08_two_outputs").main(count=1200, epochs=8)
    (weights, shared), (both_weights, separate) = results["one network"], results["two networks"]
    assert weights < 0.51 * both_weights
    assert min(shared.values()) > 0.88
    assert all(abs(shared[name] - separate[name]) < 0.05 for name in shared)


def test_extra_tasks_help_with_few_labels_and_with_a_failing_input(lesson):
    few, working, failed = lesson("09_extra_tasks").main(seeds=4)
    assert few["with species and sex"].mean() > few["mass alone"].mean() + 0.015
    assert (working["zeroed, predicted"] > working["plain"] - 0.05).all()
    assert (failed["zeroed, predicted"] > failed["plain"] + 0.2).all()


@pytest.mark.download
def test_pretrained_features_beat_pixels_on_images_off_centre(lesson):
    pytest.importorskip("huggingface_hub")
    accuracy = lesson("10_networks_as_features").main(count=300, draws=2)
    assert accuracy["off centre", "features"][-1] > accuracy["off centre", "pixels"][-1] + 0.3


def test_more_data_helps_a_larger_model_more(lesson):
    errors = lesson("11_more_data").main(sizes=(100, 10_000), steps=2000)
    few, many = np.transpose(list(errors.values()))
    assert few.min() > 0.6 and np.ptp(few) < 0.15
    assert many[0] > many[1] + 0.1 and many[1] > many[2] + 0.05
