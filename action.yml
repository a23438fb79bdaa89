name: split-merge
description: Run a task written in words on every file of a pull request, and verify the work against the bytes on disk.
branding:
  icon: git-merge
  color: purple

inputs:
  anthropic-api-key:
    description: The key for Anthropic's models, in place of `ANTHROPIC_API_KEY`.
  openai-api-key:
    description: The key for OpenAI's models, in place of `OPENAI_API_KEY`.
  claude-code-oauth-token:
    description: A token from `claude setup-token`, in place of a key.
  github-token:
    description: Fetches missing history, and publishes. No child process is given it.
    default: ${{ github.token }}
  config:
    description: The task file. Without it, `.github/split-merge.yml`, or no file if `prompt` is given.
  working-directory:
    description: Where the checkout is, and where `config` and `paths` start.
    default: .
  paths:
    description: Select these files and directories, one a line, in place of the event's change.
  base:
    description: Select what differs from the merge base with this branch or commit.
  all:
    description: Select the whole repository.
    default: "false"
  cache:
    description: Keep finished work in the Actions cache.
    default: "true"
  step:
    description: "`all`, or one of `plan`, `run`, `merge`, `publish`, `rerun` and `replay`, each in a job of its own."
    default: all
  shards:
    description: "For `step: plan`, the largest number of shards to put in the output `matrix`."
  shard:
    description: For `run`, the share to do, as `I/N`.
  run-id:
    description: "For `merge` and `publish`, another workflow run whose artifacts to take, or `last` for the run that the task's comment shows. Needs `actions: read`."

  # begin generated: task keys
  name:
    description: "Tells this task's comment, cache and artifact from another's. Default: the file's stem, else `split-merge`."
  kind:
    description: "`edit` changes files, `review` looks for defects, and `repair` fixes whatever makes the checks fail. Default: `edit`."
  prompt:
    description: "The task in words. Optional with `rules`, for a repair, and for the `command` driver."
  lead:
    description: "Work that one subagent does first and alone, such as adding a shared helper. It may create and delete files, and every editor is shown its diff and notes."
  rules:
    description: "`auto` for the usual files such as `AGENTS.md`, or Markdown files, directories, globs and `FILE#Heading`. `!PATTERN` leaves some out."
  include:
    description: "Select only files that match these gitignore-style patterns. Default: everything."
  exclude:
    description: "Leave out files that match these gitignore-style patterns."
  contains:
    description: "Select only files whose content matches this regular expression."
  limit:
    description: "Run only the first N files, in path order, and list the rest as skipped."
  sample:
    description: "Run only N files, spread over directories and sizes, and the same ones each time."
  require:
    description: "Patterns of files that must not be skipped. If one is, the gate fails."
  scope:
    description: "`files` or `lines`. With `lines`, subagents get the diff of the pull request or branch. A review then blocks only on problems that this diff caused. An edit task may add lines anywhere in its files, but may alter or remove only the lines that this diff wrote. Default: `files`; for a review `lines`."
  context:
    description: "Files given to every subagent, such as a style guide."
  companions:
    description: "Further files that are edited together with each selected file, existing or new, such as `tests/test_{stem}.py`. `{dir}`, `{stem}` and `{name}` stand for parts of the selected file's path."
  rename:
    description: "Where each selected file moves before its subagent starts, such as `{dir}/{stem}.ts`."
  order:
    description: "`imports` makes a file wait for the selected files that it imports, and see their edits. Default: `none`."
  packages:
    description: "File names that mark a package, such as `package.json`. A bucket stays within one package, and the word `{package}` in a command is its directory."
  atomic:
    description: "Give all files to one subagent, and accept all of its edits or none. Default: `false`."
  driver:
    description: "`claude`, `api`, `command` or `envelope`. Default: `claude`."
  command:
    description: "The program of the `command` or `envelope` driver: a list, or a string split as a shell splits words. No shell runs. The word `{files}` expands to the bucket's paths."
  reuse:
    description: "Whether a subagent's finished work is cached and used again. Default: `true`, except for a `driver: command` with no model key in `env`, which is cheap to run again."
  agents:
    description: "An agent file for each role that is to be replaced: `editor`, `scoper`, `searcher`, `judge` or `prover`. Default: built in."
  model:
    description: "A full id or an alias. The `api` driver also takes `provider:name`. If you list several, an edit starts with the first and moves to the next on each retry. A review searches with the first and judges with the last. Default: the agent file's: Haiku for scopers and searchers, and Sonnet for the rest."
  max-turns:
    description: "The most model turns in one attempt. Default: the agent file's."
  workers:
    description: "Subagents at once. Default: 10."
  timeout:
    description: "Seconds for one attempt, and for each command. Default: 600."
  retries:
    description: "How many more attempts a file gets after its edit fails. With 0, a subagent that crashed is not tried again either. Default: 2."
  before:
    description: "Run once on the whole tree, ahead of `setup` and the subagents, such as a codemod. What they change is in the patch."
  setup:
    description: "Installs what the other commands need, before the edits and again on the final tree. Install your own project in editable mode, or the checks on each bucket test an unedited copy."
  find:
    description: "Prints the places still to do, as `path:line: message`. Only the files that it names go to a subagent, and a file is done when it is no longer named."
  fix:
    description: "Commands that may rewrite the edited files ahead of `check`, such as a formatter."
  check:
    description: "Commands that the edits must pass, such as a linter. They run on each bucket, and again on the whole patch. `{files}` expands to the paths under test and their existing companions."
  no-new-errors:
    description: "Like `check`, but errors that were there before the edit are tolerated."
  verify:
    description: "Commands that the tree with the whole patch must pass. What fails goes back to the subagents for repair."
  reproduce:
    description: "Runs one test file, given as `{files}`. A subagent writes a test for each blocking finding. The finding is reproduced if that test fails on the change, passes on the base or with a fix, and convinces the judge."
  autofix:
    description: "Propose a fix for each blocking finding. Each fix is tested with the task's `setup`, `fix` and checks, if it has any. Default: `false`."
  budget:
    description: "US dollars for the whole run, retries included. Default: 10."
  workspace:
    description: "`full`: the whole tree. `sparse`: the bucket's files, and the configuration files above them. Default: `sparse` for `claude` and `api` without `fix` or checks, else `full`."
  bucket-files:
    description: "The most files that one subagent gets. Default: 8 for `claude`, 4 for `api`, 20 for either in a review; 40 for `envelope`, 200 for `command`."
  bucket-bytes:
    description: "The most bytes that one subagent gets, so that they fit its context window. A larger file cannot be edited. A model that reviews such a file reads it in parts. Default: 400000; for `command` 10000000."
  allow-damage:
    description: "Which guards to switch off. `encoding`, `line-endings` and `mode` let an edit change those, and `empty` lets it empty a file. `tests` lets fewer tests pass than before, and lets a repair change the scripts that run them."
  forks:
    description: "What to do with a fork's pull request if the job lacks the model key, or runs on `pull_request_target`, `workflow_run` or a comment. `fail` fails it, `skip` passes it unchecked, and `run` runs the task if there is a key. For a review that has a task file, `run` as an input allows only a plain review. In the file, it also lets the task's commands run on the fork's code. Default: `fail`."
  sandbox:
    description: "`online` runs the task's commands in a sandbox, where all but `reproduce` have the network. `true` also takes the network from `fix` and the checks. `false` uses no sandbox. A sandbox needs Linux and bubblewrap. Default: `online`."
  env:
    description: "Names of further environment variables that your commands may see."
  fail-on:
    description: "What makes the run red. `failure`: some work could not be done, which is red under every value. `edits`: the run had to edit something, even if it commits those edits. `findings`: there is a blocking finding. `reproduced`: a test has reproduced a blocking finding. You may list several. Default: `failure`; for a review `findings`; for a repair `edits`."
  deliver:
    description: "`comment`, `suggest`, `commit` or `none`. `suggest` and `commit` also post the comment. Default: `comment`."
  split-by:
    description: "`codeowners`, `package` or `directory`: with `deliver: commit`, open one migration pull request for each."
  override-label:
    description: "A label that someone with write access adds to let a failing pull request through."
  waivers:
    description: "Whether a `split-merge: ignore` comment that a pull request adds counts. `writers`: if the author has write access. `anyone`: always. `reviewers`: never, and only someone other than the author can dismiss a finding. Default: `writers`."
  concerns:
    description: "What a review looks for. Every file gets every concern, and no scoper runs. Default: the scoper decides."
  branches:
    description: "How many concerns, such as security, the scoper may choose for a large review. Default: 3."
  judge:
    description: "Whether a judge rules on a review's findings. Default: `true`."
  min-severity:
    description: "The least severity of a blocking finding: `low`, `medium` or `high`. Default: `medium`."
  # end generated

