uint8 OK=0
# The request is malformed; the message says how. The memory is unchanged.
uint8 INVALID=1
# tf cannot relate the request's frame_id to the world frame.
uint8 NO_TRANSFORM=2
# The node is not in its active state, or is paused.
uint8 INACTIVE=3
# A queue is full. Nothing was done: send the request again later.
uint8 BUSY=4
# The node failed at a valid request. The memory is unchanged.
uint8 FAILED=5
# The memory has reached budget_mb or max_branches. Nothing was added.
uint8 FULL=6
# The request names an instance that has ended. Nothing was done.
uint8 STALE=7
# The node is in query-only mode.
uint8 QUERY_ONLY=8

uint8 code
# The cause of a refusal. With OK it is empty, or has advice on a doubtful request.
string message
