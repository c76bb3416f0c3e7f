#include "mcp/consent.h"

#include "base/clock.h"
#include "base/text.h"
#include "mcp/janitor.h"

#define APPROVALS "/sandlot/v1/approvals"

static json_t *request(struct tool_call *call, const char *method, const char *path, json_t *body,
                       struct error *err)
{
    auto_json *reply = client_call(&call->client, method, path, body, err);
    return json_incref(json_object_get(reply, "approval"));
}

/* The daemon decides which answer came first, and has logged it by the time that it tells. */
static json_t *await_answer(struct tool_call *call, const char *path, const char *text,
                            struct error *err)
{
    if (call->peer->can_elicit) {
        auto_json *message = json_sprintf("May this command run in a sandbox?\n\n%s", text);
        call_elicit(call, json_string_value(message));
    }
    call_begin_wait(call, "Waiting for approval, which `sandlot dashboard` can give", NO_DEADLINE);
    json_t *approval = request(call, "GET", PATH("%s?wait=true", path), NULL, err);
    call_end_wait(call);
    enum elicited answer = call_end_eliciting(call);
    if (approval || answer == ELICITED_NOTHING || call_check(call, err) < 0)
        return approval;
    approval =
        request(call, "POST", PATH("%s/answer", path),
                JSON("{sb ss}", "approved", answer == ELICITED_YES, "via", "elicitation"), err);
    return approval || err->status != 409 ? approval : request(call, "GET", path, NULL, err);
}

static int judge(const json_t *approval, struct error *err)
{
    const char *status = json_text_at(approval, "status");
    if (text_equal(status, "approved"))
        return 0;
    if (text_equal(status, "denied"))
        return fail(err, 403, "denied",
                    "the user refused it. Ask them what to do, and do not try another way");
    if (text_equal(json_text_at(approval, "via"), "timeout"))
        return fail(err, 403, "denied",
                    "nobody approved it in time. The user can answer in `sandlot dashboard`");
    return fail(err, 403, "denied", "the request for approval was withdrawn");
}

int consent_obtain(struct tool_call *call, const char *sandbox, const json_t *process,
                   struct error *err)
{
    json_t *question = JSON("{ss ss sI}", "sandbox", sandbox, "requester",
                            *call->peer->name ? call->peer->name : "an MCP client", "timeout",
                            (json_int_t)call->grant->approval_ms);
    json_object_update(question, (json_t *)process);
    auto_json *asked = request(call, "POST", APPROVALS, question, err);
    if (!asked)
        return fail_context(err, "the command did not run");
    const char *path = API_PATH(APPROVALS "/", json_text_at(asked, "id"), "");
    janitor_note_request("DELETE", path, NULL);
    auto_json *answered = await_answer(call, path, json_text_at(asked, "text"), err);
    if (!answered)
        json_decref(request(call, "DELETE", path, NULL, &(struct error){0}));
    janitor_forget(path);
    return answered && judge(answered, err) == 0 ? 0 : fail_context(err, "the command did not run");
}
