// Stands in for a model: turns the CommonJS files that it is given into loosely typed TypeScript, in place.
const fs = require('fs')
const ts = require(require.resolve('typescript', { paths: [process.cwd()] }))

for (const path of process.argv.slice(2)) {
  const text = fs.readFileSync(path, 'utf8')
  const file = ts.createSourceFile(path, text, ts.ScriptTarget.Latest, true)
  const edits = []
  const imports = []
  const put = (start, end, words) => edits.push({ start, end, words })
  const add = (place, words) => put(place, place, words)

  const visit = (node) => {
    if (ts.isCallExpression(node) && node.expression.getText() === 'require') {
      const statement = node.parent.parent.parent
      if (ts.isVariableDeclaration(node.parent) && ts.isIdentifier(node.parent.name)) {
        return put(statement.getStart(), statement.getStart() + 'const'.length, 'import')
      }
      const line = `import imported${imports.length} = ${node.getText()}\n`
      let top = node
      while (top.parent !== file) top = top.parent
      add(top.getStart(), line)
      return put(node.getStart(), node.end, `imported${imports.push(line) - 1}`)
    }
    if (ts.isParameter(node)) {
      const bare = ts.isArrowFunction(node.parent) && node.parent.getStart() === node.getStart()
      if (bare) add(node.getStart(), '(')
      add(node.name.end, (node.dotDotDotToken ? ': any[]' : node.initializer ? ': any' : '?: any') + (bare ? ')' : ''))
    } else if (ts.isVariableDeclaration(node) && ts.isVariableStatement(node.parent.parent) && ts.isIdentifier(node.name)) {
      if (!node.initializer || !node.initializer.getText().startsWith('require(')) add(node.name.end, ': any')
    } else if (ts.isClassDeclaration(node)) {
      add(node.members.pos, '\n  [field: string]: any\n')
    }
    ts.forEachChild(node, visit)
    if (ts.isMethodDeclaration(node) || ts.isFunctionDeclaration(node)) add(node.body.getFullStart(), ': any')
  }
  visit(file)

  const pieces = []
  let done = 0
  for (const { start, end, words } of edits.sort((a, b) => a.start - b.start)) {
    pieces.push(text.slice(done, start), words)
    done = end
  }
  let typed = pieces.join('') + text.slice(done)
  if (/^exports = module\.exports = /m.test(typed)) {
    typed = typed.replace('exports = module.exports =', 'const shared: any =').replace(/\bexports\./g, 'shared.')
    typed += 'export = shared\n'
  }
  // tsc moves `export =` to the end, which is too late for an import below it that leads back here.
  typed = typed.replace(/^module\.exports = (\w+)$(?=[^]*^import )/m, ';(module as any).exports = $1\nexport = $1')
  fs.writeFileSync(path, typed.replace(/^module\.exports =/m, 'export ='))
}
