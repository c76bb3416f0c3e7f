#include "api/fields.h"
#include "api/handlers.h"
#include "base/text.h"
#include "sandbox/approvals.h"

#define DEFAULT_TIMEOUT_MS (INT64_C(10) * 60000)
#define TIMEOUT_MAX_MS (INT64_C(24) * 3600000)
#define REQUESTER_MAX 200
/* How long a wait stays silent. A write is also how we learn that its caller has gone. */
#define FILLER_MS 10000

static int reply_with(struct call *call, json_t *approval)
{
    return approval ? call_reply(call, JSON("{so}", "approval", approval)) : -1;
}

int handle_approval_ask(struct call *call, struct error *err)
{
    struct approval_wish wish = {.requester = call->token.name, .timeout_ms = DEFAULT_TIMEOUT_MS};
    const struct field fields[] = {
        {"sandbox", FIELD_NAME, &wish.sandbox, 1, NAME_SIZE - 1},
        {"command", FIELD_TEXT, &wish.process.command, 1, FIELD_STRING_MAX},
        {"args", FIELD_ARGS, &wish.process.args, 0, 0},
        {"cwd", FIELD_TEXT, &wish.process.cwd, 0, PATH_MAX - 1},
        {"env", FIELD_ENV, &wish.process.env, 0, 0},
        {"sudo", FIELD_BOOL, &wish.process.sudo, 0, 0},
        {"stdin", FIELD_TEXT, &wish.input, 0, INT32_MAX},
        {"requester", FIELD_TEXT, &wish.requester, 1, REQUESTER_MAX},
        {"timeout", FIELD_INT, &wish.timeout_ms, 1000, TIMEOUT_MAX_MS},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!wish.sandbox || !wish.process.command)
        return fail_input(err, "%s is required", wish.sandbox ? "command" : "sandbox");
    return reply_with(call, approval_ask(call->core, &call->token, &call->project, &wish, err));
}

int handle_approval_list(struct call *call, struct error *err)
{
    json_t *pending = approvals_list(call->core, &call->token, err);
    return pending ? call_reply(call, JSON("{so}", "approvals", pending)) : -1;
}

static bool is_pending(const json_t *approval)
{
    return text_equal(json_text_at(approval, "status"), "pending");
}

static int poll_answer(void *context, json_t **ret)
{
    struct call *call = context;
    auto_json *approval = approval_get(call->core, &call->token, call->params[0],
                                       deadline_in(FILLER_MS), &(struct error){0});
    if (!approval || is_pending(approval))
        return approval ? 0 : -1;
    *ret = JSON("{sO}", "approval", approval);
    return 1;
}

int handle_approval_get(struct call *call, struct error *err)
{
    bool wait = false;
    if (call_query_flag(call, "wait", &wait, err) < 0)
        return -1;
    auto_json *approval = approval_get(call->core, &call->token, call->params[0],
                                       wait ? deadline_in(FILLER_MS) : 0, err);
    if (!wait || !is_pending(approval))
        return reply_with(call, TAKE(approval));
    call_reply_when_ready(call, poll_answer, call);
    return 0;
}

static int settle(struct call *call, enum approval_status status, const char *via,
                  struct error *err)
{
    if (!via)
        via = call->is_signed_in ? "dashboard" : "api";
    return reply_with(call,
                      approval_settle(call->core, &call->token, call->params[0], status, via, err));
}

int handle_approval_answer(struct call *call, struct error *err)
{
    bool approved = false;
    const char *via = NULL;
    const struct field fields[] = {
        {"approved", FIELD_BOOL, &approved, 0, 0},
        {"via", FIELD_TEXT, &via, 1, WORD_SIZE - 1},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!json_is_boolean(json_object_get(call->body, "approved")))
        return fail_input(err, "approved is required");
    if (via && (call->is_signed_in || !text_equal(via, APPROVAL_VIA_ELICITATION)))
        return fail_input(err, "via can only be \"" APPROVAL_VIA_ELICITATION "\", from the asker");
    return settle(call, approved ? APPROVAL_APPROVED : APPROVAL_DENIED, via, err);
}

int handle_approval_withdraw(struct call *call, struct error *err)
{
    if (fields_decode(call->body, NULL, 0, err) < 0)
        return -1;
    return settle(call, APPROVAL_WITHDRAWN, NULL, err);
}
