"""Build the question sheets, which are the same for all students and never reveal the truth."""

from collections.abc import Callable

from stepaway.engine.methods import Method
from stepaway.engine.trace.dataset import Dataset
from stepaway.reports.document import Block, Heading, Report, Table
from stepaway.reports.formats.rendering import to_markdown
from stepaway.reports.numbers import format_count, format_list, get_criterion_name
from stepaway.teaching.homework.starter_code import (
    LANGUAGES,
    Language,
    build_holdout_code,
    build_selection_code,
)
from stepaway.teaching.homework.variables import find_empty_model_word

_MEASURE_DEFINITIONS = {
    "rmse": "The RMSE (root mean squared error) is the square root of the mean squared difference "
    "between the response and its prediction.",
    "log_loss": "The log loss is minus the mean natural logarithm of the probability that the "
    "model gives to the outcome that happened.",
}


def build_question_sheet(dataset: Dataset, method: Method) -> str:
    """Return the sheet of part 1, as Markdown, for training data like `dataset`."""
    forced_names = [term.name for term in dataset.terms if term.is_forced]
    labels = dataset.family.labels
    introduction = (
        f"Your file has {format_count(len(dataset.y), 'row')} of training data. The response is "
        f"{dataset.response_name}{labels.response_note}, and each of the other "
        f"{format_count(len(dataset.terms), 'column')} is a candidate. "
        "Everyone's data are different."
    )
    if dataset.data_settings and not dataset.data_settings.design.get_candidates(
        dataset.data_settings
    ):
        introduction += " The candidates are scores, so they may be negative."
    example = [["your file's name", "one; two; three", "0.42", "one"]]
    blocks: list[Block] = [
        introduction,
        Heading("What to do"),
        " ".join(_describe_procedure(dataset, method, forced_names)),
        Heading("Questions"),
        "1. Which variables does your final model have?",
        f"2. What is its {labels.r_squared_definition} to two decimal places?",
        "3. Which of its variables do you believe have a real effect? Say why.",
        "4. How well do you expect it to predict new rows? How could you find out?",
        Heading("What to hand in"),
        "Hand in one row like this for questions 1 to 3, as a CSV file, and a few sentences for 3 "
        f"and 4. {_describe_list_format(dataset)} Keep your work, because part 2 builds on it.",
        Table("", ["student", "selected", "r_squared", "believed"], example, label_column_count=4),
        Heading("Starter code"),
        "Either program follows the steps above, and answers questions 1 and 2. Set TRAINING_FILE "
        "to your file's name. Do not use R's step function in its place: that selects by AIC "
        "unless told otherwise, and can give another model.",
    ]
    report = Report("Homework, part 1: choosing a model", blocks)
    return _format_sheet(report, lambda language: build_selection_code(language, dataset, method))


def build_holdout_sheet(holdout: Dataset) -> str:
    """Return the sheet of part 2, as Markdown, for holdout data like `holdout`."""
    measure = holdout.family.labels.error_name
    headers = ["student", f"holdout_{holdout.error_metric}", "believed_now"]
    blocks: list[Block] = [
        f"Your holdout file has {format_count(len(holdout.y), 'new row')}, from the same source as "
        "your training data. They played no part in choosing your model, so they can test it.",
        _MEASURE_DEFINITIONS[holdout.error_metric],
        Heading("Questions"),
        "5. Predict the holdout rows with your model from part 1, without refitting it. What is "
        f"its holdout {measure}, to three significant digits?",
        "6. Refit the same variables on the holdout data. Which of them do you now believe have a "
        "real effect?",
        f"7. Compare the holdout {measure} with the training {measure}, and your beliefs with "
        "those of part 1. What explains any differences?",
        Heading("What to hand in"),
        "Hand in one row like this for questions 5 and 6, as a CSV file, and a few sentences for "
        f"7. {_describe_list_format(holdout)}",
        Table("", headers, [["your file's name", "1.23", "one; three"]], label_column_count=3),
        "In question 6 you gain marks for each real effect that you believe, and lose marks for "
        "each other variable that you believe. Listing all or none earns nothing by itself. "
        "A conclusion that the holdout data support gets full marks, even if chance misled you.",
        Heading("Starter code"),
        "Add this to the end of your program from part 1, and set HOLDOUT_FILE to your holdout "
        "file's name. It answers question 5, and prints the p-values for question 6.",
    ]
    report = Report("Homework, part 2: testing the model on holdout data", blocks)
    return _format_sheet(report, lambda language: build_holdout_code(language, holdout))


