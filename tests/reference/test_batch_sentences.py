"""The sentences and charts that describe a batch agree with refits of its replicates."""

import re
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from refits import TracedReplicate, assert_matches_template
from scipy import stats
from sentences import (
    CYCLING_METHOD,
    SEPARATING_DATA,
    SMALL_DATA,
    requires_compiled,
    trace_replicates,
)

import stepaway


def build_scenario(data, method, **settings):
    return stepaway.make_scenario(replicates=30, data=data, method=[method], **settings)


def compute_errors(replicates, use_holdout):
    return np.array(
        [replicate.rows.compute_error(replicate.selected, use_holdout) for replicate in replicates]
    )


def extract_rank_sentences(cli, data, *methods):
    """Return the lesson sentence that ranks each of the first method's 30 replicates.

    The scenario is left in s.toml.
    """
    Path("s.toml").write_text(tomli_w.dumps({"replicates": 30, "data": data, "method": methods}))
    pages = [{"show": "steps", "step": "end", "replicate": index} for index in range(30)]
    Path("l.toml").write_text(tomli_w.dumps({"title": "T", "scenario": "s.toml", "page": pages}))
    handout = cli("learn", "l.toml", "--format", "markdown")
    assert handout.code == 0, handout.err
    return re.findall(
        r"^(?:This replicate was hand-picked\. )?(Of \d+ .*)", handout.out, re.MULTILINE
    )


@requires_compiled
def test_replicate_is_ranked_by_cycle_removal_or_noise_count_and_by_holdout_error(cli):
    data = SMALL_DATA | {"candidates": 10, "process": "correlated", "correlation": 0.8}
    method = {"procedure": "bidirectional", "enter": 0.2, "remove": 0.17}
    replicates = trace_replicates(30, data, **method)
    errors = compute_errors(replicates, use_holdout=True)
    noise_counts = np.array(
        [len(replicate.rows.filter_noise(replicate.selected)) for replicate in replicates]
    )
    cycle_mask = np.array([replicate.has_cycle(0.2, 0.17) for replicate in replicates])
    removal_mask = np.array(
        [
            any(step["action"] == "remove" for step in replicate.selection.steps)
            for replicate in replicates
        ]
    )
    covered_phrases = set()
    for index, text in zip(range(30), extract_rank_sentences(cli, data, method), strict=True):
        if cycle_mask[index]:
            phrase = "end in a cycle"
            similar_mask = cycle_mask
        elif removal_mask[index]:
            phrase = "remove a variable"
            similar_mask = removal_mask
        else:
            min_count = max(noise_counts[index], 1)
            phrase = f"select {min_count} or more nuisance variables"
            similar_mask = noise_counts >= min_count
        template = (
            f"Of 30 replicates, {{%}} {phrase}, and {{%}} have a higher holdout RMSE than this one."
        )
        assert_matches_template(
            text, template, similar_mask.mean(), np.mean(errors > errors[index])
        )
        covered_phrases.add(phrase)
    assert covered_phrases >= {
        "end in a cycle",
        "remove a variable",
        "select 1 or more nuisance variables",
        "select 2 or more nuisance variables",
    }


@requires_compiled
def test_rank_of_a_separated_replicate_reports_the_separation_rate(cli):
    separated_mask = [
        bool(name := replicate.json_report["refused"])
        and replicate.rows.is_separated([*replicate.selected, name])
        for replicate in trace_replicates(30, SEPARATING_DATA)
    ]
    assert 0 < sum(separated_mask) < 30
    sentences = extract_rank_sentences(cli, SEPARATING_DATA, {})
    for is_separated, text in zip(separated_mask, sentences, strict=True):
        assert ("end in separation" in text) == is_separated
        if is_separated:
            assert_matches_template(
                text, "Of 30 replicates, {%} end in separation,", np.mean(separated_mask)
            )


