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
from split_merge.render.findings import SEVERITY, ending, evidence, judge_answers_replies, who_and_why
from split_merge.render.places import linked_commit, linked_rules, place
from split_merge.render.proofs import about_fix, fix_command, marks, proof_fold
from split_merge.render.standing import most_severe_first, unreviewed
from split_merge.render.words import clipped, counted

_MESSAGES_SHOWN = 5
_MESSAGE_LENGTH = 1000
_ANSWER_LENGTH = 1500
_PLACES_SHOWN = 10
_DISMISS = "`/split-merge dismiss REASON`"
_OLD_FOOTER = re.compile(r"<sub>If this is wrong[^\n]*\Z")


@dataclass(frozen=True)
class FindingRemarks:
    full: FullResult
    repository_url: str
    may_commit: bool
    """A comment can have the fixes committed. It cannot if the branch is in a fork."""

    def draft(self, existing: Mapping[str, Thread]) -> Draft:
        """Make a remark for each finding that is to have a thread, and for each edit of a fix outside that thread."""
        findings, left_out = self._with_threads(existing)
        fixes: dict[str, FixSuggestions] = {}
        room = MOST_REMARKS
        for placed in place_fixes(self.full, {finding.name: existing.get(finding.name) for finding in findings}):
            if len(placed.suggestions) > room:
                placed = FixSuggestions(placed.findings, refusal=Refusal(FULL))
            room -= len(placed.suggestions)
            fixes |= {finding.name: placed for finding in placed.findings}

        remarks = [self._on_finding(finding, fixes.get(finding.name)) for finding in findings]
        for name, placed in fixes.items():
            for suggestion in placed.suggestions:
                if suggestion.finding.name == name and not suggestion.in_own_thread:
                    remarks.append(self._beside_finding(suggestion, placed))
        return Draft(remarks, left_out)

    def _with_threads(self, existing: Mapping[str, Thread]) -> tuple[list[Candidate], list[Refusal]]:
        """Return the findings that are to have a thread, the most important first, and why the others get none."""
        result = self.full.result
        hunks = {file.path: file.hunks for file in result.files}
        chosen: list[Candidate] = []
        left_out: dict[str, list[str]] = defaultdict(list)
        for finding in sorted(most_severe_first(result.findings), key=lambda finding: not finding.in_scope):
            if finding.waived:
                continue
            shown = finding.removed or any(first <= finding.line <= last for first, last in hunks.get(finding.path, ()))
            if finding.name in existing:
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
        """Make the first comment of a finding's own thread: the claim, and then the offer of a fix."""
        result = self.full.result
        own = _suggestion_in_own_thread(finding, fix)
        offer = list(about_fix(finding))
        if own:
            offer.append(own.block)
        offer += self._how_to_take(finding, fix, own)
        state = _thread_state(finding, result, offer)

        heading = self._heading(finding)
        messages = [prose(clipped(message, _MESSAGE_LENGTH)) for message in finding.messages[:_MESSAGES_SHOWN]]
        details = [*evidence(finding, result, self.repository_url), *proof_fold(finding)]
        after_claim = [_end_of_claim(state), *offer, self._footer()]
        text = "\n\n".join([heading, *messages, *details, *after_claim])
        if len(text) > TEXT_LIMIT:
            text = "\n\n".join([heading, *messages[:1], *after_claim])

        return Remark(
            key=finding.name,
            path=finding.path,
            start_line=own.start_line if own else finding.line,
            line=own.line if own else finding.line,
            text=text,
            group=fix.findings[0].name if fix and fix.suggestions else finding.name,
            side="LEFT" if finding.removed else "RIGHT",
            state=state,
        )

    def _heading(self, finding: Candidate) -> str:
        why_not = _why_not_blocking(finding, self.full.result)
        labels = [SEVERITY[finding.severity], f"advisory, as {why_not}" if why_not else "blocks"]
        if finding.reproduced:
            labels += marks(finding)[:1]
        labels += linked_rules(finding, self.repository_url)
        return " · ".join(labels)

    def _beside_finding(self, suggestion: Suggestion, fix: FixSuggestions) -> Remark:
        finding = suggestion.finding
        label = "The fix" if len(fix.suggestions) == 1 else "Part of the fix"
        claim = prose(clipped(" ".join(finding.messages[:1]), _MESSAGE_LENGTH))
        paragraphs = [f"🔧 **{label}** for the finding at {code(place(finding))}: {claim}", suggestion.block]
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
            yield f"It is suggested at {code(_place_of(fix.suggestions[0]))}."
        if self.may_commit and finding.proof and finding.proof.path in self.full.changes:
            yield f"A suggestion cannot add the test. Comment {command} on the pull request to commit both."

    def _footer(self) -> str:
        if judge_answers_replies(self.full.result):
            ways = f"reply to say why, and the judge looks again. With write access you can also reply {_DISMISS}."
        else:
            ways = f"reply {_DISMISS}. That takes write access."
        return f"<sub>If this is wrong, {ways}</sub>"


def _suggestion_in_own_thread(finding: Candidate, fix: FixSuggestions | None) -> Suggestion | None:
    if fix is None:
        return None
    for suggestion in fix.suggestions:
        if suggestion.in_own_thread and suggestion.finding.name == finding.name:
            return suggestion
    return None


def _thread_state(finding: Candidate, result: Result, offer: Sequence[str]) -> str:
    """Sum up a thread's text, so that a later run rewrites the thread only if something of note has changed."""
    weight = "blocking" if result.fails_gate(finding) else "advice"
    state = f"{finding.severity}-{weight}"
    # Links and a test's output differ at every push, which is no reason to rewrite the thread.
    details = [*offer, finding.proof and finding.proof.test, finding.not_reproduced, finding.waiver_refusal]
    if any(details):
        state += f"-{fingerprint(details)[:12]}"
    return state


def _together(fix: FixSuggestions) -> Iterator[str]:
    if len(fix.suggestions) > 1:
        places = first_few([_place_of(suggestion) for suggestion in fix.suggestions], _PLACES_SHOWN, code)
        count = counted(len(fix.suggestions), "suggestion")
        yield f"**These {count} go together,** and were checked only together: {places}. Add them all to one batch."


def _place_of(suggestion: Suggestion) -> str:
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


def closing_texts(threads: Sequence[Thread], result: Result, repository_url: str) -> Iterator[tuple[Thread, str]]:
    """Yield each thread whose finding has ended, with its new text: how it ended, and the finding folded away."""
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
