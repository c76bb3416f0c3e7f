#include "sandbox/commands.h"

#include "base/io.h"
#include "base/text.h"
#include "cluster/roster.h"
#include "peer/peers.h"
#include "sandbox/retention.h"
#include "storage/replicas.h"

#define RECORD_PATH(core, session_id, id)                                                          \
    PATH("%s/%s", HOME_SESSION(&(core)->host.home, session_id), id)

void command_close(struct command *command)
{
    record_close(&command->record);
    link_close(&command->link);
}

#define LOST "the sandbox ended before the command did"

int command_start(struct core *core, const struct session *session, const char *id, json_t *request,
                  struct command *ret, struct error *err)
{
    json_t *args = json_copy(json_object_get(request, "argv"));
    json_t *description = JSON("{ss sO so ss ss sI}", "id", id, "name", json_array_get(args, 0),
                               "args", args, "cwd", json_text_at(request, "cwd"), "sessionId",
                               session->id, "startedAt", (json_int_t)epoch_ms());
    json_array_remove(args, 0);
    json_object_update_new(request,
                           JSON("{ss ss so}", "op", "run", "id", id, "description", description));
    if (keeper_request(core, session->id, request, &ret->link, err) < 0)
        return -1;

    auto_json *reply = link_receive(&ret->link, deadline_in(GUEST_REPLY_MS), err);
    const char *path = RECORD_PATH(core, session->id, id);
    if (record_open(path, &ret->record) < 0) {
        if (reply)
            return fail(err, 400, "internal", "the command runs, but its record does not open: %m");
        return -1;
    }
    /* With a record the command may have run, so the answer must not make a client repeat it. */
    if (!reply && !ret->record.status.exited)
        return err->status == 400 ? -1 : fail(err, 400, "sandbox_lost", LOST);
    ret->following = true;
    return 0;
}

int commands_fetch(struct core *core, const struct session *session, struct error *err)
{
    if (retention_check_logs(session, err) < 0)
        return -1;
    if (!in_cluster(core))
        return 0;
    if (*session->object)
        return replicas_fetch_logs(core, session, err);
    if (text_equal(session->node_id, core->node_id))
        return 0;
    struct node node;
    int found = roster_find(core, session->node_id, &node, err);
    if (found == 0)
        return fail(err, 404, "logs_expired",
                    "the commands of %s were only on a node that has been removed", session->id);
    return found < 0 ? -1
                     : fail(err, 503, NODE_UNREACHABLE,
                            "the commands of %s are only on node %s, which cannot be reached",
                            session->id, node.id);
}

int command_open(struct core *core, const struct session *session, const char *id,
                 struct command *ret, struct error *err)
{
    errno = ENOENT;
    if (id_is_valid(COMMAND_ID_PREFIX, id) &&
        record_open(RECORD_PATH(core, session->id, id), &ret->record) == 0)
        return 0;
    if (errno == ENOENT)
        return fail_missing(err, "there is no command %.64s", id);
    return fail_internal(err, "read the record of %s: %m", id);
}

static int by_start(const void *a, const void *b)
{
    int64_t first = json_int_at(((const struct record_reader *)a)->description, "startedAt");
    int64_t second = json_int_at(((const struct record_reader *)b)->description, "startedAt");
    return (first > second) - (first < second);
}

json_t *commands_list(struct core *core, const struct session *session,
                      json_t *(*shape)(const struct record_reader *))
{
    auto_strings names = {0};
    dir_list(HOME_SESSION(&core->host.home, session->id), &names);
    auto_free struct record_reader *records = must(calloc(names.count + 1, sizeof *records));
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (id_is_valid(COMMAND_ID_PREFIX, names.items[i]) &&
            record_open(RECORD_PATH(core, session->id, names.items[i]), &records[count]) == 0)
            fd_drop(&records[count++].output.fd);
    qsort(records, count, sizeof *records, by_start);

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(list, shape(&records[i]));
        record_close(&records[i]);
    }
    return list;
}

/* Takes `request`, and adds the command's id to it. */
static int ask(struct core *core, const struct command *command, json_t *request,
               struct frame_reader *ret_link, struct error *err)
{
    const json_t *description = command->record.description;
    json_put_text(request, "id", json_text_at(description, "id"));
    return keeper_request(core, json_text_at(description, "sessionId"), request, ret_link, err);
}

int command_follow(struct core *core, struct command *command, struct error *err)
{
    if (command->record.status.exited || command->following)
        return 0;
    auto_json *reply = ask(core, command, JSON("{ss}", "op", "follow"), &command->link, err) < 0
                           ? NULL
                           : link_receive(&command->link, deadline_in(KEEPER_REPLY_MS), err);
    command->following = reply != NULL;
    return reply || err->status == 410 ? 0 : -1;
}

int command_next(struct command *command, int64_t deadline, struct frame *ret_output,
                 struct error *err)
{
    struct record_reader *record = &command->record;
    for (;;) {
        /* The status is read first: if it says "exited", the output that follows is all of it. */
        int found = ret_output ? frame_next(&record->output, ret_output) : 0;
        if (found == 0 && !record->status.exited)
            found = record_refresh_status(record);
        if (found == 0 && ret_output)
            found = record_read(record, ret_output);
        if (found != 0)
            return found > 0 ? COMMAND_OUTPUT : fail_internal(err, "read the command's record: %m");
        if (record->status.exited)
            return COMMAND_EXITED;
        if (!command->following)
            return fail(err, 410, "sandbox_stream_closed", LOST);

        buf_clear(&command->link.data);
        ssize_t n = io_read_some(command->link.fd, &command->link.data, 4 * KIB, deadline);
        command->following = n > 0 || (n < 0 && errno == ETIMEDOUT);
        if (command->following && monotonic_ms() >= deadline)
            return COMMAND_QUIET;
    }
}

int command_signal(struct core *core, struct command *command, int64_t signal, struct error *err)
{
    if (command->record.status.exited)
        return 0;
    auto_link link = link_over(-1);
    json_t *request = JSON("{ss sI}", "op", "signal", "signal", (json_int_t)signal);
    if (ask(core, command, request, &link, err) < 0)
        return -1;
    auto_json *reply = link_receive(&link, deadline_in(KEEPER_REPLY_MS), err);
    return reply ? 0 : -1;
}

int command_write_stdin(struct core *core, struct command *command, struct stdin_write *write,
                        struct error *err)
{
    if (command->record.status.exited)
        return fail(err, 404, "command_not_found_or_exited", "the command has exited");
    json_t *request = JSON("{ss sb}", "op", "stdin", "close", write->close);
    if (write->offset >= 0)
        json_put_int(request, "offset", write->offset);
    auto_link link = link_over(-1);
    if (ask(core, command, request, &link, err) < 0 || link_send_data(&link, write->data, err) < 0)
        return -1;
    auto_json *reply = link_receive(&link, deadline_in(GUEST_REPLY_MS), err);
    if (!reply)
        return -1;
    write->total = json_int_at(reply, "bytesWritten");
    write->stalled = json_bool_at(reply, "stalled");
    return 0;
}