@requires_compiled
def test_failed_replicates_are_counted_in_rank_sentences_and_the_batch_report(cli):
    method = {"procedure": "backward"}
    failed_mask = [
        replicate.rows.is_separated(replicate.rows.names)
        for replicate in trace_replicates(30, SEPARATING_DATA, **method)
    ]
    failed_count = sum(failed_mask)
    assert 0 < failed_count < 30
    sentences = extract_rank_sentences(cli, SEPARATING_DATA, method, {})
    for has_failed, text in zip(failed_mask, sentences, strict=True):
        assert ("have a higher holdout log loss" in text) != has_failed
        assert text.startswith(f"Of {30 - failed_count} replicates with a model") != has_failed
        if has_failed:
            assert_matches_template(
                text, "Of 30 replicates, {%} give no model.", np.mean(failed_mask)
            )
    assert (
        f"Of 30 replicates, backward ended {failed_count} with separation. "
        f"{failed_count} left no model to judge, and are in no mean above."
    ) in stepaway.run("s.toml", workers=1).render("markdown")


@requires_compiled
def test_batch_report_counts_failures_when_every_replicate_fails():
    scenario = build_scenario(SEPARATING_DATA, {"procedure": "backward"})
    for index in range(2):
        dataset = TracedReplicate(scenario, index).rows
        assert dataset.is_separated(dataset.names)
    text = stepaway.run(scenario, replicates=2, workers=1).render("markdown")
    assert "Of 2 replicates, backward ended 2 with separation. 2 left no model" in text


@requires_compiled
def test_batch_report_counts_cycles_only_for_the_method_that_cycled():
    replicates = trace_replicates(30, SMALL_DATA, **CYCLING_METHOD)
    cycle_count = sum(replicate.has_cycle(0.15, 0.05) for replicate in replicates)
    scenario = stepaway.make_scenario(replicates=30, data=SMALL_DATA, method=[{}, CYCLING_METHOD])
    lines = stepaway.run(scenario, workers=1).render("markdown").splitlines()
    assert [line for line in lines if " ended " in line] == [
        f"Of 30 replicates, bidirectional ended {cycle_count} with cycle."
    ]


@requires_compiled
@pytest.mark.parametrize(
    ("process", "expected"), [("independent", "noise"), ("correlated", "nuisance")]
)
def test_batch_summary_adapts_the_nuisance_term_but_not_a_method_name(process, expected):
    scenario = build_scenario(SMALL_DATA | {"process": process}, {"name": "all nuisance"})
    text = stepaway.run(scenario, workers=1).render("markdown")
    assert (
        re.search(r"On average, all nuisance selected .* of them were (\w+)", text)[1] == expected
    )


@requires_compiled
def test_expected_figure_agrees_only_within_three_standard_errors_plus_tolerance():
    replicates = trace_replicates(30, SMALL_DATA, procedure="oracle")
    training_errors = compute_errors(replicates, use_holdout=False)
    holdout_errors = compute_errors(replicates, use_holdout=True)
    correlations = [
        np.corrcoef(*replicate.rows.compute_scores(replicate.selected))[0, 1]
        for replicate in replicates
    ]
    expectations = []
    expected_verdicts = []
    for metric, values, extra_keys, absolute_tolerance in [
        ("rmse_out", holdout_errors, {}, None),
        ("correlation_in", correlations, {}, 0.005),
        ("holdout_better", holdout_errors < training_errors, {}, 0.01),
        ("rmse_out", holdout_errors >= 21, {"at_least": 21}, 0.01),
    ]:
        for sign in (-1, 1):
            bound = np.mean(values) + sign * 3 * stats.sem(values)
            if absolute_tolerance:
                bound += sign * absolute_tolerance
            else:
                bound /= 1 - sign * 0.01
            within_bound = {"value": float(bound - sign * 1e-4)}
            beyond_bound = {"value": float(bound + sign * 1e-4)}
            known_difference = {"known_difference": "Why."}
            cases = [
                within_bound,
                beyond_bound,
                within_bound | known_difference,
                beyond_bound | known_difference,
            ]
            expectations += [{"metric": metric} | extra_keys | case for case in cases]
            expected_verdicts += ["agrees", "disagrees", "agrees", "known (1)"]
    expectations.append({"metric": "selected", "maximum": True, "value": 2})
    scenario = build_scenario(SMALL_DATA, {"procedure": "oracle"}, expect=expectations)
    text = stepaway.run(scenario, workers=1).render("markdown").partition("Expected figures")[2]
    assert re.findall(r"\| ([a-z][^|]*) \|$", text, re.MULTILINE) == [
        "verdict",
        *expected_verdicts,
        "not tested",
    ]
    assert "(1) Known difference. Why." in text


