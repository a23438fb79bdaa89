# Moves JavaScript to TypeScript, and opens a pull request. Each file waits for the files that it imports, so its
# subagent sees their types. First commit a tsconfig.json that includes these files, and `typescript` as a dependency.
# To try the prompt on a few files with `--sample 10`, also set `allowJs` there.
prompt: |
  This file was JavaScript and has just been renamed. Make it valid TypeScript under the project's tsconfig.json.

  Give every parameter, class field and exported value a true type. Work it out from the body, the callers and the
  JSDoc, and drop JSDoc types that you have moved into the code. Use the types that the imported files export, rather
  than declare them again.

  Behaviour must not change, and neither must what importers get, since some are still JavaScript. In a CommonJS file,
  `const a = require('./a')` becomes `import a = require('./a')`, and `module.exports = a` becomes `export = a`. The
  compiler moves `export =` to the end, so where the file exports before it imports, to break a cycle, keep that
  assignment as well. Leave import paths as they are.

  Do not quiet the compiler with `@ts-ignore` or `@ts-nocheck`. Use `any` and `as` only where no true type can be
  written. If true types expose a bug, report the file as unfinished and describe the bug.
include: ["src/**/*.js", "src/**/*.jsx"]
# A file with JSX becomes .tsx, and needs `jsx` in tsconfig.json.
rename: "{dir}/{stem}.ts"
order: imports
setup: npm ci --ignore-scripts --no-audit --no-fund
check:
  - [npx, --no, --, tsc, --noEmit, --pretty, "false"]
  # tsc also passes a file that it was told to pass, or that it never looked at.
  - - sh
    - -c
    - |
      seen=$(npx --no -- tsc --listFilesOnly) status=0
      for file; do
        grep -nHE '@ts-(ignore|nocheck)' "$file" && status=1
        case $seen in *"/${file#./}"*) ;; *) echo "$file: tsconfig.json does not include it"; status=1 ;; esac
      done
      exit $status
    - "-"
    - "{files}"
# tsc cannot show that behaviour is unchanged, so add your tests: - [npm, test]
verify:
  - [npx, --no, --, tsc, --noEmit, --pretty, "false"]
deliver: commit
budget: 10
