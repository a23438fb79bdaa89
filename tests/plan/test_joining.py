"""Parts that need each other are joined, and no others."""

import anyio
from hypothesis import assume, given
from hypothesis import strategies as st

from split_merge.plan.order import Order
from split_merge.plan.parts import join_parts

LABELS = "abcdef"


def joined(labels, rule):
    runs = []

    async def passes(chosen):
        runs.append(chosen)
        return rule(set(chosen))

    return anyio.run(join_parts, labels, passes), len(runs)


@given(st.fixed_dictionaries(dict.fromkeys(LABELS, st.sets(st.sampled_from(LABELS), max_size=2))))
def test_a_part_is_joined_to_just_those_that_it_needs(needs):
    parts, _ = joined(LABELS, lambda chosen: all(needs[label] <= chosen for label in chosen))
    order = Order.from_graph(needs)
    assume(all(len(cycle) == 2 for cycle in order.cycles))
    assert parts == sorted(order.islands())


@given(st.randoms(use_true_random=False))
def test_whatever_verify_says_each_part_has_passed_it(random):
    verdicts = {frozenset(LABELS): True}
    parts, _ = joined(LABELS, lambda chosen: verdicts.setdefault(frozenset(chosen), random.random() < 0.4))
    assert all(verdicts[frozenset(part)] for part in parts)
    assert sorted(label for part in parts for label in part) == list(LABELS)


def test_the_runs_of_verify():
    many = [f"p{number:02}" for number in range(64)]
    assert joined(many, lambda chosen: True)[1] == 64
    assert joined(many, lambda chosen: "p07" not in chosen or "p40" in chosen)[1] <= 64 + 10
    assert joined(many, lambda chosen: len(chosen) == 64) == ([tuple(many)], 2)
    assert joined(["only"], lambda chosen: False) == ([("only",)], 0)
