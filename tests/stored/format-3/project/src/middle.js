import { one } from './base.js'
export const two = one + 1
