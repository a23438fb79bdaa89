"""A review's findings and their fixes as inline comments, and what a thread says once its finding has ended."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from split_merge.github.conversation import Thread, part_of_fix
from split_merge.github.delivery import Refusal, has_utf8_name
from split_merge.github.fix_suggestions import FixSuggestions, Suggestion, place_fixes
from split_merge.github.remarks import FULL, MOST_REMARKS, TEXT_LIMIT, Draft, Remark, refusals
from split_merge.model.finding import Candidate
from split_merge.model.markup import code, prose
from split_merge.model.record import Answer, Record
from split_merge.model.result import FullResult, Result
from split_merge.model.values import fingerprint, first_few
from split_merge.render.findings import SEVERITY, ending, evidence, judge_listens, who_and_why
from split_merge.render.places import linked_commit, linked_rules, place
from split_merge.render.proofs import about_fix, fix_command, marks, proof_fold
from split_merge.render.standing import gravest_first, unreviewed
from split_merge.render.words import clipped, counted

_MESSAGES_SHOWN, _MESSAGE_LENGTH, _ANSWER_LENGTH, _PLACES_SHOWN = 5, 1000, 1500, 10
_DISMISS = "`/split-merge dismiss REASON`"
_OLD_FOOTER = re.compile(r"<sub>If this is wrong[^\n]*\Z")


@dataclass(frozen=True)
class FindingRemarks:
    full: FullResult
    repository_url: str
    may_commit: bool
    """A comment can have the fixes committed. It cannot if the branch is in a fork."""

    def draft(self, standing: Mapping[str, Thread]) -> Draft:
        """A remark for each finding that is to have a thread, and for each edit of a fix that lies elsewhere."""
        findings, left_out = self._with_threads(standing)
        fixes: dict[str, FixSuggestions] = {}
        room = MOST_REMARKS
        for placed in place_fixes(self.full, {finding.name: standing.get(finding.name) for finding in findings}):
            if len(placed.suggestions) > room:
                placed = FixSuggestions(placed.findings, refusal=Refusal(FULL))
            room -= len(placed.suggestions)
            fixes |= {finding.name: placed for finding in placed.findings}

        remarks = [self._on_finding(finding, fixes.get(finding.name)) for finding in findings]
        for name, placed in fixes.items():
            beside = [one for one in placed.suggestions if one.finding.name == name and not one.in_own_thread]
            remarks += [self._beside_finding(suggestion, placed) for suggestion in beside]
        return Draft(remarks, left_out)

    def _with_threads(self, standing: Mapping[str, Thread]) -> tuple[list[Candidate], list[Refusal]]:
        """The findings that are to have a thread, the weightiest first, and why others get none."""
        result = self.full.result
        hunks = {file.path: file.hunks for file in result.files}
        chosen: list[Candidate] = []
        left_out: dict[str, list[str]] = defaultdict(list)
        for finding in sorted(gravest_first(result.findings), key=lambda finding: not finding.in_scope):
            if finding.waived:
                continue
            shown = finding.removed or any(first <= finding.line <= last for first, last in hunks.get(finding.path, ()))
            if finding.name in standing:
                chosen.append(finding)
            elif finding.severity == "low" or finding.unreviewed:
                continue
            elif not (shown and has_utf8_name(finding.path)):
                left_out["GitHub takes no comment on these lines"].append(place(finding))
            elif len(chosen) >= MOST_REMARKS:
                left_out[FULL].append(place(finding))
            else:
                chosen.append(finding)
        return chosen, refusals(left_out)

    def _on_finding(self, finding: Candidate, fix: FixSuggestions | None) -> Remark:
        result = self.full.result
        why_not = _why_not_blocking(finding, result)
        weight = f"advisory, as {why_not}" if why_not else "blocks"
        reproduced = marks(finding)[:1] if finding.reproduced else []
        heading = [SEVERITY[finding.severity], weight, *reproduced, *linked_rules(finding, self.repository_url)]
        messages = [prose(clipped(message, _MESSAGE_LENGTH)) for message in finding.messages[:_MESSAGES_SHOWN]]
        claim = [" · ".join(heading), *messages, *evidence(finding, result, self.repository_url), *proof_fold(finding)]

        suggestions = fix.suggestions if fix else ()
        own = next((one for one in suggestions if one.in_own_thread and one.finding.name == finding.name), None)
        offer = [*about_fix(finding), *([own.block] if own else []), *self._how_to_take(finding, fix, own)]
        state = f"{finding.severity}-{'advice' if why_not else 'blocking'}"
        # Links and a test's output differ at every push, which is no reason to rewrite the thread.
        news = [*offer, finding.proof and finding.proof.test, finding.not_reproduced, finding.waiver_refusal]
        if any(news):
            state += f"-{fingerprint(news)[:12]}"

        start_line, line = (own.start_line, own.line) if own else (finding.line, finding.line)
        rest = "\n\n".join([_end_of_claim(state), *offer, self._footer()])
        text = "\n\n".join([*claim, rest])
        if len(text) > TEXT_LIMIT:
            text = "\n\n".join([claim[0], *messages[:1], rest])
        group = fix.findings[0].name if fix and suggestions else finding.name
        return Remark(
            finding.name, finding.path, start_line, line, text, group, "LEFT" if finding.removed else "RIGHT", state
        )

    def _beside_finding(self, suggestion: Suggestion, fix: FixSuggestions) -> Remark:
        finding = suggestion.finding
        what = "The fix" if len(fix.suggestions) == 1 else "Part of the fix"
        claim = prose(clipped(" ".join(finding.messages[:1]), _MESSAGE_LENGTH))
        paragraphs = [f"🔧 **{what}** for the finding at {code(place(finding))}: {claim}", suggestion.block]
        text = "\n\n".join([*paragraphs, *_together(fix)])
        key = fingerprint([suggestion.path, suggestion.line - suggestion.start_line, text])[:16]
        lines = suggestion.start_line, suggestion.line
        return Remark(key, suggestion.path, *lines, text, fix.findings[0].name, state=part_of_fix(finding.name))

    def _how_to_take(self, finding: Candidate, fix: FixSuggestions | None, own: Suggestion | None) -> Iterator[str]:
        if fix is None:
            return
        command = fix_command(self.full.result.task)
        if fix.refusal:
            instead = f" Comment {command} on the pull request to commit it." if self.may_commit else ""
            yield f"It is in the task's comment and not suggested here, because {fix.refusal.markdown}.{instead}"
            return
        yield from _together(fix)
        if len(fix.suggestions) == 1 and not own:
            yield f"It is suggested at {code(_lines(fix.suggestions[0]))}."
        if self.may_commit and finding.proof and finding.proof.path in self.full.changes:
            yield f"A suggestion cannot add the test. Comment {command} on the pull request to commit both."

    def _footer(self) -> str:
        if judge_listens(self.full.result):
            ways = f"reply to say why, and the judge looks again. With write access you can also reply {_DISMISS}."
        else:
            ways = f"reply {_DISMISS}. That takes write access."
        return f"<sub>If this is wrong, {ways}</sub>"


def _together(fix: FixSuggestions) -> Iterator[str]:
    if len(fix.suggestions) > 1:
        places = first_few([_lines(one) for one in fix.suggestions], _PLACES_SHOWN, code)
        count = counted(len(fix.suggestions), "suggestion")
        yield f"**These {count} go together,** and were checked only together: {places}. Add them all to one batch."


def _lines(suggestion: Suggestion) -> str:
    return f"{suggestion.path}:{suggestion.start_line}"


def _why_not_blocking(finding: Candidate, result: Result) -> str | None:
    if result.fails_gate(finding):
        return None
    if not finding.in_scope:
        return "this change did not bring it"
    if not finding.counts(result.config.min_severity):
        return f"it is below `min-severity: {result.config.min_severity}`"
    return "no test has reproduced it" if "reproduced" in result.config.fail_on else "this task only reports"


def _end_of_claim(state: str | None) -> str:
    """Marks where the fix begins. The state has a digest of the fix, so no suggested text can hold this mark."""
    return f"<!-- {state} -->"


def last_words(threads: Sequence[Thread], result: Result, repository_url: str) -> Iterator[tuple[Thread, str]]:
    """Each thread whose finding has ended, with its new text: how it ended, and the finding folded away."""
    for thread in threads:
        if how := _how_it_ended(thread, result, repository_url):
            claim, mark, _ = thread.text.rpartition(_end_of_claim(thread.state))
            if not mark:
                claim = _OLD_FOOTER.sub("", thread.text)
            yield thread, f"{how}\n\n<details><summary>The finding</summary>\n\n{claim.rstrip()}\n\n</details>"


def _how_it_ended(thread: Thread, result: Result, repository_url: str) -> str | None:
    for finding in result.findings:
        if finding.name == thread.key:
            return who_and_why(finding.waiver) if finding.waived else None
    if result.records is None:
        return None
    for record in result.records.findings:
        if record.name == thread.key:
            if record.status != "open":
                return ending(record, repository_url)
            return who_and_why(record.finding.waiver) if record.finding.waived else None
    if result.has_failures or thread.first.path in unreviewed(result) or not result.head:
        return None
    commit = linked_commit(result.head, repository_url)
    return f"**No longer followed** at {commit}. The task's comment has the findings that are open."


def answer_text(answer: Answer, record: Record) -> str:
    words = prose(clipped(answer.text, _ANSWER_LENGTH))
    if not answer.agrees:
        return f"**The finding stands.** {words}"
    if record.status != "open":
        return f"**Withdrawn.** {words}"
    ends = f"It stays open until someone who may dismiss it agrees too: in a reply here, or with {_DISMISS}."
    return f"**The judge agrees.** {words}\n\n{ends}"
