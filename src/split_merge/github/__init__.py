"""Reading GitHub's events, and publishing results there. Start reading at `Publisher` in `publish.py`.

The job            job.py, event.py, payloads.py, runner.py, and client.py, through which every request goes
The task's keys    terms.py, base_task.py
What people said   reader.py, conversation.py, decisions.py, dismissals.py, override.py, lessons.py, last_run.py
Publishing         publish.py, target.py, sending.py, delivery.py
The comment        result_comment.py, live.py, comment.py, stamp.py, memo.py
`deliver: suggest` review.py, threads.py, remarks.py, finding_remarks.py, fix_suggestions.py, replacements.py
`deliver: commit`  commit.py, migration.py, trees.py, trailers.py
"""
