#include "engine/qmp.h"

#include "base/io.h"
#include "base/text.h"

#define REPLY_MS 60000
#define LINE_MAX_BYTES (64 * KIB)

static int send_command(struct machine *machine, const char *command, json_t *arguments, int fd,
                        struct error *err)
{
    auto_json *message = JSON("{ss so*}", "execute", command, "arguments", arguments);
    auto_buf text = {0};
    json_append(message, &text);
    int64_t deadline = deadline_in(REPLY_MS);
    int sent = fd < 0 ? io_write_all(machine->control_fd, buf_bytes(&text), deadline)
                      : io_send_fd(machine->control_fd, buf_bytes(&text), fd, deadline);
    return sent < 0 ? fail_internal(err, "send %s to QEMU: %m", command) : 0;
}

/* Returns the next message, or NULL; an error reply is a failure too. */
static json_t *receive(struct machine *machine, int64_t deadline, struct error *err)
{
    struct buf *input = &machine->control_input;
    const char *end;
    while (!(end = memchr(buf_text(input), '\n', input->len))) {
        if (input->len > LINE_MAX_BYTES ||
            io_read_some(machine->control_fd, input, 4 * KIB, deadline) <= 0)
            break;
    }
    if (!end || monotonic_ms() > deadline) {
        error_set(err, 500, "internal", "QEMU does not answer");
        return NULL;
    }
    size_t len = (size_t)(end - input->data) + 1;
    auto_json *message = json_parse_object(bytes_of(input->data, len));
    buf_consume(input, len);

    const json_t *refusal = json_object_get(message, "error");
    if (message && !refusal)
        return TAKE(message);
    error_set(err, 500, "internal", "QEMU says: %.300s",
              refusal ? json_text_at(refusal, "desc") : "something that is not JSON");
    return NULL;
}

int qmp_call_with_fd(struct machine *machine, const char *command, json_t *arguments, int fd,
                     struct error *err)
{
    if (send_command(machine, command, arguments, fd, err) < 0)
        return -1;
    for (int64_t deadline = deadline_in(REPLY_MS);;) {
        auto_json *message = receive(machine, deadline, err);
        if (!message)
            return fail_context(err, "%s", command);
        if (json_object_get(message, "return"))
            return 0;
    }
}

int qmp_call(struct machine *machine, const char *command, json_t *arguments, struct error *err)
{
    return qmp_call_with_fd(machine, command, arguments, -1, err);
}

/* Reads one message. The reply and the last event can come in either order. */
static int follow(struct machine *machine, struct qmp_migration *migration, int64_t deadline,
                  struct error *err)
{
    auto_json *message = receive(machine, deadline, err);
    if (!message)
        return -1;
    migration->has_begun |= json_object_get(message, "return") != NULL;
    if (!text_equal(json_text_at(message, "event"), "MIGRATION"))
        return 0;
    const char *status = json_text_at(json_object_get(message, "data"), "status");
    if (text_equal(status, "failed") || text_equal(status, "cancelled"))
        return fail_internal(err, "QEMU could not move the machine's state");
    migration->has_completed |= text_equal(status, "completed");
    return 0;
}

int qmp_begin_migration(struct machine *machine, const char *command, const char *uri,
                        struct qmp_migration *ret, struct error *err)
{
    *ret = (struct qmp_migration){0};
    if (send_command(machine, command, JSON("{ss}", "uri", uri), -1, err) < 0)
        return -1;
    for (int64_t deadline = deadline_in(REPLY_MS); !ret->has_begun;)
        if (follow(machine, ret, deadline, err) < 0)
            return fail_context(err, "%s", command);
    return 0;
}

int qmp_await_migration(struct machine *machine, struct qmp_migration *migration, struct error *err)
{
    for (int64_t deadline = deadline_in(REPLY_MS); !migration->has_completed;)
        if (follow(machine, migration, deadline, err) < 0)
            return -1;
    return 0;
}
