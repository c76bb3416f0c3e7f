#include "mcp/server.h"

#include <signal.h>

#include "base/text.h"
#include "base/thread.h"
#include "mcp/holdings.h"
#include "mcp/janitor.h"
#include "mcp/tools.h"

/* For calls whose effect we must learn. The janitor looks after any that take longer. */
#define ENDING_MS 30000
#define BATCH_MAX 64

#define VERSION_WITH_BATCHES "2025-03-26"
/* The newest first. Later ones have no `initialize`, and their clients fall back to it. */
static const char *const versions[] = {"2025-11-25", "2025-06-18", VERSION_WITH_BATCHES,
                                       "2024-11-05"};

/* Only the reader's thread changes this, and only before the first call. */
static struct {
    const struct grant *grant;
    const char *version; /* NULL until `initialize` */
    struct peer peer;
} server;

static json_t *initialize(const json_t *params)
{
    server.version = versions[0];
    for (size_t i = 0; i < ARRAY_LEN(versions); i++)
        if (text_equal(json_text_at(params, "protocolVersion"), versions[i]))
            server.version = versions[i];
    /* An empty object means forms, from before there were modes. */
    const json_t *modes = json_object_get(json_object_get(params, "capabilities"), "elicitation");
    server.peer.can_elicit =
        json_is_object(modes) && (json_object_get(modes, "form") || !json_object_get(modes, "url"));
    TEXT_COPY(server.peer.name, json_text_at(json_object_get(params, "clientInfo"), "name"));
    text_make_printable(server.peer.name);
    return JSON("{ss s{s{}} s{ss ss ss} so}", "protocolVersion", server.version, "capabilities",
                "tools", "serverInfo", "name", "sandlot", "title", "Sandlot", "version",
                SANDLOT_VERSION, "instructions", tools_instructions(server.grant));
}

static void call_tool(const json_t *id, const json_t *params, struct batch *batch)
{
    const json_t *arguments = json_object_get(params, "arguments");
    const struct mcp_tool *tool = tools_find(server.grant, json_text_at(params, "name"));
    struct error err;
    if (!tool) {
        error_set(&err, 404, "not_found", "there is no tool \"%.64s\"",
                  json_text_at(params, "name"));
        transport_refuse(batch, id, RPC_INVALID_PARAMS, err.message);
    } else if (arguments && !json_is_object(arguments) && !json_is_null(arguments)) {
        transport_refuse(batch, id, RPC_INVALID_PARAMS, "arguments must be an object");
    } else {
        calls_start(server.grant, &server.peer, tool, id, params, batch);
    }
}

static void serve_request(const json_t *id, const char *method, const json_t *params,
                          struct batch *batch)
{
    bool initializes = text_equal(method, "initialize"), lists = text_equal(method, "tools/list");
    if (text_equal(method, "ping"))
        transport_reply(batch, id, json_object());
    else if (!initializes && !lists && !text_equal(method, "tools/call"))
        transport_refuse(batch, id, RPC_METHOD_NOT_FOUND, "there is no such method");
    else if (initializes == (server.version != NULL))
        transport_refuse(batch, id, RPC_INVALID_REQUEST, "initialize must come first, and once");
    else if (initializes && !*json_text_at(params, "protocolVersion"))
        transport_refuse(batch, id, RPC_INVALID_PARAMS, "protocolVersion is required");
    else if (initializes)
        transport_reply(batch, id, initialize(params));
    else if (lists && *json_text_at(params, "cursor"))
        transport_refuse(batch, id, RPC_INVALID_PARAMS, "the list has only one page");
    else if (lists)
        transport_reply(batch, id, JSON("{so}", "tools", tools_describe(server.grant)));
    else
        call_tool(id, params, batch);
}

static void serve_message(const json_t *message, struct batch *batch)
{
    const json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *method = json_string_value(json_object_get(message, "method"));
    bool has_valid_id = json_is_string(id) || json_is_integer(id);
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        calls_take_response(message);
    else if (!method || (id && !has_valid_id) ||
             !text_equal(json_text_at(message, "jsonrpc"), "2.0"))
        transport_refuse(batch, has_valid_id ? id : NULL, RPC_INVALID_REQUEST,
                         "that is not a JSON-RPC 2.0 message");
    else if (id && params && !json_is_object(params) && !json_is_null(params))
        transport_refuse(batch, id, RPC_INVALID_PARAMS, "params must be an object");
    else if (id)
        serve_request(id, method, params, batch);
    else if (text_equal(method, "notifications/cancelled"))
        calls_cancel(json_object_get(params, "requestId"));
}

static void *read_messages(void *unused)
{
    for (json_t *message; (message = transport_receive()); json_decref(message)) {
        size_t count = json_array_size(message);
        if (count == 0 || count > BATCH_MAX || !server.version ||
            !text_equal(server.version, VERSION_WITH_BATCHES)) {
            serve_message(message, NULL);
            continue;
        }
        struct batch *batch = batch_new();
        for (size_t i = 0; i < count; i++)
            serve_message(json_array_get(message, i), batch);
        batch_release(batch);
    }
    return NULL;
}

int mcp_serve(const struct grant *grant, struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, TRANSPORT_CLOSED};
    sigset_t endings;
    sigemptyset(&endings);
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        sigaddset(&endings, numbers[i]);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);

    server.grant = grant;
    holdings_open(grant);
    if (janitor_start(grant, err) < 0)
        return -1;
    if (thread_start(read_messages, NULL, NULL) < 0)
        return fail_internal(err, "start a thread: %m");
    int ending;
    sigwait(&endings, &ending);

    /* Whoever will not wait may now end us, since the janitor goes on alone. */
    sigdelset(&endings, TRANSPORT_CLOSED);
    pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
    calls_end(deadline_in(ENDING_MS));
    return janitor_finish(err);
}
