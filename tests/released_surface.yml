# What users' programs and workflows rely on. A release adds to this, and takes nothing away.
names: [Assignment, Bucket, Driver, FileEdit, MergeConflict, MergedChangeSet, Result, RunnerError, SplitMergeError,
  SubagentReport, SubagentRunner, Task, merge_reports, run_parallel, run_parallel_async, run_sequential, run_task,
  split_plan, verify_disjoint]
signatures:
  Assignment: [subagent_id positional_or_keyword, paths positional_or_keyword, prompt positional_or_keyword optional,
    role positional_or_keyword optional, feedback positional_or_keyword optional, workspace positional_or_keyword
      optional, units positional_or_keyword optional, concern positional_or_keyword optional, candidates positional_or_keyword
      optional, temporary positional_or_keyword optional, tree positional_or_keyword optional, receipt positional_or_keyword
      optional, draft positional_or_keyword optional, overlay positional_or_keyword optional, package_of positional_or_keyword
      optional, rules positional_or_keyword optional, siblings positional_or_keyword optional, repo positional_or_keyword
      optional, read positional_or_keyword optional]
  Bucket: [subagent_id positional_or_keyword, paths positional_or_keyword]
  MergedChangeSet: [reports positional_or_keyword]
  MergedChangeSet.failed_subagents: []
  MergedChangeSet.to_markdown: []
  Result.in_state: [state positional_or_keyword]
  RunnerError: [kind positional_or_keyword, message positional_or_keyword]
  SubagentRunner: [driver positional_or_keyword, timeout positional_or_keyword optional]
  SubagentRunner.ask: [assignment positional_or_keyword, shape positional_or_keyword]
  SubagentRunner.run: [bucket positional_or_keyword, prompt positional_or_keyword optional]
  merge_reports: [reports positional_or_keyword]
  run_parallel: [buckets positional_or_keyword, driver positional_or_keyword, workers keyword_only optional, prompt
      keyword_only optional]
  run_parallel_async: [buckets positional_or_keyword, driver positional_or_keyword, workers keyword_only optional,
    prompt keyword_only optional]
  run_sequential: [buckets positional_or_keyword, driver positional_or_keyword, prompt keyword_only optional]
  run_task: [task positional_or_keyword, directory positional_or_keyword optional, paths keyword_only optional,
    base keyword_only optional, everything keyword_only optional, driver keyword_only optional, out keyword_only
      optional, cache_dir keyword_only optional, cache keyword_only optional, environ keyword_only optional, resume
      keyword_only optional]
  split_plan: [paths positional_or_keyword, workers positional_or_keyword, weights positional_or_keyword optional,
    max_files keyword_only optional, max_weight keyword_only optional, min_weight keyword_only optional]
  verify_disjoint: [buckets positional_or_keyword]
attributes:
  Assignment: [candidates, companions, concern, diff, draft, feedback, overlay, package_of, paths, prompt, read,
    receipt, repo, role, rules, siblings, subagent_id, temporary, tree, units, workspace]
  Bucket: [paths, subagent_id]
  FileEdit: [before_sha256, line_end, line_start, mode, path, sha256, summary]
  MergedChangeSet: [all_edits, digest, failed_subagents, overall_status, reports, summaries, to_markdown, total_elapsed_seconds]
  Result: [base, blocking, branches, cache_keys, config, cost_usd, digest, dropped_paths, edited, error, exit_status,
    failed_subagents, files, findings, format, has_failures, head, in_state, kind, notices, passed, rejected,
    renames, review, selection_sha256, shard, subagents, task, task_sha256, tokens, unchecked, wall_seconds]
  SubagentReport: [claims_all, cost_usd, edits, elapsed_seconds, error, listed, notes, problems, status, subagent_id,
    unchanged]
  SubagentRunner: [ask, driver, run, timeout]
  Task: [agents, allow_damage, atomic, branches, bucket_bytes, bucket_files, budget, check, checks_buckets, command,
    commands, companions, concerns, contains, context, deliver, driver, env, exclude, fail_on, fix, forks, include,
    judge, kind, limit, max_turns, min_severity, model, name, no_new_errors, order, override_label, packages, prompt,
    rename, require, retries, reuse, roles, rules, sample, sandbox, scope, setup, split_by, timeout, verify, waivers,
    workers, workspace]
keys: [name, kind, prompt, rules, include, exclude, contains, limit, sample, require, scope, context, companions,
  rename, order, packages, atomic, driver, command, reuse, agents, model, max-turns, workers, timeout, retries,
  setup, fix, check, no-new-errors, verify, budget, workspace, bucket-files, bucket-bytes, allow-damage, forks,
  sandbox, env, fail-on, deliver, split-by, override-label, waivers, concerns, branches, judge, min-severity]
