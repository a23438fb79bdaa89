"""Choosing the rules to show a subagent, and finding the rule that a finding cites and the severity that it sets.

A finding in a searcher's own file may cite only that file's rules. A finding from `elsewhere` may cite any rule.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from split_merge.drivers.file_blocks import quoted
from split_merge.model.batches import batches
from split_merge.model.finding import SEVERITIES, CitedRule, Severity
from split_merge.task.reach import Reach
from split_merge.task.rules import Rule, Rulebook

_OTHER_RULES_BYTES = 40_000
_OTHER_RULES = (
    "These rules are for files that the change leaves alone. They count where they say that such a file has to follow "
    "what changes elsewhere."
)


class Citing:
    """The task's rules, as they apply to the findings of one change."""

    def __init__(self, rulebook: Rulebook, changed_paths: Sequence[str]) -> None:
        self._rulebook = rulebook
        self._changed_paths = changed_paths

    @cached_property
    def whole_change_rules(self) -> str:
        """The rules of the changed files, then as many other rules as fit, then the names of the rest."""
        governing = {rule.path for path in self._changed_paths for rule in self._rulebook.governing(path)}
        others = [rule for rule in self._rulebook.rules if rule.reaches and rule.path not in governing]
        others.sort(key=lambda rule: len(rule.shown))
        fitting = next(batches(others, lambda rule: len(rule.shown), _OTHER_RULES_BYTES), [])

        parts = [self._rulebook.text_for(self._changed_paths)]
        if others:
            parts.append(_OTHER_RULES)
        for rule in fitting:
            reaches = "; ".join(map(str, rule.reaches))
            parts.append(f"<rules file={rule.path!r} for={reaches!r}>\n{rule.shown}\n</rules>")
        if len(fitting) < len(others):
            names = ", ".join(quoted(rule.path) for rule in others[len(fitting) :])
            parts.append(f"These do not fit here. Read any that the change could concern: {names}")
        return "\n\n".join(part for part in parts if part)

    def rule_texts(self, path: str, *, elsewhere: bool) -> list[str]:
        """Return the texts of the rules that a finding may cite."""
        rules = self._rulebook.rules if elsewhere else self._rulebook.governing(path)
        return [rule.shown for rule in rules]

    def resolve(
        self, citations: Iterable[str | None], severity: Severity, path: str, *, elsewhere: bool
    ) -> tuple[tuple[CitedRule, ...], Severity]:
        """Return the rules that a finding's citations mean, and its severity. A rule's own severity wins."""
        cited, severities = [], []
        for citation in citations:
            if found := self._find_rule(citation, path, elsewhere):
                rule, line = found
                cited.append(rule.cite(line))
                severities.append(rule.severity or severity)
        return tuple(cited), most_severe(severities or [severity])

    def cite_again(self, earlier: CitedRule, path: str, *, elsewhere: bool) -> str | None:
        """Cite a rule at the line where it stands now. None if the rule's file or section is gone."""
        for rulebook, governed_path in self._places_to_look(path, elsewhere):
            if citation := rulebook.cite_again(earlier, governed_path):
                return citation
        return None

    def severities(self, path: str) -> list[Severity]:
        """Return the severities that a file's rules give their breaches."""
        return [severity for rule in self._rulebook.governing(path) for severity in rule.every_severity if severity]

    def _find_rule(self, citation: str | None, path: str, elsewhere: bool) -> tuple[Rule, int | None] | None:
        """Return the rule and the line that a citation means."""
        if not citation:
            return None
        for rulebook, governed_path in self._places_to_look(path, elsewhere):
            if found := rulebook.cited(citation, governed_path):
                return found
        return None

    def _places_to_look(self, path: str, elsewhere: bool) -> Iterator[tuple[Rulebook, str]]:
        """Yield each rulebook and path whose rules a finding may cite, the likeliest first."""
        if path:
            yield self._rulebook, path
        if elsewhere:
            for changed_path in self._changed_paths:
                yield self._rulebook, changed_path
            # Every rule of this rulebook governs every file, so the path makes no difference.
            yield self._rulebook_for_any_path, "any"

    @cached_property
    def _rulebook_for_any_path(self) -> Rulebook:
        """The same rules, as if each rule governed every file."""
        rules = [rule for rule in self._rulebook.rules if rule.reaches]
        return Rulebook(tuple(replace(rule, reaches=(Reach(),), severities=()) for rule in rules))


def most_severe(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)
