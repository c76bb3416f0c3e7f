#include "engine/firecracker_api.h"

#include <poll.h>

#include "base/io.h"
#include "base/text.h"
#include "http/request.h"

#define START_MS 60000
/* A save writes all the memory that the guest has touched. */
#define REPLY_MS 240000
#define REPLY_MAX (64 * KIB)
#define RETRY_MS 1
#define GREETING_MAX 32

/* Returns false if the VMM has ended, or time is up. */
static bool may_try_again(const struct machine *machine, int64_t deadline)
{
    return io_wait(machine->vmm.pidfd, POLLIN, deadline_in(RETRY_MS)) < 0 &&
           monotonic_ms() < deadline;
}

int firecracker_connect(struct machine *machine, struct error *err)
{
    int fd;
    for (int64_t deadline = deadline_in(START_MS);
         (fd = unix_connect(machine->shared_fd, FIRECRACKER_API_SOCKET)) < 0;)
        if (!may_try_again(machine, deadline))
            return fail_internal(err, "Firecracker does not answer");
    machine->api = http_conn_new(fd, HTTP_RESPONSE);
    return 0;
}

int firecracker_call(struct machine *machine, const char *method, const char *path, json_t *body,
                     struct error *err)
{
    struct http_conn *api = machine->api;
    auto_buf text = {0};
    json_append(body, &text);
    json_decref(body);
    http_request_begin(api, method, path, "firecracker");
    http_request_body(api, "application/json", buf_bytes(&text));
    int64_t deadline = deadline_in(REPLY_MS);
    if (http_flush(api, deadline) < 0 || http_read_head(api, deadline, err) < 0 ||
        http_read_body(api, REPLY_MAX, deadline, err) < 0)
        return fail_internal(err, "%s: Firecracker does not answer", path);
    if (api->parser.status_code / 100 == 2)
        return 0;
    auto_json *refusal = json_parse_object(buf_bytes(&api->body));
    return fail_internal(err, "%s: Firecracker says: %.300s", path,
                         json_text_at(refusal, "fault_message"));
}

/* Firecracker answers with a line, or hangs up if the guest did not accept. */
static int try_dial(const struct machine *machine, int64_t deadline)
{
    auto_fd fd = unix_connect(machine->shared_fd, FIRECRACKER_VSOCK_SOCKET);
    auto_buf line = {0};
    buf_printf(&line, "CONNECT %d\n", AGENT_VSOCK_PORT);
    if (fd < 0 || io_write_all(fd, buf_bytes(&line), deadline) < 0)
        return -1;
    /* A byte at a time, since the agent's frames follow. */
    for (buf_clear(&line); !strchr(buf_text(&line), '\n');)
        if (line.len == GREETING_MAX || io_read_some(fd, &line, 1, deadline) <= 0)
            return -1;
    return text_after(line.data, "OK ") ? fd_take(&fd) : -1;
}

int firecracker_dial_agent(struct machine *machine, int64_t deadline, struct error *err)
{
    fd_drop(&machine->agent.fd);
    while ((machine->agent.fd = try_dial(machine, deadline)) < 0)
        if (!may_try_again(machine, deadline))
            return fail_internal(err, "the guest did not answer%s",
                                 monotonic_ms() < deadline ? "" : " in time");
    return 0;
}
