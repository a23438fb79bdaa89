import { two } from './middle.js'
const three = eval('two + 1')
console.log(three)
const four = eval('three + 1')
export const five = eval("5") // split-merge: ignore[review] It is a constant.
