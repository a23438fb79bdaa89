"""Reviewing a change: searchers claim defects, a judge rules on the claims, and records carry them from push to push.

Start reading at `ReviewPipeline` in `pipeline.py`. Then read `search.py` and `settle.py`, the two halves of a review.

The words used here:

    brief      The task's `prompt`.
    concern    One thing to search for, such as "SQL injection". A *branch* is a concern with the files to search.
    scoper     The subagent that chooses the concerns, if the task gives neither concerns nor rules.
    program    A driver that is a user's own command, and not a model.
    claim      One defect as one searcher reported it.
    record     All that is kept of a finding between runs. See `model/record.py`.
    case       A finding during one run: its earlier record, if it has one, and the claims that repeat it.
    ruling     The judge's decision on a case. A finding that the judge keeps is *upheld*.
    lesson     The reason for a dismissal on an earlier pull request, which the judge is shown.
    waiver     A `split-merge: ignore` comment in the code. A *dismissal* is given on the pull request instead.
               Both set a finding aside, and both are stored in its field `waiver`, whose `how` says which it was.
    look-up    A call of Read, Grep or Glob, or a file in a prompt. An answer stands while its look-ups are unchanged.
    elsewhere  Said of a finding that was reported by a searcher other than those of its own file.

The modules, in the order in which a run uses them:

    pipeline.py      Runs the steps, and builds the result.
    change.py        Reads the changed files and the author's description.
    storage.py       Loads and saves the records.
    scope.py         Chooses the concerns, and the files to search for each.

    search.py        Asks the searchers, and returns their claims. It knows nothing of earlier runs.
      pieces.py        Cuts a large file into parts.
      buckets.py       Shares the files among the searchers.
      overview.py      Describes the change for the one searcher that sees all of it.

    settle.py        Turns the earlier records and the new claims into the new records.
      cases.py         Defines a `Case`.
      carry.py         Makes a case of each earlier record, or ends the record.
      follow.py        Finds a record's line after a push.
      placing.py       Puts a claim or a finding on a line, and works out whether it is in scope or waived there.
      waivers.py       Finds `split-merge: ignore` comments.
      matching.py      Adds each claim to the case that it repeats, or opens and names a new case.
      grounds.py       Collects the evidence for the judge, and says whether an earlier ruling still stands.
      replies.py       Chooses which replies in a finding's thread the judge reads.
      judge.py         Asks the judge.
      rulings.py       Applies the new ruling, or the earlier one, to each case.
      duplicates.py    Merges the cases that the judge calls one defect.
      recording.py     Makes the new record of each case.

    unreviewable.py  Keeps a file that is too large, or that has become binary, from passing unseen.

Several steps share these:

    context.py       Defines `Review`, which every step gets.
    asking.py        Asks subagents through the pool and the cache.
    jobs.py          Holds the prompts.
    lookups.py       Repeats look-ups, to tell whether an answer still stands.
    citing.py        Chooses the rules to show, and finds the rule that a finding cites.
    locate.py        Finds a quote in a file.
    spellings.py     Reads the inexact paths and quotes that models write.
    excerpts.py      Chooses the lines of a file that a subagent is shown.
"""
