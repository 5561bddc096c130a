"""Every Stan identifier comes from here: in the user's words, or in neutral ones for compiling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable

KEYWORDS = """
array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex
complex_matrix complex_row_vector complex_vector continue corr_matrix cov_matrix data else export
extern false fatal_error for functions generated get_lp if in increment_log_prob int jacobian lower
matrix model multiplier offset ordered parameters positive_ordered print profile quantities real
reject repeat return row_stochastic_matrix row_vector simplex static struct sum_to_zero_matrix
sum_to_zero_vector target then transformed true truncate tuple typedef unit_vector until upper var
vector void while
"""
# Loop counters and the program's own names, which a column must not take first.
OWN_NAMES = """
i j k n start end total N K X b mu sigma shape nu phi zi hu zoi coi alpha beta kappa ndt quantile
threshold Intercept log_lik N_new bounded increasing slice first_slice last_slice raw free
mode posterior_cholesky P M shift origin stan Eigen std
"""
# The endings of Stan's and our own functions, and names that C++ may define as macros.
UNUSABLE = re.compile(
    r".*_(lu?p[dm]f|l?c?cdf|rng|lp|log_(odds|sum|below|above|between|slope|density|densities)|jacobian|by_group|squares)"
    r"|monotonic_heights|cholesky_from_free|implied_true_values|carried_over|sums_of_runs|stabilized_spread|standardized_weights"
    r"|(quick|rough)_log(1[pm]_exp|_Phi)"
    r"|[A-Z][A-Z0-9_]+"
)
RESERVED = frozenset(KEYWORDS.split())
TAKEN_FIRST = frozenset(OWN_NAMES.split())
LONGEST = 40


def legal(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", ascii_text))[:LONGEST].rstrip("_")


class Names:
    def __init__(self, is_neutral: bool) -> None:
        self.is_neutral = is_neutral
        self.given: dict[Hashable, str] = {}
        self.taken: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.asked_for: list[str] = []  # in order, with repeats

    def get(self, role: str, owner: Hashable = None, stem: str = "", alone: bool = False) -> str:
        """`role_stem`, or with `alone` just the user's `stem` where that is legal and free."""
        key = (role, owner)
        if key not in self.given:
            self.counts[role] += 1
            neutral = f"{role}_{self.counts[role]}"
            self.given[key] = self.unique(
                neutral if self.is_neutral else self.wish(role, stem, alone)
            )
        self.asked_for.append(self.given[key])
        return self.given[key]

    def suffixed(self, name: str, suffix: str) -> str:
        key = (suffix, name)
        if key not in self.given:
            self.given[key] = self.unique(f"{name}_{suffix}")
        self.asked_for.append(self.given[key])
        return self.given[key]

    def wish(self, role: str, stem: str, alone: bool) -> str:
        word = legal(stem)
        is_free = word not in RESERVED | TAKEN_FIRST and word not in self.taken
        if alone and word[:1].isalpha() and is_free and not UNUSABLE.fullmatch(word):
            return word
        return f"{role}_{word}" if word else role

    def unique(self, wish: str) -> str:
        name, number = wish, 1
        while (
            name in self.taken
            or name in RESERVED
            or (name[-1].islower() and UNUSABLE.fullmatch(name))
        ):
            number += 1
            name = f"{wish}_{number}"
        self.taken.add(name)
        return name