def _format_sheet(report: Report, build_code: Callable[[Language], str]) -> str:
    """Return `report` as Markdown, followed by a code block for each language."""
    code_blocks = (
        f"\n### {language.name}\n\n```{language.name.lower()}\n{build_code(language)}\n```\n"
        for language in LANGUAGES
    )
    return to_markdown(report) + "".join(code_blocks)


def _describe_list_format(dataset: Dataset) -> str:
    """Return how to write a list of the variables of `dataset`, and an empty list."""
    names = [term.name for term in dataset.terms]
    text = f'Put ; between names, and write "{find_empty_model_word(names)}" if there are none.'
    if any(";" in name for name in names):
        text += " Put double quotes around a name that holds a semicolon."
    return text


def _describe_procedure(dataset: Dataset, method: Method, forced_names: list[str]) -> list[str]:
    """Return sentences that specify `method` fully, so that any software selects the same model."""
    family = dataset.family
    entry_test = family.labels.entry_test
    removal_test = family.labels.removal_test
    if method.build_parameters().uses_likelihood_ratio and family.needs_trial_fits:
        entry_test = "likelihood-ratio test"
        removal_test = "likelihood-ratio test"
    intercept = ", always with an intercept" if family.has_intercept else ""
    sentences = [f"Choose a {family.name} regression{intercept}."]
    if forced_names:
        sentences.append(f"Keep {format_list(forced_names, len(forced_names))} in every model.")
    if method.screen:
        test = (
            f"in the full model, by its {removal_test}"
            if method.screen_in == "full"
            else f"alone, by its {entry_test}"
        )
        threshold = f"p < {method.screen:g}"
        sentences.append(
            f"First test each candidate {test}, and go on only with those at {threshold}."
        )
    size_condition = f"it has {format_count(method.size, 'variable')}"
    if method.direction is None:
        best = (
            f"fits best of those where {size_condition}"
            if method.has_fixed_size
            else f"has the best {get_criterion_name(method)}"
        )
        return [*sentences, f"Of all subsets, take the one that {best}."]
    sentences.append(
        f"Start with {'all' if method.starts_from_full else 'none'} of the candidates in the model."
    )
    entry_rule = f"add the candidate with the smallest p-value by its {entry_test}"
    removal_rule = f"remove the variable with the largest p-value by its {removal_test}"
    if method.has_fixed_size:
        rule = entry_rule if method.adds_terms else removal_rule
        return [*sentences, f"At each step, {rule}. Stop when {size_condition}."]
    if not method.uses_p_values:
        moves = []
        if method.adds_terms:
            moves.append("addition")
        if method.removes_terms:
            moves.append("removal")
        criterion = get_criterion_name(method)
        step = f"At each step, make the one {' or '.join(moves)} that most improves {criterion}."
        return [*sentences, step, "Stop when none improves it."]
    entry_p_value = (
        "1 − (1 − p)^m, for m candidates outside the model," if method.uses_sidak else "that"
    )
    steps = []
    if method.adds_terms:
        steps.append(f"{entry_rule}, if {entry_p_value} is below {method.enter:g}")
    if method.removes_terms:
        steps.append(f"{removal_rule}, if that is above {method.remove:g}")
    if method.starts_from_full:
        steps.reverse()
    return [*sentences, f"At each step, {'; then '.join(steps)}. Stop when nothing changes."]
