from hypothesis import given
from hypothesis import strategies as st

from split_merge.plan.sample import spread_sample

paths = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(lambda names: "/".join(names) + ".py")


@given(st.dictionaries(paths, st.integers(0, 50), min_size=1, max_size=40), st.integers(1, 45))
def test_it_has_the_size_asked_for_whatever_the_order(sizes, count):
    chosen = spread_sample(sizes, count)
    assert len(set(chosen)) == len(chosen) == min(count, len(sizes)) and set(chosen) <= set(sizes)
    assert spread_sample(dict(reversed(sizes.items())), count) == chosen


def test_it_spreads_over_directories_and_sizes():
    sizes = {f"src/d{number % 10}/f{number:03}.py": number * 37 % 200 + 1 for number in range(200)}
    chosen = spread_sample(sizes, 10)
    assert len({path.split("/")[1] for path in chosen}) == 10
    assert sorted((sizes[path] - 1) // 20 for path in chosen) == list(range(10))


def test_a_small_directory_is_not_drowned_by_a_large_one():
    sizes = {f"big/f{number}.py": number for number in range(500)} | {"small/a.py": 5, "top.py": 7}
    assert {"small/a.py", "top.py"} < set(spread_sample(sizes, 5))
