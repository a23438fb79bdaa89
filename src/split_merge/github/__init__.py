"""Reading GitHub's events, and publishing results there. Start reading at `Publisher` in `publish.py`.

The job:

    job.py, event.py, payloads.py   what the runner and the event say, down to the commit that the job is about
    runner.py                       outputs, the job summary and annotations
    client.py                       every request to GitHub
    terms.py, base_task.py          the few keys of the task that publishing needs, and how they are read

What people have said, which `reader.py` applies to a result:

    conversation.py                 the comments and threads, and who has write access
    dismissals.py, decisions.py     finding `/split-merge dismiss` in a comment, and deciding whether it counts
    override.py                     the override label
    lessons.py                      the reasons for dismissals on earlier pull requests
    last_run.py                     starting the task's last run again after a comment

Publishing:

    publish.py, target.py           when to write, and to which pull request or branch
    sending.py, delivery.py         choosing the way to deliver, and which edits may go out
    comment.py, stamp.py            the task's one comment, and the hidden marker by which it is found
    live.py, result_comment.py      that comment during a run, and at its end
    memo.py                         the bill and a review's records, which are stored at the end of that comment

`deliver: suggest`, from `review.py`:

    remarks.py, replacements.py     edits as suggestions
    finding_remarks.py              findings as inline comments, with `fix_suggestions.py` for their fixes
    threads.py                      answering in a thread, and closing it

`deliver: commit`:

    commit.py, migration.py         a commit on the pull request's branch, or a new pull request
    trees.py, trailers.py           that commit's content, and its message
"""
