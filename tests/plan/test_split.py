import math
from posixpath import dirname

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from split_merge.model.errors import MergeConflict
from split_merge.model.report import Bucket
from split_merge.plan.split import split_plan, verify_disjoint


def tree(directories, files):
    return [f"d{directory}/{file:03}.py" for directory in range(directories) for file in range(files)]


def sizes(plan):
    return [len(bucket.paths) for bucket in plan]


def loads(plan, weights):
    return [math.fsum(weights[path] for path in bucket.paths) for bucket in plan]


def directories(plan):
    return sorted(sorted({dirname(path) for path in bucket.paths}) for bucket in plan)


def makespan(plan, workers):
    busy = [0] * workers
    for size in sizes(plan):
        busy[busy.index(min(busy))] += size
    return max(busy)


def test_no_paths_give_no_buckets():
    assert split_plan([], 4) == []


def test_buckets_are_numbered_heaviest_first_with_sorted_paths():
    weights = {"a/z": 2, "a/y": 2, "b/x": 5}
    assert split_plan(weights, 2, weights) == [Bucket("worker-0", ("b/x",)), Bucket("worker-1", ("a/y", "a/z"))]


def test_a_repeated_path_counts_once():
    assert split_plan(iter(["a", "b", "a"]), 1) == [Bucket("worker-0", ("a", "b"))]


def test_spare_workers_get_no_bucket():
    assert sizes(split_plan(["a", "b"], 10**9)) == [1, 1]


def test_directories_are_cut_to_keep_every_worker_busy():
    plan = split_plan(tree(5, 10), 10)
    assert sizes(plan) == [5] * 10
    assert all(len(names) == 1 for names in directories(plan))
    assert max(sizes(split_plan(tree(5, 10), 20))) == 3


def test_directories_stay_whole_when_they_balance():
    assert directories(split_plan(tree(4, 6), 4)) == [["d0"], ["d1"], ["d2"], ["d3"]]


def test_a_directory_is_not_cut_for_a_negligible_gain():
    weights = {"a/1": 1000, "a/2": 4, "b/1": 996}
    assert directories(split_plan(weights, 2, weights)) == [["a"], ["b"]]


def test_neighbouring_directories_share_a_bucket_when_that_is_free():
    weights = {"api/a/f": 40, "web/a/f": 39, "web/b/f": 11, "api/b/f": 10, "api/c/f": 5, "web/c/f": 5}
    assert directories(split_plan(weights, 2, weights)) == [["api/a", "api/b", "api/c"], ["web/a", "web/b", "web/c"]]


def test_neighbours_part_when_they_would_hold_up_the_run():
    assert sizes(split_plan(["api/a/f", "api/b/f", "api/c/f", "web/a/f"], 2)) == [2, 2]


def test_files_are_traded_where_placing_the_heaviest_first_falls_short():
    weights = {"a/a/f": 3, "b/b/f": 3, "c/c/f": 2, "d/d/f": 2, "e/e/f": 2}
    assert loads(split_plan(weights, 2, weights), weights) == [6, 6]


def test_weightless_files_are_planned_within_the_limits():
    weights = dict.fromkeys(tree(2, 3), 0)
    assert sizes(split_plan(weights, 4, weights, max_files=2, max_weight=0, min_weight=1)) == [2, 2, 2]


@pytest.mark.parametrize("limit", [{"max_files": 10}, {"max_weight": 10}])
def test_work_just_over_the_limits_does_not_take_two_full_rounds(limit):
    plan = split_plan(tree(11, 10), 10, **limit)
    assert max(sizes(plan)) <= 10
    assert makespan(plan, 10) == 11


def test_a_share_over_the_limit_is_cut_evenly():
    assert sizes(split_plan(tree(1, 12), 1, max_files=10)) == [6, 6]


def test_a_share_over_the_limit_is_cut_between_directories():
    assert directories(split_plan([*tree(1, 9), "e/1", "e/2", "e/3"], 1, max_files=10)) == [["d0"], ["e"]]


@pytest.mark.parametrize(("min_weight", "buckets"), [(0, 5), (2, 2), (5, 1), (100, 1)])
def test_a_subagent_starts_only_for_enough_work(min_weight, buckets):
    assert len(split_plan(tree(5, 1), 10, min_weight=min_weight)) == buckets


def test_limits_override_the_start_up_rule_no_more_than_they_must():
    assert sizes(split_plan(tree(1, 50), 10, max_files=10, min_weight=25)) == [10] * 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workers": 0}, "workers must be at least 1, not 0"),
        ({"max_files": 0}, "max_files must be at least 1"),
        ({"max_weight": math.nan}, "max_weight must be at least 0"),
        ({"min_weight": -1}, "min_weight must be at least 0"),
        ({"weights": {}}, "a.py has no weight"),
        ({"weights": {"a.py": -1}}, "a.py weighs -1.*not negative"),
        ({"weights": {"a.py": math.nan}}, "a.py weighs nan"),
        ({"weights": {"a.py": math.inf}}, "a.py weighs inf"),
        ({"weights": {"a.py": 11}, "max_weight": 10}, "a.py weighs 11.*max_weight=10"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        split_plan(["a.py"], **{"workers": 2, **arguments})


def test_a_path_with_two_owners_is_a_conflict():
    buckets = [Bucket("worker-0", ("a.py", "b.py")), Bucket("worker-1", ("c.py",)), Bucket("worker-2", ("b.py",))]
    with pytest.raises(MergeConflict, match=r"b\.py is assigned to both worker-0 and worker-2"):
        verify_disjoint(buckets)


ROUNDING = 1e-9
quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
paths = st.lists(st.sampled_from("abcd"), min_size=1, max_size=4).map("/".join)
changes = st.dictionaries(paths, st.integers(0, 100) | st.floats(0, 100), min_size=1, max_size=40)
workers = st.integers(1, 12)
limits = st.fixed_dictionaries(
    {}, optional={"max_files": st.integers(1, 8), "max_weight": st.floats(100, 400), "min_weight": st.floats(0, 400)}
)


@quick
@given(changes, workers, limits)
def test_any_plan_is_a_disjoint_cover_within_the_limits(weights, workers, limits):
    plan = split_plan(weights, workers, weights, **limits)
    verify_disjoint(plan)
    assert sorted(path for bucket in plan for path in bucket.paths) == sorted(weights)
    assert all(1 <= size <= limits.get("max_files", math.inf) for size in sizes(plan))
    assert max(loads(plan, weights)) <= limits.get("max_weight", math.inf) + ROUNDING
    assert loads(plan, weights) == sorted(loads(plan, weights), reverse=True)


@quick
@given(changes, workers, limits, st.data())
def test_any_plan_ignores_the_order_of_its_input(weights, workers, limits, data):
    shuffled = dict(data.draw(st.permutations(list(weights.items()))))
    assert split_plan(shuffled, workers, shuffled, **limits) == split_plan(weights, workers, weights, **limits)


@quick
@given(changes, workers, st.integers(1, 400))
def test_without_limits_no_more_buckets_open_than_workers_or_the_work_allow(weights, workers, min_weight):
    plan = split_plan(weights, workers, weights, min_weight=min_weight)
    assert len(plan) <= min(workers, max(1, math.fsum(weights.values()) // min_weight))


@quick
@given(st.sets(paths, min_size=1, max_size=60), workers)
def test_equal_files_are_shared_as_evenly_as_they_can_be(paths, workers):
    assert max(sizes(split_plan(paths, workers))) == math.ceil(len(paths) / workers)
