#include "mcp/started.h"

#include "base/clock.h"
#include "base/text.h"
#include "mcp/janitor.h"

const char *const started_statuses[] = {"running", "exited", "lost", NULL};
const char *const started_streams[] = {"stdout", "stderr", NULL};

static bool is_lost(const struct error *err)
{
    return text_equal(err->code, "sandbox_stream_closed");
}

json_t *started_status(struct tool_call *call, const char *id, const char *path, int64_t deadline,
                       struct error *err)
{
    auto_json *reply = NULL;
    if (deadline) {
        call_begin_wait(call, "Waiting for the command", deadline);
        reply = client_call(&call->client, "GET", PATH("%s?wait=true", path), NULL, err);
        call_end_wait(call);
    }
    if (!reply && !(reply = client_call(&call->client, "GET", path, NULL, err)))
        return is_lost(err) ? JSON("{ss ss ss}", "commandId", id, "status", "lost", "note",
                                   "The sandbox ended before the command did.")
                            : NULL;
    const json_t *command = json_object_get(reply, "command");
    json_t *code = json_object_get(command, "exitCode");
    if (!json_is_integer(code))
        return JSON("{ss ss}", "commandId", id, "status", "running");
    janitor_forget(PATH("%s/kill", path));
    return JSON("{ss ss sO ss*}", "commandId", id, "status", "exited", "exitCode", code, "note",
                json_bool_at(command, "outputTruncated")
                    ? "The output passed the server's limit, and its end was dropped."
                    : NULL);
}

int started_read_logs(struct tool_call *call, const char *path, bool follows, output_sink *add,
                      void *sink, struct error *err)
{
    struct client_request request = {"GET", PATH("%s/logs%s", path, follows ? "" : "?follow=false"),
                                     NULL, STREAM_CBOR_TYPE};
    CLEANUP(stream_reader_free) struct stream_reader reader = {.client = &call->client};
    call_begin_wait(call, follows ? "The command is running" : "Reading the output", NO_DEADLINE);
    int found = client_send(&call->client, request, err);
    while (found >= 0 && (found = stream_next(&reader, err)) > 0)
        if (reader.type != STREAM_COMMAND)
            add(sink, reader.type, reader.data);
    call_end_wait(call);
    return found < 0 && !is_lost(err) ? -1 : 0;
}

int started_signal(struct tool_call *call, const char *path, int signal, struct error *err)
{
    auto_json *reply = client_call(&call->client, "POST", PATH("%s/kill", path),
                                   JSON("{si}", "signal", signal), err);
    return reply || err->status == 410 ? 0 : -1;
}
