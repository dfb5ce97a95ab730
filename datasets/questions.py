"""Questions for the user, where a name or a statistic suggests that a column is misread."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from stepaway.engine.errors import InputError

_MAX_SHOWN_QUESTIONS = 100
_MAX_ALIGNED_WIDTH = 36  # characters of an option, past which its meaning is not aligned


class Question(InputError):
    """Evidence about one column, and the option that gives each possible answer."""

    title = "A question about the table"


def make_question(evidence: str, answers: Mapping[str, str]) -> Question:
    """Return a question that states `evidence` and lists the possible `answers`.

    `answers` maps options, as typed on a command line, to what each would mean.
    """
    width = max((len(option) for option in answers if len(option) <= _MAX_ALIGNED_WIDTH), default=0)
    lines = [f"  {option:<{width}}  {meaning}" for option, meaning in answers.items()]
    return Question("\n".join([evidence, *lines]))


def format_option(option: str, *values: str) -> str:
    """Return `--option VALUE` for each value, quoted for a shell."""
    return " ".join(
        f"--{option}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}" for value in values
    )


@contextmanager
def collect_question(questions: list[Question]) -> Iterator[None]:
    """Append a `Question` that the block raises to `questions`."""
    try:
        yield
    except Question as question:
        questions.append(question)


def raise_questions(source: str, questions: Sequence[Question]) -> None:
    """Raise all of a table's `questions` as one, if there are any."""
    if len(questions) == 1:
        raise questions[0]
    if questions:
        parts = [f"{source} raises {len(questions):,} questions. Answer each with an option."]
        parts += map(str, questions[:_MAX_SHOWN_QUESTIONS])
        if len(questions) > _MAX_SHOWN_QUESTIONS:
            parts.append(f"The other {len(questions) - _MAX_SHOWN_QUESTIONS:,} are not shown.")
        raise Question("\n\n".join(parts))
