#include "core/approvals.h"

#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "core/access.h"
#include "core/audit.h"
#include "core/redact.h"
#include "core/sandboxes.h"
#include "core/secrets.h"

/* An asker that has not looked for so long has gone. A settled one is kept for as long. */
#define ABSENCE_MS 60000
#define PENDING_PER_PROJECT 32
#define APPROVALS_MAX 512

struct approval {
    struct approval *next;
    enum approval_status status;
    json_t *shown;   /* without its status and text */
    json_t *for_log; /* without secrets */
    struct token asker;
    struct project project; /* only its id, name and team */
    int64_t deadline, seen_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;
static struct approval *approvals; /* the oldest first */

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

static json_t *show(const struct approval *approval, const struct token *token)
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

static void approval_free(struct approval **pointer)
{
    struct approval *approval = TAKE(*pointer);
    if (!approval)
        return;
    json_decref(approval->shown);
    json_decref(approval->for_log);
    free(approval);
}

static void remove_at(struct approval **link)
{
    struct approval *approval = *link;
    *link = approval->next;
    approval_free(&approval);
}

static int audit(struct core *core, const struct approval *approval, const struct token *token,
                 const char *action, const char *via, struct error *err)
{
    json_t *event = JSON("{ss ss*}", "action", action, "via", via);
    json_object_update(event, approval->for_log);
    return audit_append(core, token, &approval->project, event, err);
}

/* A yes that cannot be logged does not count. A no does. */
static int settle_locked(struct core *core, struct approval *approval, const struct token *token,
                         enum approval_status status, const char *via, struct error *err)
{
    static const char *const actions[] = {NULL, "approval.approve", "approval.deny",
                                          "approval.withdraw"};
    if (audit(core, approval, token, actions[status], via, err) < 0) {
        if (status == APPROVAL_APPROVED)
            return -1;
        log_line("%s by %s is not in the audit log: %s", actions[status], token->id, err->message);
    }
    approval->status = status;
    approval->seen_at = monotonic_ms();
    json_put_int(approval->shown, "answeredAt", epoch_ms());
    json_put_text(approval->shown, "via", via);
    pthread_cond_broadcast(&settled);
    return 0;
}

static void expire_locked(struct core *core)
{
    int64_t now = monotonic_ms();
    for (struct approval **link = &approvals; *link;) {
        struct approval *approval = *link;
        bool is_abandoned = now - approval->seen_at >= ABSENCE_MS;
        if (approval->status != APPROVAL_PENDING && is_abandoned) {
            remove_at(link);
            continue;
        }
        if (approval->status == APPROVAL_PENDING && (is_abandoned || now >= approval->deadline))
            settle_locked(core, approval, &approval->asker, APPROVAL_WITHDRAWN, "timeout",
                          &(struct error){0});
        link = &approval->next;
    }
}

static int make_room_locked(const char *project_id, struct error *err)
{
    struct approval **oldest_settled = NULL;
    int all = 0, pending_here = 0;
    for (struct approval **link = &approvals; *link; link = &(*link)->next, all++) {
        if ((*link)->status == APPROVAL_PENDING)
            pending_here += text_equal((*link)->project.id, project_id);
        else if (!oldest_settled)
            oldest_settled = link;
    }
    if (pending_here >= PENDING_PER_PROJECT || (all >= APPROVALS_MAX && !oldest_settled))
        return fail(err, 429, "quota_exceeded", "too many commands are waiting for approval");
    if (all >= APPROVALS_MAX)
        remove_at(oldest_settled);
    return 0;
}

static json_t *describe_for_log(struct core *core, const struct project *project,
                                const struct approval_wish *wish, const char *id, struct error *err)
{
    auto_view view = {0};
    if (sandbox_get(core, project->id, wish->sandbox, &view, err) < 0)
        return NULL;
    auto_json *sandbox_env = secrets_open(core, view.sandbox.id, view.sandbox.sealed_env, err);
    if (!sandbox_env)
        return NULL;
    auto_json *secrets = json_array();
    json_t *envs[] = {sandbox_env, (json_t *)wish->process.env}, *value;
    const char *name;
    for (size_t i = 0; i < ARRAY_LEN(envs); i++)
        json_object_foreach (envs[i], name, value)
            json_array_append(secrets, value);
    auto_json *argv = JSON("[s]", wish->process.command);
    json_array_extend(argv, (json_t *)wish->process.args);
    json_t *words = redact_arguments(argv, secrets);
    json_t *event = JSON("{ss ss ss sO so sb}", "approvalId", id, "sandbox", wish->sandbox,
                         "requester", wish->requester, "command", json_array_get(words, 0), "args",
                         words, "sudo", wish->process.sudo);
    json_array_remove(words, 0);
    return event;
}

static json_t *question_of(const struct project *project, const struct approval_wish *wish,
                           const char *id)
{
    const struct process_wish *process = &wish->process;
    json_t *shown = JSON("{ss ss ss ss so ss* so* sb ss* ss}", "id", id, "project", project->name,
                         "sandbox", wish->sandbox, "command", process->command, "args",
                         process->args ? json_deep_copy(process->args) : json_array(), "cwd",
                         process->cwd, "env", json_deep_copy(process->env), "sudo", process->sudo,
                         "stdin", wish->input, "requester", wish->requester);
    int64_t now = epoch_ms();
    json_put_int(shown, "createdAt", now);
    json_put_int(shown, "expiresAt", now + wish->timeout_ms);
    return shown;
}

json_t *approval_ask(struct core *core, const struct token *token, const struct project *project,
                     const struct approval_wish *wish, struct error *err)
{
    char id[ID_SIZE];
    id_generate("apr_", id);
    CLEANUP(approval_free) struct approval *approval = NEW(struct approval);
    *approval = (struct approval){.shown = question_of(project, wish, id),
                                  .asker = *token,
                                  .deadline = deadline_in(wish->timeout_ms),
                                  .seen_at = monotonic_ms()};
    TEXT_COPY(approval->project.id, project->id);
    TEXT_COPY(approval->project.name, project->name);
    TEXT_COPY(approval->project.team_id, project->team_id);
    auto_json *shown = show(approval, token);
    if (strlen(json_text_at(shown, "text")) > APPROVAL_TEXT_MAX) {
        error_set(err, 413, "payload_too_large",
                  "a command to approve can have %d KiB, with its variables and input",
                  (int)(APPROVAL_TEXT_MAX / KIB));
        return NULL;
    }
    approval->for_log = describe_for_log(core, project, wish, id, err);
    if (!approval->for_log)
        return NULL;

    HOLD(&lock);
    expire_locked(core);
    if (make_room_locked(project->id, err) < 0 ||
        audit(core, approval, token, "approval.ask", NULL, err) < 0)
        return NULL;
    struct approval **end = &approvals;
    while (*end)
        end = &(*end)->next;
    *end = TAKE(approval);
    return TAKE(shown);
}

json_t *approvals_list(struct core *core, const struct token *token)
{
    json_t *list = json_array();
    HOLD(&lock);
    expire_locked(core);
    for (const struct approval *approval = approvals; approval; approval = approval->next)
        if (approval->status == APPROVAL_PENDING && token_reaches(token, &approval->project))
            json_array_append_new(list, show(approval, token));
    return list;
}

static struct approval *find_locked(struct core *core, const struct token *token, const char *id,
                                    struct error *err)
{
    expire_locked(core);
    for (struct approval *approval = approvals; approval; approval = approval->next)
        if (text_equal(json_text_at(approval->shown, "id"), id) &&
            token_reaches(token, &approval->project))
            return approval;
    error_set(err, 404, "not_found", "there is no approval %.64s", id);
    return NULL;
}

json_t *approval_get(struct core *core, const struct token *token, const char *id, int64_t deadline,
                     struct error *err)
{
    HOLD(&lock);
    for (struct approval *approval; (approval = find_locked(core, token, id, err));) {
        if (approval->status == APPROVAL_PENDING && text_equal(approval->asker.id, token->id))
            approval->seen_at = monotonic_ms();
        if (approval->status != APPROVAL_PENDING || monotonic_ms() >= deadline)
            return show(approval, token);
        cond_wait_until(&settled, &lock, MIN(deadline, approval->deadline));
    }
    return NULL;
}

json_t *approval_settle(struct core *core, const struct token *token, const char *id,
                        enum approval_status status, const char *via, struct error *err)
{
    HOLD(&lock);
    struct approval *approval = find_locked(core, token, id, err);
    if (!approval)
        return NULL;
    if (text_equal(via, APPROVAL_VIA_ELICITATION) && !text_equal(approval->asker.id, token->id))
        error_set(err, 403, "forbidden", "only the token that asked can relay an answer");
    else if (approval->status != APPROVAL_PENDING)
        error_set(err, 409, "conflict", "the approval was answered or withdrawn already");
    else if (settle_locked(core, approval, token, status, via, err) == 0)
        return show(approval, token);
    return NULL;
}
