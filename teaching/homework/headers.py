"""Recognize what a column of a roster or an answers file holds, from its header."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stepaway.teaching.homework.normalization import split_words, strip_accents, strip_punctuation


class ColumnRole(NamedTuple):
    """The headers that identify one kind of column."""

    aliases: Sequence[str]  # whole headers without punctuation, in order of preference
    pattern: str = ""  # searched for in the words of a header that is no role's alias
    exclusion_pattern: str = ""  # a header that matches this does not have the role


_ID_ALIASES = (
    *("studentid", "id", "studentnumber", "studentno", "idnumber", "candidatenumber"),
    *("email", "emailaddress", "studentemail", "username", "userid", "login"),
)
_NAME_ALIASES = ("student", "studentname", "name", "fullname", "nameofstudent", "yourname")
IDENTITY_ROLES = {
    "student": ColumnRole((*_NAME_ALIASES, "yourfullname", "studentsname", "students", "names")),
    "first": ColumnRole(
        ("firstname", "givenname", "forename", "first", "firstnames", "givennames")
    ),
    "last": ColumnRole(("lastname", "familyname", "surname", "last")),
    "id": ColumnRole(_ID_ALIASES),
}
# A header has the first role whose pattern it matches: "Model R²" is not a list of variables.
ANSWER_ROLES = IDENTITY_ROLES | {
    "id": ColumnRole((*_ID_ALIASES, "file", "filename", "yourfile", "yourfilesname", "datafile")),
    "r_squared": ColumnRole(
        ("rsquared", "r2", "rsq", "q2"),
        r"\b(pseudo|mcfaddens?)?r ?(2|sq|sqr|square|squared)\b|\bcoefficient of determination\b"
        r"|^(q|question) ?2\b",
        r"\b(adj|adjusted|holdout|test|new|predicted|expect|expected)\b",
    ),
    "believed": ColumnRole(
        ("believed", "believe", "real", "q3"),
        r"\b(believ\w*|beliefs?|real)\b|^(q|question) ?3\b",
        r"^why\b|\b(reasons?|explanation|number|count|many)\b",
    ),
    "selected": ColumnRole(
        ("selected", "selectedvariables", "variables", "model", "answer", "q1"),
        r"\b(selected|selection|chosen|variables?|vars|predictors?|terms|model|formula)\b"
        r"|^(q|question) ?1\b",
        r"\b(why|reasons?|explanation|comments?|number|count|many|size|true|response|predict"
        r"|aic|bic|rmse|error|r ?2|r ?sq\w*|real|believ\w*|not|dropped|removed|excluded)\b",
    ),
}
# These precede `ANSWER_ROLES`, and only for a key that has a part 2.
PART_2_ROLES = {
    "holdout_error": ColumnRole(
        ("holdouterror", "holdoutrmse", "holdoutlogloss", "q5"),
        r"^(?=.*\b(hold ?out|test)\b).*\b(rmse|log ?loss|error)\b|^(q|question) ?5\b",
        r"^why\b|\b(reasons?|explanation|expect|expected|null)\b",
    ),
    "believed_now": ColumnRole(
        ("believednow", "q6"),
        r"^(?=.*\b(now|after|still|hold ?out|part 2)\b).*\b(believ\w*|beliefs?|real)\b"
        r"|^(q|question) ?6\b",
        r"^why\b|\b(reasons?|explanation|number|count|many)\b",
    ),
}


def find_columns(header: Sequence[str], roles: Mapping[str, ColumnRole]) -> dict[str, list[int]]:
    """Return the indices of the best columns for each role that has any. Several are a tie."""
    ranked: dict[str, dict[int, list[int]]] = {}
    for index, title in enumerate(header):
        if match := _classify_header(title, roles):
            name, rank = match
            ranked.setdefault(name, {}).setdefault(rank, []).append(index)
    return {name: by_rank[min(by_rank)] for name, by_rank in ranked.items()}


def _classify_header(title: str, roles: Mapping[str, ColumnRole]) -> tuple[str, int] | None:
    """Return the role of a column and its rank, where 0 is the best."""
    title = strip_accents(title)
    words = " ".join(split_words(title))
    unannotated = re.sub(r"\(.*?\)|\[.*?\]", "", title)
    eligible = {
        name: role
        for name, role in roles.items()
        if not (role.exclusion_pattern and re.search(role.exclusion_pattern, words))
    }
    for penalty, spelling in enumerate(map(strip_punctuation, (title, unannotated))):
        for name, role in eligible.items():
            if spelling in role.aliases:
                return name, role.aliases.index(spelling) + penalty * len(role.aliases)
    for name, role in eligible.items():
        if role.pattern and re.search(role.pattern, words):
            return name, 2 * len(role.aliases)
    return None