@pytest.fixture
def plot_chart(monkeypatch):
    """Return a function that plots a chart of a run, and returns its axes instead of saving it."""
    figures = []

    def record_figure(figure, path, **options):
        figures.append(figure)
        Path(path).touch()

    monkeypatch.setattr(pytest.importorskip("matplotlib.figure").Figure, "savefig", record_figure)

    def plot_and_get_axes(run, name, **options):
        run.plot("chart.png", name, force=True, **options)
        return figures[-1].axes[0]

    return plot_and_get_axes


@requires_compiled
@pytest.mark.parametrize(("training_row_count", "holdout_row_count"), [(30, 100), (300, 2)])
def test_scatter_chart_reports_how_often_holdout_error_exceeds_training_error(
    plot_chart, training_row_count, holdout_row_count
):
    data = SMALL_DATA | {"observations": training_row_count, "holdout": holdout_row_count}
    replicates = trace_replicates(30, data)
    training_errors = compute_errors(replicates, use_holdout=False)
    holdout_errors = compute_errors(replicates, use_holdout=True)
    expected_proportion = np.mean(holdout_errors > training_errors)
    assert expected_proportion != 0.5
    axes = plot_chart(stepaway.run(build_scenario(data, {}), workers=1), "scatter")
    template = "Holdout RMSE is larger in {%} of 30 replicates"
    assert_matches_template(axes.get_title(), template, expected_proportion)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("training RMSE", "holdout RMSE")
    np.testing.assert_allclose(
        axes.collections[0].get_offsets(), np.c_[training_errors, holdout_errors], rtol=1e-6
    )


def get_title_and_bar_heights(axes):
    return axes.get_title(), pytest.approx([patch.get_height() for patch in axes.patches])


@requires_compiled
def test_batch_charts_plot_the_values_that_their_titles_name(plot_chart):
    methods = [{"enter": 0.2}, {"procedure": "oracle"}]
    data = SMALL_DATA | {"candidates": [4, 12]}
    scenario = stepaway.make_scenario(replicates=30, data=data, method=methods)
    run = stepaway.run(scenario, workers=1)
    replicates_by_cell = [
        [TracedReplicate(scenario, index, cell=cell_index) for index in range(30)]
        for cell_index in (0, 1)
    ]
    sizes_by_cell = [
        [len(replicate.selected) for replicate in replicates] for replicates in replicates_by_cell
    ]
    true_counts = [
        len(set(replicate.selected) & set(replicate.rows.truth))
        for replicate in replicates_by_cell[1]
    ]

    assert max(sizes_by_cell[0]) < max(sizes_by_cell[1])
    for cell_index, sizes in enumerate(sizes_by_cell):
        axes = plot_chart(run, "size", cell=cell_index)
        percentages = list(np.bincount(sizes) / 0.3)
        expected_title = f"Model size (largest {max(sizes)})"
        assert get_title_and_bar_heights(axes) == (expected_title, percentages)

    axes = plot_chart(run, "true", cell=1)
    percentages = list(np.bincount(true_counts, minlength=3) / 0.3)
    assert get_title_and_bar_heights(axes) == ("True variables found", percentages)

    axes = plot_chart(run, "methods", cell=1, metric="all_true")
    percentages = [true_counts.count(2) / 0.3, 100]
    assert axes.get_title() == "All true found by method"
    assert [patch.get_width() for patch in axes.patches] == pytest.approx(percentages)
    (lower, _), (upper, _) = axes.collections[0].get_segments()[0]
    assert (upper - lower) / 2 == pytest.approx(100 * stats.sem(np.equal(true_counts, 2)))

    axes = plot_chart(run, "grid")
    assert axes.get_title() == "Selected by candidates"
    assert list(axes.lines[0].get_ydata()) == pytest.approx(np.mean(sizes_by_cell, axis=1))
