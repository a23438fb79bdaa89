# yaml-language-server: $schema=https://raw.githubusercontent.com/org/split-merge-action/v1/split-merge.schema.json
# Repairs a pull request that broke the build, and commits the repair. If `verify` passes, no model is called.
kind: repair
# The files that a repair may change.
include: ["*.js", "*.jsx", "*.[cm]js", "*.ts", "*.tsx", "*.[cm]ts", "*.vue", "*.svelte", "tsconfig*.json", "package.json"]
setup: npm ci
# If a repair adds a package, this brings the lock file up to date.
fix: npm install --no-audit --no-fund --package-lock-only
verify: npm test
deliver: commit
budget: 5
