"""Everything that calls git.

Start reading at `command.py`, the one wrapper, and then at `repo.py`, the commit that a run works on.

    checkout, settings, survey     read the user's checkout
    store, history, merging        keep a run's private repository, and find the commits to compare
    listing, selection             choose the files, with `contains`, `skips` and `generated`
    attributes, forms              convert line endings and encodings
    patches                        makes diffs
    apply, staging, writing        write verified edits into the checkout
"""