outputs:
  passed:
    description: "`true` if the gate passed or someone with write access overrode it, else `false`. `plan` has no gate, and gives `false`."
    value: ${{ steps.work.outputs.passed == 'true' }}
  failed-subagents:
    description: A JSON list of subagent ids, which names the last attempt at each failed file.
    value: ${{ steps.work.outputs.failed-subagents }}
  edited-files:
    description: A JSON list of the files that the patch changes.
    value: ${{ steps.work.outputs.edited-files }}
  cost-usd:
    description: What the run cost. Empty if the driver cannot say.
    value: ${{ steps.work.outputs.cost-usd }}
  result-dir:
    description: The result folder, which is outside your checkout. Empty if the run could not start.
    value: ${{ steps.work.outputs.result-dir }}
  digest:
    description: The SHA-256 over the edits or the findings.
    value: ${{ steps.work.outputs.digest }}
  matrix:
    description: From `plan`, a job matrix such as `{"shard":["1/2","2/2"]}`. An empty plan has one shard.
    value: ${{ steps.work.outputs.matrix }}

runs:
  using: composite
  steps:
    - name: Refuse Windows
      if: runner.os == 'Windows'
      shell: bash
      run: |
        echo "::error::split-merge does not run on Windows: give this job a Linux or macOS runner."
        exit 2

    - id: uv
      name: Fetch uv
      shell: bash
      run: |
        directory=$(mktemp -d "$RUNNER_TEMP/split-merge-uv.XXXXXXXX")
        uv=$(bash "$GITHUB_ACTION_PATH/src/split_merge/action/fetch-uv.sh" "$directory")
        echo "uv-path=$uv" >> "$GITHUB_OUTPUT"

    # The package is copied, because building it would run a build backend that the lock does not pin.
    - id: install
      name: Install split-merge
      shell: bash
      env:
        UV: ${{ steps.uv.outputs.uv-path }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/split-merge.XXXXXXXX")
        bash "$GITHUB_ACTION_PATH/src/split_merge/action/install.sh" "$home"
        cp -R "$GITHUB_ACTION_PATH/src/split_merge" "$home"/venv/lib/python*/site-packages/
        echo "home=$home" >> "$GITHUB_OUTPUT"

    - id: prepare
      name: Read the task
      shell: bash
      env:
        SPLIT_MERGE_HOME: ${{ steps.install.outputs.home }}
        SPLIT_MERGE_INPUTS: ${{ toJSON(inputs) }}
      run: exec "$SPLIT_MERGE_HOME/venv/bin/python" -I -m split_merge.action prepare

    - name: Install the driver
      if: steps.prepare.outputs.extra != ''
      shell: bash
      env:
        UV: ${{ steps.uv.outputs.uv-path }}
        SPLIT_MERGE_HOME: ${{ steps.install.outputs.home }}
        EXTRA: ${{ steps.prepare.outputs.extra }}
      run: bash "$GITHUB_ACTION_PATH/src/split_merge/action/install.sh" "$SPLIT_MERGE_HOME" --extra "$EXTRA"

    - if: steps.prepare.outputs.restore-cache == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.cache-dir }}
        key: ${{ steps.prepare.outputs.cache-key }}
        restore-keys: ${{ steps.prepare.outputs.cache-prefix }}

    # By name, a missing artifact would fail here, with no word on the cause or the cure.
    - if: steps.prepare.outputs.download != ''
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ steps.prepare.outputs.download }}
        path: ${{ steps.prepare.outputs.downloads-dir }}
        run-id: ${{ steps.prepare.outputs.run-id || github.run_id }}
        github-token: ${{ inputs.run-id && inputs.github-token || '' }}

    # Without `exec`, a cancellation would signal only the shell. Last on PATH, uv serves a task that has none.
    - id: work
      name: Run split-merge
      shell: bash
      env:
        UV: ${{ steps.uv.outputs.uv-path }}
        SPLIT_MERGE_HOME: ${{ steps.install.outputs.home }}
        SPLIT_MERGE_INPUTS: ${{ toJSON(inputs) }}
        SPLIT_MERGE_PREPARED: ${{ toJSON(steps.prepare.outputs) }}
        # These two contexts name this action only under `env`, and are empty for `uses: ./`.
        SPLIT_MERGE_SOURCE: >-
          git+${{ github.server_url }}/${{ github.action_repository || github.repository
          }}@${{ github.action_ref || github.sha }}
      run: PATH=$PATH:${UV%/*} exec "$SPLIT_MERGE_HOME/venv/bin/python" -I -m split_merge.action work

    - if: always() && steps.prepare.outputs.save-cache == 'true' && steps.work.outcome != 'skipped'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.cache-dir }}
        key: ${{ steps.prepare.outputs.cache-key }}

    # A later job needs this one.
    - if: >-
        always() && steps.prepare.outputs.upload-needed == 'true'
        && (steps.work.outputs.result-dir != '' || steps.work.outputs.failure-dir != '')
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.work.outputs.upload || steps.prepare.outputs.upload }}
        path: ${{ steps.work.outputs.result-dir || steps.work.outputs.failure-dir }}
        overwrite: true

    # The verdict stands without this one, and on GitHub Enterprise Server it always fails.
    - if: >-
        always() && steps.prepare.outputs.upload-needed != 'true'
        && steps.prepare.outputs.upload != '' && steps.work.outputs.result-dir != ''
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.prepare.outputs.upload }}
        path: ${{ steps.work.outputs.result-dir }}
        overwrite: true
