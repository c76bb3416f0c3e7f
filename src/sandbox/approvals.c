#include "sandbox/approvals.h"

#include "access/access.h"
#include "access/approval.h"
#include "access/questions.h"
#include "base/text.h"
#include "core/secrets.h"
#include "sandbox/redact.h"
#include "sandbox/sandboxes.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;
static struct approval *approvals; /* the oldest first */

static void remove_at(struct approval **link)
{
    struct approval *approval = *link;
    *link = TAKE(approval->next);
    approval_free(&approval);
}

static void announce_locked(struct approval *approval)
{
    approval->seen_at = monotonic_ms();
    pthread_cond_broadcast(&settled);
}

static void expire_locked(struct core *core)
{
    int64_t now = monotonic_ms();
    for (struct approval **link = &approvals; *link;) {
        struct approval *approval = *link;
        bool is_abandoned = now - approval->seen_at >= APPROVAL_ABSENCE_MS;
        if (approval->status != APPROVAL_PENDING && is_abandoned) {
            remove_at(link);
            continue;
        }
        if (approval->status == APPROVAL_PENDING && (is_abandoned || now >= approval->deadline)) {
            approval_time_out(core, approval);
            announce_locked(approval);
        }
        link = &approval->next;
    }
}

static void make_room_locked(void)
{
    struct approval **oldest_settled = NULL;
    int all = 0;
    for (struct approval **link = &approvals; *link; link = &(*link)->next, all++)
        if ((*link)->status != APPROVAL_PENDING && !oldest_settled)
            oldest_settled = link;
    if (all >= APPROVALS_MAX && oldest_settled)
        remove_at(oldest_settled);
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
    id_generate(APPROVAL_ID_PREFIX, id);
    auto_approval approval = NEW(struct approval);
    *approval = (struct approval){.shown = question_of(project, wish, id),
                                  .asker = *token,
                                  .deadline = deadline_in(wish->timeout_ms),
                                  .seen_at = monotonic_ms()};
    TEXT_COPY(approval->project.id, project->id);
    TEXT_COPY(approval->project.name, project->name);
    TEXT_COPY(approval->project.team_id, project->team_id);
    auto_json *shown = approval_show(approval, token);
    if (strlen(json_text_at(shown, "text")) > APPROVAL_TEXT_MAX) {
        error_set(err, 413, "payload_too_large",
                  "a command to approve can have %d KiB, with its variables and input",
                  (int)(APPROVAL_TEXT_MAX / KIB));
        return NULL;
    }
    approval->for_log = describe_for_log(core, project, wish, id, err);
    if (!approval->for_log)
        return NULL;
    if (in_cluster(core))
        return questions_add(core, approval, err) < 0 ? NULL : TAKE(shown);

    HOLD(&lock);
    expire_locked(core);
    if (approval_admit(core, approvals, approval, err) < 0)
        return NULL;
    make_room_locked();
    struct approval **end = &approvals;
    while (*end)
        end = &(*end)->next;
    *end = TAKE(approval);
    return TAKE(shown);
}

json_t *approvals_list(struct core *core, const struct token *token, struct error *err)
{
    if (in_cluster(core))
        return questions_list(core, token, err);
    HOLD(&lock);
    expire_locked(core);
    return approval_show_pending(approvals, token);
}

static struct approval *find_locked(struct core *core, const struct token *token, const char *id,
                                    struct error *err)
{
    expire_locked(core);
    for (struct approval *approval = approvals; approval; approval = approval->next)
        if (text_equal(json_text_at(approval->shown, "id"), id) &&
            token_reaches(token, &approval->project))
            return approval;
    return approval_missing(id, err);
}

json_t *approval_get(struct core *core, const struct token *token, const char *id, int64_t deadline,
                     struct error *err)
{
    if (in_cluster(core))
        return questions_get(core, token, id, deadline, err);
    HOLD(&lock);
    for (struct approval *approval; (approval = find_locked(core, token, id, err));) {
        if (approval->status == APPROVAL_PENDING && text_equal(approval->asker.id, token->id))
            approval->seen_at = monotonic_ms();
        if (approval->status != APPROVAL_PENDING || monotonic_ms() >= deadline)
            return approval_show(approval, token);
        cond_wait_until(&settled, &lock, MIN(deadline, approval->deadline));
    }
    return NULL;
}

json_t *approval_settle(struct core *core, const struct token *token, const char *id,
                        enum approval_status status, const char *via, struct error *err)
{
    if (in_cluster(core))
        return questions_settle(core, token, id, status, via, err);
    HOLD(&lock);
    struct approval *approval = find_locked(core, token, id, err);
    if (!approval || approval_answer(core, approval, token, status, via, err) < 0)
        return NULL;
    announce_locked(approval);
    return approval_show(approval, token);
}
