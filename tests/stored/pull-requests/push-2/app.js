const open = eval(first)
// open 0
// open 1
// open 2
// open 3
// open 4
const replied = eval(second)
// replied 0
// replied 1
// replied 2
// replied 3
// replied 4
const named = eval(third)
// named 0
// named 1
// named 2
// named 3
// named 4
const fixed = Number(fourth)
// fixed 0
// fixed 1
// fixed 2
// fixed 3
// fixed 4
const again = eval(first + 1)
// again 0
// again 1
// again 2
// again 3
// again 4
