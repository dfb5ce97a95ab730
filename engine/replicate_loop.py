"""The compiled batch loop generates, selects and evaluates for each replicate, cell and method."""

from collections.abc import Sequence

from stepaway.engine.evaluate.evaluation import EvaluationWorkspace, evaluate_method
from stepaway.engine.evaluate.variable_accumulator import VariableAccumulator
from stepaway.engine.fitting.response import gather_response
from stepaway.engine.generate.replicate import ReplicateData, draw_candidates, draw_responses
from stepaway.engine.methods.execution import continue_previous_path, run_method
from stepaway.engine.methods.selector import Selector, load_rows, set_allowed_terms
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.sampling.streams import Words, copy_words
from stepaway.engine.search.parameters import MethodParameters


@kernel
def run_replicates(
    replicate_data: ReplicateData,
    selector: Selector,
    evaluation: EvaluationWorkspace,
    accumulator: VariableAccumulator,
    methods: Sequence[MethodParameters],
    keys: Words,
    outcomes: Floats,
) -> None:
    """Run every method on the replicate of each row of `keys`, in every cell of `replicate_data`.

    Fill `outcomes`, (replicates, cells × methods, fields), and add to `accumulator`. Methods run in
    the order of `methods`, and their outcomes are stored by `method_index`. The cells differ only
    in their response, so their candidates are drawn and standardised once.
    """
    x = replicate_data.training.x
    response = replicate_data.training.response
    row_indices = selector.all_row_indices
    for replicate_index in range(len(keys)):
        draw_candidates(replicate_data, keys[replicate_index])
        copy_words(selector.stream.key, keys[replicate_index])
        is_loaded = False  # whether `selector.fit.sample` holds every row of `x`
        for cell_index in range(replicate_data.generator_parameters.cell_count):
            draw_responses(replicate_data, cell_index)
            for order_index in range(len(methods)):
                parameters = methods[order_index]
                if parameters.splits_sample or not is_loaded:
                    load_rows(selector, parameters, x, response, row_indices)
                elif order_index == 0:
                    gather_response(selector.fit.sample.response, response, row_indices)
                is_loaded = not (parameters.splits_sample or parameters.has_inner_method)
                if not continue_previous_path(selector, parameters, x, response, row_indices):
                    set_allowed_terms(selector, parameters, replicate_data.true_model.is_true)
                    run_method(selector, parameters, x, response, row_indices)
                output_index = cell_index * len(methods) + parameters.method_index
                accumulator.current_indices[1] = output_index
                out = outcomes[replicate_index, output_index]
                evaluate_method(evaluation, accumulator, replicate_data, selector, parameters, out)
        accumulator.current_indices[0] += 1
