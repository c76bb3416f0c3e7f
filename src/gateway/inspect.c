#include "gateway/inspect.h"

/* A client may connect, and only then load its certificates; under emulation that takes long. */
#define HELLO_MS 10000
/* For an address that no lookup led to, on a port where TLS is not the custom. */
#define UNLIKELY_HELLO_MS 3000
/* When only the log depends on it. */
#define CURIOSITY_MS 50
#define POSTGRES_MS 30000
#define HTTPS_PORT 443

void inspection_free(struct inspection *inspection)
{
    buf_free(&inspection->first);
}

static int64_t patience_deadline(const struct flow *flow, const struct inspection *inspection)
{
    const struct facts *facts = &inspection->facts;
    if (flow->upstream_fd >= 0 && inspection->first.len == 0)
        return NO_DEADLINE;
    if (flow->upstream_fd >= 0 && !flow->policy->has_rules)
        return deadline_in(CURIOSITY_MS);
    bool is_likely = *facts->looked_up || facts->port == HTTPS_PORT || inspection->first.len > 0 ||
                     facts->is_postgres;
    return deadline_in(is_likely ? HELLO_MS : UNLIKELY_HELLO_MS);
}

/* Silence, a close or a word from the server all mean that no hello is coming. */
static int read_hello(struct flow *flow, struct inspection *inspection)
{
    struct facts *facts = &inspection->facts;
    struct buf *first = &inspection->first;
    facts->hello = HELLO_UNSEEN;
    for (int64_t deadline = patience_deadline(flow, inspection); facts->hello == HELLO_UNSEEN;) {
        struct pollfd fds[] = {{flow->guest_fd, POLLIN, 0}, {flow->upstream_fd, POLLIN, 0}};
        if (flow_wait(flow, fds, ARRAY_LEN(fds), deadline) < 0)
            return -1;
        bool was_empty = first->len == 0;
        if (!fds[0].revents ||
            flow_read(flow, flow->guest_fd, first, HELLO_MAX - first->len, 0) <= 0)
            facts->hello = HELLO_PLAIN;
        else
            facts->hello = hello_parse(buf_bytes(first), facts->sni);
        if (was_empty)
            deadline = patience_deadline(flow, inspection);
    }
    return 0;
}

/* Returns the server's one-letter answer. */
static int ask_postgres(struct flow *flow, struct bytes request)
{
    int64_t deadline = deadline_in(POSTGRES_MS);
    auto_buf answer = {0};
    if (flow_write(flow, flow->upstream_fd, request, deadline) < 0 ||
        flow_read(flow, flow->upstream_fd, &answer, 1, deadline) <= 0)
        return -1;
    return (uint8_t)*answer.data;
}

/* With no server to ask yet, we want TLS, since only that has a name in it. */
static int answer_postgres(struct flow *flow, struct inspection *inspection)
{
    bool wants_tls = inspection->facts.hello == HELLO_POSTGRES_TLS;
    int answer = wants_tls ? 'S' : 'N';
    if (flow->upstream_fd >= 0)
        answer = ask_postgres(flow, buf_bytes(&inspection->first));
    else
        inspection->owes_postgres_request |= wants_tls;
    /* Only then has, or will, the server itself say that it is not the HTTPS that rules guard. */
    inspection->facts.is_postgres |= wants_tls && answer == 'S';
    buf_clear(&inspection->first);
    flow_count(flow, POSTGRES_REQUEST_SIZE, 1);
    return answer < 0 ? -1
                      : flow_write(flow, flow->guest_fd, bytes_of(&(char){(char)answer}, 1), 0);
}

int inspect(struct flow *flow, struct inspection *inspection)
{
    enum hello *hello = &inspection->facts.hello;
    /* A client asks for GSS encryption, then for TLS, and then begins. */
    for (int requests_left = 2;; requests_left--) {
        if (read_hello(flow, inspection) < 0)
            return -1;
        if (*hello != HELLO_POSTGRES_TLS && *hello != HELLO_POSTGRES_GSS)
            return 0;
        if (requests_left == 0 || inspection->first.len != POSTGRES_REQUEST_SIZE) {
            *hello = HELLO_PLAIN;
            return 0;
        }
        if (answer_postgres(flow, inspection) < 0)
            return -1;
    }
}

int inspection_replay(struct flow *flow, struct inspection *inspection)
{
    if (inspection->owes_postgres_request &&
        ask_postgres(flow, bytes_of(POSTGRES_TLS_REQUEST, POSTGRES_REQUEST_SIZE)) != 'S')
        return -1;
    /* If this fails, the relay still passes on what the server said before its reset. */
    if (flow_write(flow, flow->upstream_fd, buf_bytes(&inspection->first), NO_DEADLINE) == 0)
        flow_count(flow, inspection->first.len, 0);
    buf_free(&inspection->first);
    return 0;
}
