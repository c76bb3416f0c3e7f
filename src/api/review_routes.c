#include "api/review_routes.h"

#include <poll.h>

#include "base/io.h"
#include "core/review.h"
#include "http/reply.h"

static int check_client(void *conn, const char *stage, int64_t done, int64_t total,
                        struct error *err)
{
    if (io_wait(((struct http_conn *)conn)->fd, POLLRDHUP, 0) == 0)
        return fail_input(err, "the client has hung up");
    return 0;
}

int handle_sandbox_diff(struct call *call, struct error *err)
{
    struct diff_wish wish = {call->params[0], call_query(call, "snapshotId"),
                             call_query(call, "path")};
    auto_buf reply = {0};
    if (review_diff(call->core, &call->project, &wish,
                    (struct review_watcher){check_client, call->conn}, &reply, err) < 0)
        return -1;
    call_audit_done(call, "sandbox.diff", JSON("{ss}", "sandbox", wish.name));
    http_reply(call->conn, 200, "application/json", "", buf_bytes(&reply));
    return 0;
}
