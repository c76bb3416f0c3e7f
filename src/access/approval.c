#include "access/approval.h"

#include "access/access.h"
#include "access/audit.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"

#define PENDING_PER_PROJECT 32

void approval_free(struct approval **list)
{
    while (*list) {
        struct approval *approval = *list;
        *list = approval->next;
        json_decref(approval->shown);
        json_decref(approval->for_log);
        free(approval);
    }
}

static void add_visible(struct buf *out, struct bytes text)
{
    uint32_t c;
    for (struct bytes from = text; utf8_take(&text, &c); from = text) {
        if (c != '\t' && character_is_invisible(c))
            buf_printf(out, "<U+%04X>", c);
        else
            buf_add(out, from.at, from.len - text.len);
    }
}

/* Each of several lines gets a bar, so that none can pass for a label, and the count is told. */
static void add_part(struct buf *out, const char *label, const char *value)
{
    size_t lines = 1;
    for (const char *at = value; (at = strchr(at, '\n')); at++)
        lines++;
    add_visible(out, bytes_of_text(label));
    if (lines > 1)
        buf_printf(out, " (%zu lines):\n", lines);
    for (size_t i = 0; i < lines; i++) {
        size_t len = strcspn(value, "\n");
        buf_add_text(out, lines > 1 ? "  | " : ": ");
        add_visible(out, bytes_of(value, len));
        buf_add_text(out, "\n");
        value += len + 1;
    }
}

/* All that decides what runs, for a person to read. */
static void describe(const json_t *shown, struct buf *out)
{
    add_part(out, "Asked by", json_text_at(shown, "requester"));
    add_part(out, "Sandbox", json_text_at(shown, "sandbox"));
    add_part(out, "User", json_bool_at(shown, "sudo") ? "root" : "the default");
    if (json_object_get(shown, "cwd"))
        add_part(out, "Folder", json_text_at(shown, "cwd"));
    add_part(out, "Program", json_text_at(shown, "command"));
    size_t i;
    const char *name;
    json_t *value;
    json_array_foreach (json_object_get(shown, "args"), i, value)
        add_part(out, "Argument", json_string_value(value));
    json_object_foreach (json_object_get(shown, "env"), name, value) {
        auto_json *pair = json_sprintf("%s=%s", name, json_string_value(value));
        add_part(out, "Variable", json_string_value(pair));
    }
    if (json_object_get(shown, "stdin"))
        add_part(out, "Input", json_text_at(shown, "stdin"));
}

json_t *approval_show(const struct approval *approval, const struct token *token)
{
    static const char *const statuses[] = {"pending", "approved", "denied", "withdrawn"};
    json_t *shown = must(json_copy(approval->shown));
    json_put_text(shown, "status", statuses[approval->status]);
    /* A reader sees no other command's variables or input either. */
    if (!token_may_write(token)) {
        json_object_del(shown, "env");
        json_object_del(shown, "stdin");
        return shown;
    }
    auto_buf text = {0};
    describe(shown, &text);
    json_put_text(shown, "text", buf_text(&text));
    return shown;
}

json_t *approval_show_pending(const struct approval *list, const struct token *token)
{
    json_t *shown = json_array();
    for (const struct approval *it = list; it; it = it->next)
        if (it->status == APPROVAL_PENDING && token_reaches(token, &it->project))
            json_array_append_new(shown, approval_show(it, token));
    return shown;
}

void *approval_missing(const char *id, struct error *err)
{
    error_set(err, 404, "not_found", "there is no approval %.64s", id);
    return NULL;
}

static int audit(struct core *core, const struct approval *approval, const struct token *token,
                 const char *action, const char *via, struct error *err)
{
    json_t *event = JSON("{ss ss*}", "action", action, "via", via);
    json_object_update(event, approval->for_log);
    return audit_append(core, token, &approval->project, event, err);
}

int approval_admit(struct core *core, const struct approval *list, const struct approval *approval,
                   struct error *err)
{
    int pending = 0, pending_here = 0;
    for (const struct approval *it = list; it; it = it->next) {
        if (it->status != APPROVAL_PENDING)
            continue;
        pending++;
        pending_here += text_equal(it->project.id, approval->project.id);
    }
    if (pending_here >= PENDING_PER_PROJECT || pending >= APPROVALS_MAX)
        return fail(err, 429, "quota_exceeded", "too many commands are waiting for approval");
    return audit(core, approval, &approval->asker, "approval.ask", NULL, err);
}

/* A yes that cannot be logged does not count. A no does. */
int approval_answer(struct core *core, struct approval *approval, const struct token *token,
                    enum approval_status status, const char *via, struct error *err)
{
    static const char *const actions[] = {NULL, "approval.approve", "approval.deny",
                                          "approval.withdraw"};
    if (text_equal(via, APPROVAL_VIA_ELICITATION) && !text_equal(approval->asker.id, token->id))
        return fail(err, 403, "forbidden", "only the token that asked can relay an answer");
    if (approval->status != APPROVAL_PENDING)
        return fail(err, 409, "conflict", "the approval was answered or withdrawn already");
    if (audit(core, approval, token, actions[status], via, err) < 0) {
        if (status == APPROVAL_APPROVED)
            return -1;
        log_line("%s by %s is not in the audit log: %s", actions[status], token->id, err->message);
    }
    approval->status = status;
    json_put_int(approval->shown, "answeredAt", epoch_ms());
    json_put_text(approval->shown, "via", via);
    return 0;
}

void approval_time_out(struct core *core, struct approval *approval)
{
    approval_answer(core, approval, &approval->asker, APPROVAL_WITHDRAWN, "timeout",
                    &(struct error){0});
}
