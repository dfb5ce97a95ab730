"""Describe the frames before the first step: the candidates, the entry rule and any screen."""

from collections import Counter
from collections.abc import Iterator

from stepaway.engine.methods import Method
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Frame, ModelState
from stepaway.engine.tuning import paths
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.narration.definitions import SIGN_PROBABILITY_DEFINITION, define_error_measure
from stepaway.reports.narration.steps import get_improvement_verb
from stepaway.reports.numbers import format_count, format_list, get_criterion_name, get_tuning_name

_PROCEDURE_NAMES = {
    "bayes": "Bayesian regression",
    "best-subset": "Best subset selection",
    "full": "The full model",
    "lasso": "The lasso",
    "marginal": "Marginal screening",
    "oracle": "The true model",
    "rfe": "Recursive elimination",
    "ridge": "Ridge regression",
    "trees": "Selection by trees",
}
_PATH_INTRODUCTIONS = {
    paths.FORWARD: "The strongest enters at each step, and {} picks where to stop.",
    paths.BACKWARD: "The weakest leaves at each step, and {} picks where to stop.",
    paths.SUBSETS: "It finds the best subset of each size, and {} picks the size.",
    paths.LASSO: (
        "As its penalty falls, candidates enter by their correlation with the residual "
        "(what is not yet explained)."
    ),
    paths.RIDGE: "A growing penalty shrinks every estimate towards 0, and {} picks how far.",
    paths.PRIOR: f"The prior gains weight at each step. {SIGN_PROBABILITY_DEFINITION}",
    paths.ELIMINATION: "The smallest estimate leaves at each step, and {} picks where to stop.",
}


def describe_start(context: NarrationContext, frame: Frame) -> Iterator[str]:
    """Yield the narration of a "candidates" or "start" frame: the data, and what happens next.

    The first frame of a trace also defines the measure of error.
    """
    trace = context.trace
    yield f"{_get_method_name(trace.method)} has {_describe_candidates(context, frame.state)}."
    yield _describe_next_action(context, frame)
    if frame is trace.frames[0]:
        yield define_error_measure(trace.dataset.family)


def _get_method_name(method: Method) -> str:
    """Return the textbook name of `method`, capitalised as the subject of a sentence."""
    if method.direction:
        return f"{method.direction.capitalize()} stepwise regression"
    return _PROCEDURE_NAMES.get(method.procedure, "The method")


def _describe_next_action(context: NarrationContext, frame: Frame) -> str:
    """Return sentences on what the method does after `frame`, or "" if it shows no steps."""
    state = frame.state
    method = context.trace.method
    if frame.action == "candidates":
        scope = "in the full model" if method.screen_in == "full" else "alone"
        return f"First, each is tested {scope} against p < {method.screen:g}."
    if (path_kind := method.kind.get_path_kind(method)) is not None:
        tuning_name = get_tuning_name(method, include_fold_count=not context.is_brief)
        return _PATH_INTRODUCTIONS[path_kind].format(tuning_name)
    if method.runs_in_python or not (method.direction or state.term_indices):
        return ""
    if not method.direction:
        if method.kind.is_data_dependent:
            return "It fits them all together before it chooses."
        return "All are fitted together."
    if method.starts_from_full:
        return "All start in the model; the weakest is tested first."
    text = f"The strongest enters {_describe_entry_rule(context)}."
    terms = context.trace.dataset.terms
    if forced_terms := [index for index in state.term_indices if terms[index].is_forced]:
        verb = "is" if len(forced_terms) == 1 else "are"
        return f"{context.format_terms(forced_terms, 3)} {verb} kept in. {text}"
    return text


def _describe_candidates(context: NarrationContext, state: ModelState) -> str:
    """Return the counts of rows and candidates, and of any visible roles, with no full stop."""
    candidate_indices = state.allowed_mask.nonzero()[0].tolist()
    role_counts = Counter(map(context.get_truth, candidate_indices))
    true_count = role_counts[TermRole.TRUE]
    proxy_count = role_counts[TermRole.PROXY]
    noise_count = role_counts[TermRole.NOISE]
    text = format_count(len(candidate_indices), "candidate")
    if state.row_count < len(context.trace.dataset.y):
        text = f"{state.row_count:,} of the {len(context.trace.dataset.y):,} rows, and {text}"
    elif not context.is_brief:
        text = f"{format_count(state.row_count, 'row')} and {text}"
    if not context.shows_truth:
        if noise_count:
            text += f"; {noise_count:,} are decoys, shuffled copies that can only be noise"
        return text
    if context.is_brief:
        return f"{text}; {format_count(true_count, 'is', 'are') if true_count else 'none is'} true"
    parts = []
    if true_count:
        parts.append(format_count(true_count, "is true", "are true"))
    if proxy_count:
        parts.append(format_count(proxy_count, "is a proxy", "are proxies"))
    if noise_count:
        parts.append(format_count(noise_count, "is noise", "are noise"))
    if len(parts) > 1:
        return f"{text}: {format_list(parts)}, but it cannot see which"
    if true_count:
        return f"{text}, all true"
    return f"{text}, all proxies" if proxy_count else f"{text}, all pure noise"


def _describe_entry_rule(context: NarrationContext) -> str:
    """Return a clause to follow "the strongest enters"."""
    method = context.trace.method
    confirmation = ""
    if method.confirms_entries:
        confirmation = f", and is confirmed on the validation rows at {method.confirm}"
    if method.uses_sidak:
        frequency = f"less than {100 * method.enter:g}% of the time"
        return f"if the best by chance would match it {frequency}{confirmation}"
    if method.uses_p_values:
        return f"if its p-value is below {method.enter:g}{confirmation}"
    if method.has_fixed_size:
        return f"until there are {method.size:,}"
    return f"if it {get_improvement_verb(method)}s {get_criterion_name(method)}{confirmation}"


def describe_screening(context: NarrationContext, frame: Frame) -> str:
    """Return the narration of a "screen" frame: how many terms passed, and any visible roles."""
    passed_terms = frame.state.allowed_mask.nonzero()[0].tolist()
    alpha = context.trace.method.screen or 0
    text = (
        f"{len(passed_terms):,} of {frame.tested_term_count:,} passed the screen at p < {alpha:g}."
    )
    if not context.shows_truth or not passed_terms:
        return f"{text} Later tests will not know that the rest were ever tried."
    terms = context.trace.dataset.terms
    role_counts = Counter(context.get_truth(i) for i in passed_terms if not terms[i].is_forced)
    noise_count = role_counts[TermRole.NOISE]
    verb = "is" if noise_count == 1 else "are"
    text += f" {noise_count:,} of them {verb} noise that looked good by chance"
    if proxy_count := role_counts[TermRole.PROXY]:
        text += f", and {format_count(proxy_count, 'is a proxy', 'are proxies')}"
    return f"{text}. Later tests will not know that the rest were ever tried."
