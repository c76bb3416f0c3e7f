#include "mcp/calls.h"

#include "base/text.h"
#include "base/thread.h"
#include "mcp/tools.h"

#define CALLS_MAX 32
#define PROGRESS_MS 2000
#define ANSWER_FIELD "approve"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t emptied = PTHREAD_COND_INITIALIZER;
static struct tool_call *calls;
static int threads; /* a call's thread outlasts its place in the list */
static bool is_ending;

const char *call_text(const struct tool_call *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

int64_t call_int(const struct tool_call *call, const char *name, int64_t fallback)
{
    return json_object_get(call->arguments, name) ? json_int_at(call->arguments, name) : fallback;
}

int call_check(const struct tool_call *call, struct error *err)
{
    return call->is_cancelled ? fail(err, CLIENT_INTERRUPTED, "cancelled", "the call was cancelled")
                              : 0;
}

void call_begin_wait(struct tool_call *call, const char *activity, int64_t deadline)
{
    call->activity = activity;
    call->patience = deadline;
}

void call_end_wait(struct tool_call *call)
{
    call->patience = 0;
}

static int watch(void *watcher, struct error *err)
{
    struct tool_call *call = watcher;
    int64_t now = monotonic_ms();
    if (call->progress_token && !call->is_cancelled && now >= call->progress_at) {
        call->progress_at = now + PROGRESS_MS;
        transport_send(JSON("{ss s{sO sI ss}}", "method", "notifications/progress", "params",
                            "progressToken", call->progress_token, "progress",
                            (json_int_t)((now - call->started_at) / 1000), "message",
                            call->activity));
    }
    if (!call->patience)
        return 0;
    if (now >= call->patience || call->elicited != ELICITED_NOTHING)
        return fail(err, CLIENT_INTERRUPTED, "interrupted", "the wait is over");
    return call_check(call, err);
}

void call_elicit(struct tool_call *call, const char *message)
{
    /* From 1, since a widely used client ignores the cancellation of request 0. */
    static _Atomic int64_t questions;
    int64_t id = ++questions;
    call->question = id;
    /* A form without fields would do, but some clients accept those unasked. */
    json_t *schema =
        JSON("{ss s{s{ss ss sb}} s[s]}", "type", "object", "properties", ANSWER_FIELD, "type",
             "boolean", "title", "Run this command", "default", false, "required", ANSWER_FIELD);
    transport_send(JSON("{sI ss s{ss so}}", "id", (json_int_t)id, "method", "elicitation/create",
                        "params", "message", message, "requestedSchema", schema));
}

static enum elicited close_question(struct tool_call *call, int64_t *ret_open)
{
    HOLD(&lock);
    *ret_open = atomic_exchange(&call->question, 0);
    return atomic_exchange(&call->elicited, ELICITED_NOTHING);
}

enum elicited call_end_eliciting(struct tool_call *call)
{
    int64_t open;
    enum elicited answer = close_question(call, &open);
    if (open)
        transport_send(JSON("{ss s{sI ss}}", "method", "notifications/cancelled", "params",
                            "requestId", (json_int_t)open, "reason", "the question is closed"));
    return answer;
}

void calls_take_response(const json_t *response)
{
    int64_t id = json_int_at(response, "id");
    const json_t *result = json_object_get(response, "result");
    bool is_yes = text_equal(json_text_at(result, "action"), "accept") &&
                  json_bool_at(json_object_get(result, "content"), ANSWER_FIELD);
    HOLD(&lock);
    for (struct tool_call *call = calls; call && id != 0; call = call->next) {
        if (call->question != id)
            continue;
        call->question = 0;
        /* An error says that the client could not ask, which leaves the dashboard. */
        if (result)
            call->elicited = is_yes ? ELICITED_YES : ELICITED_NO;
    }
}

static json_t *error_result(const char *message)
{
    return JSON("{s[{ss ss}] sb}", "content", "type", "text", "text", message, "isError", true);
}

static json_t *carry_out(struct tool_call *call)
{
    struct error err;
    if (schema_check(call->tool->arguments, call->grant, call->arguments, &err) < 0 ||
        grant_connect(call->grant, &call->client, &err) < 0)
        return error_result(err.message);
    call->client.watch = watch;
    call->client.watcher = call;
    json_t *outcome = call->tool->run(call, &err);
    if (!outcome)
        return error_result(err.message);
    /* As text too, for clients that know no structured content. */
    auto_free char *text = must(json_dumps(outcome, JSON_COMPACT));
    return JSON("{s[{ss ss} O*] so}", "content", "type", "text", "text", text, call->attachment,
                "structuredContent", outcome);
}

static void delist(struct tool_call *call)
{
    HOLD(&lock);
    struct tool_call **link = &calls;
    while (*link && *link != call)
        link = &(*link)->next;
    if (*link)
        *link = call->next;
}

/* Takes `result`. The call leaves the list first, since its id may come again once it is answered.
 */
static void finish(struct tool_call *call, json_t *result)
{
    delist(call);
    if (call->is_cancelled)
        json_decref(result);
    else
        transport_reply(call->batch, call->id, result);
    batch_release(call->batch);
    client_close(&call->client);
    json_decref(call->arguments);
    json_decref(call->attachment);
    json_decref(call->id);
    json_decref(call->progress_token);
    free(call);
    HOLD(&lock);
    if (--threads == 0)
        pthread_cond_broadcast(&emptied);
}

static void *run_call(void *call)
{
    finish(call, carry_out(call));
    return NULL;
}

/* Returns how many threads there are with its own. */
static int enlist(struct tool_call *call)
{
    HOLD(&lock);
    call->is_cancelled = is_ending;
    call->next = calls;
    calls = call;
    return ++threads;
}

static bool is_in_flight(const json_t *id)
{
    HOLD(&lock);
    for (const struct tool_call *call = calls; call; call = call->next)
        if (json_equal(call->id, id))
            return true;
    return false;
}

void calls_start(const struct grant *grant, const struct peer *peer, const struct mcp_tool *tool,
                 const json_t *id, const json_t *params, struct batch *batch)
{
    if (is_in_flight(id)) {
        transport_refuse(batch, id, RPC_INVALID_REQUEST, "a call with that id is in flight");
        return;
    }
    json_t *arguments = json_object_get(params, "arguments");
    json_t *token = json_object_get(json_object_get(params, "_meta"), "progressToken");
    struct tool_call *call = NEW(struct tool_call);
    call->grant = grant;
    call->peer = peer;
    call->tool = tool;
    call->arguments = json_is_object(arguments) ? json_incref(arguments) : json_object();
    call->activity = tool->title;
    call->id = json_incref((json_t *)id);
    if (json_is_string(token) || json_is_integer(token))
        call->progress_token = json_incref(token);
    call->batch = batch_hold(batch);
    call->started_at = monotonic_ms();
    call->progress_at = deadline_in(PROGRESS_MS);
    if (enlist(call) > CALLS_MAX || call->is_cancelled || thread_start(run_call, call, NULL) < 0)
        finish(call, error_result("too many calls are in flight; wait for one to end"));
}

void calls_cancel(const json_t *id)
{
    HOLD(&lock);
    for (struct tool_call *call = calls; call; call = call->next)
        if (json_equal(call->id, id))
            call->is_cancelled = true;
}

void calls_end(int64_t deadline)
{
    HOLD(&lock);
    is_ending = true;
    for (struct tool_call *call = calls; call; call = call->next)
        call->is_cancelled = true;
    while (threads > 0 && cond_wait_until(&emptied, &lock, deadline))
        continue;
}
