"""`scripts/mutate.py` is too slow for every run, but a snippet that no longer matches must not go unnoticed."""

import pytest

from scripts.mutations import MUTATIONS
from tests.support.repo import PROJECT


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_a_mutation_still_matches_its_source_once_and_names_a_test(mutation):
    source = (PROJECT / "src/split_merge" / mutation.file).read_text()
    file, _, test = mutation.tests.partition("::")

    assert source.count(mutation.code) == 1
    compile(source.replace(mutation.code, mutation.broken), mutation.file, "exec")
    assert f"def {test}" in (PROJECT / "tests" / file).read_text()
