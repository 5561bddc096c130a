"""What the user chose besides the formula and the data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from formulastan.errors import OptionError, suggestion
from formulastan.families.choice import family_named


@dataclass(frozen=True)
class Options:
    family: str | Mapping[str, str] | None = None
    link: str | Mapping[str, str] | None = None
    priors: Mapping[str, str] | None = None
    reference: Any = None
    dropna: bool = False
    data2: Mapping[str, Any] | None = None
    contrasts: str | Mapping[str, Any] | None = None
    rescor: bool | None = None

    @property
    def family_parameters(self) -> set[str]:
        """Of the families that are named; of the default ones, only the Gaussian has any."""
        names = self.family.values() if isinstance(self.family, Mapping) else [self.family]
        families = [family_named("gaussian" if name is None else name) for name in names]
        return {parameter.name for family in families for parameter in family.parameters}

    def by_response(self, names: Collection[str]) -> dict[str, Options]:
        """Each with one family, one reference, and its links by parameter."""
        for option in ("family", "reference"):
            for key in given if isinstance(given := getattr(self, option), Mapping) else ():
                if key not in names:
                    hint = suggestion(key, names)
                    raise OptionError(f"{option} names {key!r}, which is no response. {hint}")
        links = dict(self.link) if isinstance(self.link, Mapping) else {"mu": self.link}
        own: dict[str, dict[str, Any]] = {name: {} for name in names}
        for key, link in sorted(links.items(), key=lambda item: len(str(item[0]))):
            named = [n for n in names if len(names) > 1 and f"{key}_".startswith(f"{n}_")]
            for name in [max(named, key=len)] if named else names:
                own[name][(key[len(name) + 1 :] or "mu") if named else key] = link

        def chosen(given: Any, name: str) -> Any:
            return given.get(name) if isinstance(given, Mapping) else given

        return {
            name: replace(
                self,
                family=chosen(self.family, name),
                reference=chosen(self.reference, name),
                link=own[name],
            )
            for name in names
        }