flags:
  run: [--agents, --all, --allow-damage, --apply, --atomic, --base, --branches, --bucket-bytes, --bucket-files,
    --budget, --cache-dir, --changelog, --check, --command, --companions, --concerns, --config, --contains, --context,
    --deliver, --driver, --env, --exclude, --fail-on, --fix, --forks, --include, --json, --judge, --kind, --limit,
    --max-turns, --min-severity, --model, --name, --no-atomic, --no-cache, --no-judge, --no-new-errors, --no-sandbox,
    --order, --out, --override-label, --packages, --prompt, --publish, --rename, --require, --resume, --retries,
    --reuse, --rules, --sample, --sandbox, --scope, --setup, --shard, --split-by, --timeout, --verify, --waivers,
    --workers, --workspace]
  plan: [--agents, --all, --allow-damage, --atomic, --base, --branches, --bucket-bytes, --bucket-files, --budget,
    --cache-dir, --check, --command, --companions, --concerns, --config, --contains, --context, --deliver, --driver,
    --env, --exclude, --fail-on, --fix, --forks, --include, --json, --judge, --kind, --limit, --max-turns, --min-severity,
    --model, --name, --no-atomic, --no-cache, --no-judge, --no-new-errors, --no-sandbox, --order, --override-label,
    --packages, --prompt, --rename, --require, --resume, --retries, --reuse, --rules, --sample, --sandbox, --scope,
    --setup, --shard, --shards, --split-by, --timeout, --verify, --waivers, --workers, --workspace]
  apply: [--partial, --skip-stale]
  split: [--by, --out]
  merge: [--agents, --allow-damage, --atomic, --branches, --bucket-bytes, --bucket-files, --budget, --cache-dir,
    --check, --command, --companions, --concerns, --config, --contains, --context, --deliver, --driver, --env, --exclude,
    --fail-on, --fix, --forks, --include, --json, --judge, --kind, --limit, --max-turns, --min-severity, --model,
    --name, --no-atomic, --no-cache, --no-judge, --no-new-errors, --no-sandbox, --order, --out, --override-label,
    --packages, --prompt, --rename, --require, --retries, --reuse, --rules, --sample, --sandbox, --scope, --setup,
    --split-by, --timeout, --verify, --waivers, --workers, --workspace]
  publish: [--deliver, --name, --override-label, --waivers]
  init: [--driver, --model, --name]
  doctor: [--agents, --allow-damage, --atomic, --branches, --bucket-bytes, --bucket-files, --budget, --check, --command,
    --companions, --concerns, --config, --contains, --context, --deliver, --driver, --env, --exclude, --fail-on,
    --fix, --forks, --include, --judge, --kind, --limit, --max-turns, --min-severity, --model, --name, --no-atomic,
    --no-judge, --no-new-errors, --no-sandbox, --order, --override-label, --packages, --prompt, --rename, --require,
    --retries, --reuse, --rules, --sample, --sandbox, --scope, --setup, --split-by, --timeout, --verify, --waivers,
    --workers, --workspace]
  schema: []
  mcp: [--agents, --allow-damage, --atomic, --branches, --bucket-bytes, --bucket-files, --budget, --cache-dir, --check,
    --command, --companions, --concerns, --config, --contains, --context, --deliver, --driver, --env, --exclude,
    --fail-on, --fix, --forks, --include, --judge, --kind, --limit, --max-turns, --min-severity, --model, --name,
    --no-atomic, --no-cache, --no-judge, --no-new-errors, --no-sandbox, --order, --override-label, --packages, --prompt,
    --rename, --require, --retries, --reuse, --rules, --sample, --sandbox, --scope, --setup, --split-by, --timeout,
    --verify, --waivers, --workers, --workspace]
inputs: [anthropic-api-key, openai-api-key, claude-code-oauth-token, github-token, config, working-directory, paths,
  base, all, cache, step, shards, shard, run-id, name, kind, prompt, rules, include, exclude, contains, limit, sample,
  require, scope, context, companions, rename, order, packages, atomic, driver, command, reuse, agents, model, max-turns,
  workers, timeout, retries, setup, fix, check, no-new-errors, verify, budget, workspace, bucket-files, bucket-bytes,
  allow-damage, forks, sandbox, env, fail-on, deliver, split-by, override-label, waivers, concerns, branches, judge,
  min-severity]
outputs: [passed, failed-subagents, edited-files, cost-usd, result-dir, digest, matrix]
error kinds: [driver_failed, timeout, invalid_report, id_mismatch, out_of_bucket, unreported_edit, phantom_edit,
  sha_mismatch, not_read, out_of_scope, damaged_file, secret_in_edit, check_failed, rate_limited, auth, unfinished,
  too_large, protected_path, budget, verify_failed, baseline_failed, checkout_modified, cancelled, required_skipped,
  setup_failed, bad_shard, system, not_started, max_turns, refused, bad_command, account, unknown_model, import_failed,
  bad_task, unplaced_finding]
