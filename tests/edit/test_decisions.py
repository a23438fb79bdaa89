"""The pure parts of an edit: a unit's transitions, the next action, and the budget."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from split_merge.edit.blame import RepairByFile, RepairJointly, RepairOptions, Try, Withdraw, next_action
from split_merge.edit.check import Check, Failure
from split_merge.edit.output.complaints import Complaint
from split_merge.edit.unit_state import UnitState, draft_from
from split_merge.model.files import Blob, Source, Unit
from split_merge.model.patch import Patch
from split_merge.model.report import Problem
from split_merge.pool.budget import Budget

OLD, NEW = Blob(b"old\n"), Blob(b"new\n")
CHECK, BUDGET = Problem(kind="check_failed", message="No."), Problem(kind="budget", message="Spent.")
NAMES = "abcdefgh"


def due(path="a", **source):
    return UnitState(Unit((Source(path, OLD, **source),)))


def edited(path="a", blob=NEW, **source):
    state = due(path, **source)
    return state.with_patch(Patch(draft_from(state.unit, {path: blob}, {}), author="worker-0"))


def failure(key="verify", *named, other_files=()):
    complaints = [Complaint(path, 1, "no", [f"{path}:1: no"]) for path in named]
    return Failure(
        Check(key),
        "It failed",
        "\n".join(complaint.text for complaint in complaints),
        complaints,
        [Complaint(path, 1, "no") for path in other_files],
    )


def decided(verdict, options=None):
    """Answer each trial with `verdict`, and give the action and the trials."""
    units, trials = {name: edited(name) for name in NAMES}, {}
    while isinstance(action := next_action(units, verdict(set(units)), trials, options or RepairOptions()), Try):
        assert action.names not in trials
        trials[action.names] = verdict(action.names)
    return action, trials


def test_fix_changes_what_lands_and_not_what_is_cached():
    state = edited().with_fix_applied({"a": Blob(b"tidy\n")})
    assert (state.patch.changes[0].after, state.changes[0].after) == (NEW, Blob(b"tidy\n"))


def test_a_move_is_a_deletion_and_a_new_file_unless_that_is_deleted_too():
    assert [(c.path, c.after) for c in edited("a.ts", old_path="a.js").changes] == [("a.js", None), ("a.ts", NEW)]
    assert [(c.path, c.after) for c in edited("a.ts", None, old_path="a.js").changes] == [("a.js", None)]


def test_a_finished_draft_outlives_a_subagent_that_gives_up():
    state = edited().given_up(BUDGET, "repair-0")
    assert (state.phase, state.files, state.may_repair(retries=9)) == ("drafted", {"a": NEW}, False)
    assert (state.withdrawn(CHECK).problem, due().given_up(BUDGET, None).phase) == (BUDGET, "failed")


def test_a_new_draft_is_free_of_the_old_one_s_faults_and_keeps_its_notes():
    old = replace(edited().with_patch(Patch(notes=("Mind this.",))), problem=CHECK, retries_ended_by=CHECK)
    new = old.with_patch(Patch(edited().after_fix, ("And this.",)))
    assert (new.problem, new.retries_ended_by, new.patch.notes) == (None, None, ("Mind this.", "And this."))


def test_unfinished_work_from_the_cache_is_still_due():
    assert [due().with_offer(Patch(edited().after_fix, finished=done)).phase for done in (False, True)] == [
        "due",
        "drafted",
    ]


def test_the_order_is_by_file_then_jointly_then_bisection():
    def verdict(names):
        return failure("verify", "c") if "c" in names else None

    assert decided(verdict, RepairOptions(NAMES, joint=True)) == (RepairByFile({"c": verdict("c").problem()}), {})
    assert decided(verdict, RepairOptions(joint=True)) == (RepairJointly(), {})
    assert decided(verdict)[0] == Withdraw({"c": verdict("c").problem()}, [])


def test_a_check_that_fails_elsewhere_without_any_edit_is_sent_to_nobody_and_a_verify_is():
    options = RepairOptions(NAMES, joint=True)
    assert decided(lambda _: failure("check", other_files="z"), options)[0] == Withdraw(
        {}, list(NAMES), fails_without_edits=True
    )
    assert decided(lambda _: failure("verify", other_files="z"), options)[0] == RepairJointly()


@given(st.sets(st.sampled_from(NAMES), min_size=1), st.sampled_from(["check", "verify"]), st.booleans())
def test_exactly_the_bad_units_are_withdrawn_whether_or_not_they_are_named(bad, key, names_them):
    def verdict(names):
        return failure(key, *sorted(bad & names) * names_them) if bad & names else None

    action, _ = decided(verdict)

    assert (set(action.at_fault), action.unproven, action.fails_without_edits) == (bad, [], False)


@given(st.randoms(use_true_random=False))
def test_whatever_the_trials_say_what_is_not_withdrawn_has_passed_one(random):
    verdicts = {frozenset(NAMES): failure()}

    def verdict(names):
        named = random.sample(NAMES, random.randint(0, 2))
        return verdicts.setdefault(frozenset(names), failure("verify", *named) if random.random() < 0.6 else None)

    action, trials = decided(verdict)

    kept = frozenset(NAMES).difference(action.at_fault, action.unproven)
    assert not kept or trials[kept] is None


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0, 1), st.integers(0, 3), st.booleans()), max_size=30))
def test_attempts_that_keep_to_their_allowances_keep_to_the_budget(attempts):
    budget, running, spent = Budget(10, workers=4), [], 0
    for forecast, share, overruns, settles in attempts:
        if (allowance := budget.reserve(forecast, overruns, buckets=3)) is not None:
            running.append((allowance, allowance * share, forecast))
        assert running or budget.is_spent
        assert spent + sum(allowance for allowance, *_ in running) <= 10 + 1e-6
        if settles and running:
            allowance, cost, forecast = running.pop(0)
            budget.settle(allowance, cost)
            budget.learn(forecast, cost, ran_out=False)
            spent += cost
