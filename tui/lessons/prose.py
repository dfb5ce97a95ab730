"""Render a lesson page's text, question and answer."""

from collections.abc import Callable

from rich.text import Text

from stepaway.engine.text import sanitise_line
from stepaway.reports.colours import Palette
from stepaway.reports.numbers import capitalise_first
from stepaway.teaching.pages import PageEvaluator
from stepaway.teaching.placeholders import TextTemplate


def render_page_text(
    evaluator: PageEvaluator,
    is_question_open: bool,
    prediction: int | None,
    palette: Palette,
    is_wide: bool,
) -> Text:
    """Return the page's title and text, with its question or else the outcome and the answer.

    `prediction` is the index of the user's choice, or None if there is none. `is_wide` means that
    the text is beside the exhibit. Above a stepper or a replicate grid, it is kept short.
    """
    page = evaluator.page
    is_compact = not is_wide and (page.shows_trace or page.settings.show == "wall")
    separator = "\n" if is_compact else "\n\n"

    def render_template(template: TextTemplate) -> Text:
        """Return `template` with its placeholders evaluated and highlighted."""
        result = Text()
        for text, is_computed in evaluator.format_segments(template):
            paragraphs = map(sanitise_line, text.split("\n"))
            result.append(
                separator.join(paragraphs), f"bold {palette.accent}" if is_computed else ""
            )
        return result

    title = Text(sanitise_line(page.settings.title), f"bold {palette.true}")
    if not page.question:
        parts = [render_template(page.text), render_template(page.answer)]
    elif is_question_open:
        choices = [
            Text.assemble((f" {number} ", "bold reverse"), " ", render_template(choice))
            for number, choice in enumerate(page.choices, 1)
        ]
        question = Text.assemble("Predict: ", render_template(page.question), style="bold")
        choice_separator = Text("   " if page.shows_trace and not is_wide else "\n")
        parts = [render_template(page.text), question, choice_separator.join(choices)]
    else:
        outcome = _render_prediction_result(evaluator, prediction, render_template, palette)
        if not is_compact:
            question = render_template(page.question)
            question.plain = capitalise_first(question.plain)
            question.style = palette.muted
            outcome = Text("\n").join(part for part in (question, outcome) if part)
        parts = [outcome, render_template(page.answer)]
        if is_wide:
            parts.insert(0, render_template(page.text))
    return Text(separator).join(part for part in (title, *parts) if part)


def _render_prediction_result(
    evaluator: PageEvaluator,
    prediction: int | None,
    render_template: Callable[[TextTemplate], Text],
    palette: Palette,
) -> Text:
    """Return the user's choice and the correct choice, as far as each is known."""
    choices = evaluator.page.choices
    correct_index = evaluator.find_correct_choice()
    if prediction is None:
        if correct_index is None:
            return Text()
        return Text.assemble("Answer: ", render_template(choices[correct_index]), ".")
    outcome = Text.assemble("You said: ", render_template(choices[prediction]), ".")
    if correct_index == prediction:
        outcome.append(" ✓ Right.", f"bold {palette.training}")
    elif correct_index is not None:
        outcome.append(" ✗ Answer: ", f"bold {palette.nuisance}")
        outcome.append(render_template(choices[correct_index])).append(".")
    elif evaluator.page.answer_placeholder:
        outcome.append(" The answer is being computed.", palette.muted)
    return outcome
