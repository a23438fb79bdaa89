import { two } from './middle.js'
const three = eval('two + 1')
console.log(three)
const four = eval('three + 1')
