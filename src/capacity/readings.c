#include "capacity/readings.h"

#include "base/text.h"
#include "capacity/stats.h"
#include "cluster/calls.h"
#include "cluster/roster.h"
#include "cluster/survey.h"

#define LIST "stats.list"
#define HISTORY "stats.history"
/* Each is somewhat longer than a node waits for its keepers. */
#define LIST_MS 2500
#define HISTORY_MS 4000

static json_t *answer_list(struct core *core, const json_t *request, struct error *err)
{
    return JSON("{so}", "sandboxes", stats_describe(core, json_object_get(request, "projects")));
}

static json_t *answer_history(struct core *core, const json_t *request, struct error *err)
{
    json_t *samples =
        stats_history(core, json_text_at(request, "session"), json_int_at(request, "since"));
    return JSON("{so*}", "samples", samples);
}

void readings_offer(void)
{
    node_offer(LIST, answer_list);
    node_offer(HISTORY, answer_history);
}

static int compare_ages(const void *first, const void *second)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    int64_t lead = json_int_at(a, "startedAt") - json_int_at(b, "startedAt");
    if (lead != 0)
        return lead < 0 ? -1 : 1;
    return strcmp(json_text_at(a, "sessionId"), json_text_at(b, "sessionId"));
}

static json_t *merge(const struct core *core, json_t *answers)
{
    auto_buf all = {0};
    const char *node_id;
    json_t *answer, *sandbox, *merged = json_array();
    size_t i;
    json_object_foreach (answers, node_id, answer) {
        struct node node = {0};
        roster_find(core, node_id, &node, &(struct error){0});
        json_array_foreach (json_object_get(answer, "sandboxes"), i, sandbox) {
            json_put_text(sandbox, "node", node_id);
            json_put_text(sandbox, "nodeName", node.name);
            buf_add(&all, &sandbox, sizeof(json_t *));
        }
    }
    json_t **sandboxes = (void *)all.data;
    size_t count = all.len / sizeof(json_t *);
    if (count > 0)
        qsort(sandboxes, count, sizeof(json_t *), compare_ages);
    for (i = 0; i < count; i++)
        json_array_append(merged, sandboxes[i]);
    return merged;
}

json_t *readings_of_projects(struct core *core, const json_t *project_ids, struct error *err)
{
    auto_json *request = JSON("{sO}", "projects", project_ids);
    auto_json *own = answer_list(core, request, err);
    if (!in_cluster(core))
        return TAKE(own);
    auto_json *silent = json_array();
    auto_json *answers = survey_others(core, LIST, request, deadline_in(LIST_MS), silent, err);
    if (!answers)
        return NULL;
    json_object_set(answers, core->node_id, own);
    return JSON("{so sO}", "sandboxes", merge(core, answers), "unreachableNodes", silent);
}

json_t *readings_of_session(const struct core *core, const struct session *session, int64_t since)
{
    if (session->stopped_at)
        return NULL;
    if (text_equal(session->node_id, core->node_id))
        return stats_history(core, session->id, since);
    struct error ignored;
    auto_json *answer =
        node_call(core, session->node_id, HISTORY,
                  JSON("{ss sI}", "session", session->id, "since", (json_int_t)since),
                  deadline_in(HISTORY_MS), &ignored);
    return answer ? json_incref(json_object_get(answer, "samples")) : json_array();
}
