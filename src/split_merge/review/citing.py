"""Which rules a subagent is shown, which rule a finding cites, and the severity that the rule gives it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from split_merge.drivers.file_blocks import quoted
from split_merge.model.batches import batches
from split_merge.model.finding import SEVERITIES, CitedRule, Severity
from split_merge.task.rules import Reach, Rule, Rulebook

_OTHER_RULES_BYTES = 40_000
_OTHER_RULES = (
    "These rules are for files that the change leaves alone. They count where they say that such a file has to follow "
    "what changes elsewhere."
)


class Citing:
    """A finding in a searcher's own file may break that file's rules. One found from `elsewhere` may break any."""

    def __init__(self, rules: Rulebook, changed: Sequence[str]) -> None:
        self._rules, self._changed = rules, changed

    @cached_property
    def whole_change_rules(self) -> str:
        """Every rule: those of the changed files, and then as many of the others as fit. The rest are named."""
        governing = {rule.path for path in self._changed for rule in self._rules.governing(path)}
        others = [rule for rule in self._rules.rules if rule.reaches and rule.path not in governing]
        others.sort(key=lambda rule: len(rule.shown))
        fitting = next(batches(others, lambda rule: len(rule.shown), _OTHER_RULES_BYTES), [])
        parts = [self._rules.text_for(self._changed)]
        if others:
            parts.append(_OTHER_RULES)
        for rule in fitting:
            reaches = "; ".join(map(str, rule.reaches))
            parts.append(f"<rules file={rule.path!r} for={reaches!r}>\n{rule.shown}\n</rules>")
        if len(fitting) < len(others):
            names = ", ".join(quoted(rule.path) for rule in others[len(fitting) :])
            parts.append(f"These do not fit here. Read any that the change could concern: {names}")
        return "\n\n".join(part for part in parts if part)

    def digest_parts(self, path: str, *, elsewhere: bool) -> list[str]:
        """Return the texts of the rules that a finding may break."""
        rules = self._rules.rules if elsewhere else self._rules.governing(path)
        return [rule.shown for rule in rules]

    def apply(
        self, citations: Iterable[str | None], severity: Severity, path: str, *, elsewhere: bool
    ) -> tuple[tuple[CitedRule, ...], Severity]:
        """Return the rules that these citations mean, and the finding's severity. A rule's own severity wins."""
        cited, severities = [], []
        for citation in filter(None, citations):
            for rules, governed in self._places_to_look(path, elsewhere):
                if found := rules.cited(citation, governed):
                    rule, line = found
                    cited.append(rule.cite(line))
                    severities.append(rule.severity or severity)
                    break
        return tuple(cited), gravest(severities or [severity])

    def cite_again(self, earlier: CitedRule, path: str, *, elsewhere: bool) -> str | None:
        """Cite a rule where it stands now. None if its file or its section is gone."""
        for rules, governed in self._places_to_look(path, elsewhere):
            if citation := rules.cite_again(earlier, governed):
                return citation
        return None

    def severities(self, path: str) -> list[Severity]:
        """Return the severities that a file's rules give their breaches."""
        return [severity for rule in self._rules.governing(path) for severity in rule.every_severity if severity]

    def _places_to_look(self, path: str, elsewhere: bool) -> list[tuple[Rulebook, str]]:
        places = [(self._rules, path)] if path else []
        if elsewhere:
            places += [(self._rules, changed) for changed in self._changed]
            places.append((self._everywhere, "any"))
        return places

    @cached_property
    def _everywhere(self) -> Rulebook:
        """The same rules, as if each governed every file."""
        reaching: list[Rule] = [rule for rule in self._rules.rules if rule.reaches]
        return Rulebook(tuple(replace(rule, reaches=(Reach(),), severities=()) for rule in reaching))


def gravest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)
