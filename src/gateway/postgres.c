#include "gateway/postgres.h"

#define CANCEL_HEAD "\0\0\0\x10\x04\xd2\x16\x2e"
#define CANCEL_SIZE 16
#define CANCEL_MS 10000

struct search {
    const struct tuple *tuple;
    struct facts *facts;
};

static void adopt_if_session(struct flow *flow, void *context)
{
    const struct search *search = context;
    if (flow->facts.is_postgres && flow->decision.action == ACTION_PASS_NAME &&
        flow->upstream_fd >= 0 && flow->tuple.address == search->tuple->address &&
        flow->tuple.port == search->tuple->port)
        *search->facts = flow->facts;
}

bool postgres_adopt_cancel(const struct flow *flow, struct inspection *inspection)
{
    if (flow->upstream_fd >= 0 || inspection->facts.is_postgres ||
        inspection->first.len != CANCEL_SIZE ||
        memcmp(inspection->first.data, CANCEL_HEAD, sizeof CANCEL_HEAD - 1) != 0)
        return false;
    HOLD(&flows_lock);
    flows_visit(adopt_if_session, &(struct search){&flow->tuple, &inspection->facts});
    return inspection->facts.is_postgres;
}

bool postgres_pass_cancel(struct flow *flow, const struct inspection *inspection)
{
    int64_t deadline = deadline_in(CANCEL_MS);
    auto_buf answer = {0};
    flow_count(flow, CANCEL_SIZE, 0);
    return flow_write(flow, flow->upstream_fd, buf_bytes(&inspection->first), deadline) == 0 &&
           flow_read(flow, flow->upstream_fd, &answer, 1, deadline) == 0;
}
