"""Which column is which."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from streameval.replay.errors import ReplayError, quoted_name
from streameval.replay.options import ReplayOptions, Role

# The role's own name comes first, and wins over the rest.
USUAL_NAMES = {
    Role.ID: "id prediction_id request_id event_id transaction_id trace_id row_id record_id "
    "sample_id example_id uuid",
    Role.TRUTH: "y_true label actual truth target ground_truth true_label true_class actual_label "
    "actual_class actuals labels gold gold_label observed outcome true gt y",
    Role.PREDICTION: "y_pred prediction predicted pred predicted_label predicted_class pred_label "
    "pred_class prediction_label predictions preds y_hat y_predicted decision",
    Role.SCORE: "score y_score probability proba prob y_prob y_proba y_pred_proba pred_proba "
    "pred_prob predicted_probability prediction_score pred_score model_score scores",
    Role.TIME: "time timestamp datetime ts event_time event_timestamp prediction_time predicted_at "
    "created_at logged_at date",
}
# These count only where a role has no column with a usual name.
RARER_NAMES = {
    Role.TRUTH: "obs label_value truth_value actual_value true_value",
    Role.PREDICTION: "prediction_value predicted_value prediction_class",
    Role.SCORE: "prediction_proba predict_proba predicted_proba prediction_probability "
    "probabilities",
}


def normalised(name: str) -> str:
    """What is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_ROLES = {
    normalised(name): role
    for role, names in (*USUAL_NAMES.items(), *RARER_NAMES.items())
    for name in names.split()
}


def spellings_of(name: str) -> list[str]:
    """The forms of a path, which may leave out a list's only item: `predictions.0.label`."""
    return [normalised(name), normalised(re.sub(r"\.0(?=\.|$)|\[0\]", "", name))]


def role_of(name: str) -> Role | None:
    return _ROLES.get(normalised(name))


def split_class(name: str, stem: str | None) -> tuple[str, str] | None:
    """The stem and the class of a name such as `pred_proba_2`, `p0` or `P(spam)`."""
    if role_of(name):
        return None
    for gap in reversed(list(re.finditer(r"[\W_]+|(?<=[A-Za-z])(?=\d)", name[:200]))):
        start, rest = normalised(name[: gap.start()]), name[gap.end() :].rstrip(")]")
        is_usual = start == "p" or _ROLES.get(start) in (Role.PREDICTION, Role.SCORE)
        if rest and (start == normalised(stem) if stem else is_usual):
            return start, re.sub(r"^(class|label)[\W_]+(?=.)", "", rest)
    return None


def rating(options: ReplayOptions) -> Callable[[Sequence[str]], int]:
    """Says how many of the columns that we look for a line would name, if it were the header."""
    expected = set(map(normalised, options.named_columns)) - {""}

    def rate(names: Sequence[str]) -> int:
        found = set(map(normalised, set(names)))
        return len({_ROLES[name] for name in found & _ROLES.keys()}) + len(found & expected)

    return rate


class Header:
    """The column names of one file."""

    def __init__(self, file: str, names: Sequence[str], ignore: Iterable[str]) -> None:
        self._file = file
        self._names = names
        self._by_normalised: dict[str, list[str]] = {}
        for name in filter(None, names):
            self._by_normalised.setdefault(normalised(name), []).append(name)
        self._ignored = set(map(normalised, ignore))

    def assign(self, roles: Iterable[Role], named: Mapping[Role, str]) -> dict[Role, str]:
        """The column for each role that has one: the one named, or else one with a usual name."""
        given = {role: self.named(named[role], role.flag) for role in roles if role in named}
        found = {role: given.get(role) or self._usual(role, given.values()) for role in roles}
        return {role: name for role, name in found.items() if name}

    def named(self, name: str, flag: str | None) -> str:
        """The column of that name. Without a flag, the name is from the log's first file."""
        matches = [column for column in self._names if column == name] or self.like(name)
        if not matches:
            remedy = f"Give {flag} one of these" if flag else "Each file needs the first's columns"
            raise self.lacks(f"column {quoted_name(name)}", remedy)
        return self._only(matches, flag or "the same name in each file")

    def like(self, name: str) -> list[str]:
        return next(filter(None, map(self._by_normalised.get, spellings_of(name))), [])

    def by_class(self, stem: str | None, taken: Iterable[str] = ()) -> dict[str, str]:
        """Columns such as `prob_ham` and `prob_spam`, by class. Their stem may be given."""
        groups: dict[str, dict[str, str]] = {}
        for name in self.free(self._names, taken):
            if split := split_class(name, stem):
                groups.setdefault(split[0], {})[split[1]] = name
        found = [group for group in groups.values() if len(group) > 1]
        if len(found) > 1:
            self._only([next(iter(group.values())) for group in found], "--score STEM")
        return found[0] if found else {}

    def free(self, names: Iterable[str] | None, taken: Iterable[str]) -> list[str]:
        """Those of some columns, or of all, that are neither taken nor ignored."""
        passed = self._ignored.union(map(normalised, taken), [""])
        return [n for n in (self._names if names is None else names) if normalised(n) not in passed]

    def unused(self, taken: Iterable[str], *roles: Role) -> list[str]:
        """The columns that are not taken or ignored, though their names suggest one of `roles`."""
        return [name for name in self.free(None, taken) if role_of(name) in roles]

    def lacks(self, what: str, remedy: str) -> ReplayError:
        shown = ", ".join(quoted_name(name) for name in self._names[:30])
        more = ", ..." if len(self._names) > 30 else ""
        return ReplayError(f"{self._file} has no {what}. Its columns are {shown}{more}. {remedy}.")

    def _usual(self, role: Role, taken: Iterable[str]) -> str | None:
        unavailable = self._ignored.union(map(normalised, taken))
        for names in (USUAL_NAMES, RARER_NAMES):
            present = filter(self.like, names.get(role, "").split())
            if spellings := [name for name in present if normalised(name) not in unavailable]:
                break
        else:
            return None
        # Logs often have several ids and times, but a wrong guess at the rest changes the figures.
        if spellings[0] == role or role in (Role.ID, Role.TIME):
            del spellings[1:]
        return self._only([column for name in spellings for column in self.like(name)], role.flag)

    def _only(self, matches: list[str], flag: str) -> str:
        if len(matches) == 1:
            return matches[0]
        if len(set(matches)) == 1:
            name = quoted_name(matches[0])
            raise ReplayError(f"{self._file} has {len(matches)} columns called {name}. Rename one.")
        choices = " or ".join(map(quoted_name, matches[:10]))
        raise ReplayError(f"{self._file}: the column could be {choices}. Say which with {flag}.")
