#include "cluster/survey.h"

#include "cluster/calls.h"
#include "cluster/roster.h"

#define ASKERS_MAX 64

struct survey {
    const struct core *core;
    const char *operation;
    int64_t deadline;
    pthread_mutex_t lock; /* guards all below */
    json_t *requests, *answers;
    void *next; /* among the requests */
};

static json_t *take_request(struct survey *survey, const char **ret_node_id)
{
    HOLD(&survey->lock);
    void *it = survey->next;
    if (!it || monotonic_ms() >= survey->deadline)
        return NULL;
    survey->next = json_object_iter_next(survey->requests, it);
    *ret_node_id = json_object_iter_key(it);
    return must(json_deep_copy(json_object_iter_value(it)));
}

static void *ask(void *context)
{
    struct survey *survey = context;
    const char *id;
    for (json_t *request; (request = take_request(survey, &id));) {
        struct error ignored;
        json_t *answer =
            node_call(survey->core, id, survey->operation, request, survey->deadline, &ignored);
        HOLD(&survey->lock);
        if (answer)
            json_object_set_new(survey->answers, id, answer);
    }
    return NULL;
}

json_t *survey_some(const struct core *core, const char *operation, const json_t *requests,
                    int64_t deadline)
{
    struct survey survey = {core, operation, deadline, PTHREAD_MUTEX_INITIALIZER};
    survey.requests = (json_t *)requests;
    survey.answers = json_object();
    survey.next = json_object_iter(survey.requests);
    /* This thread is one of the askers, so it does not matter how many others start. */
    pthread_t others[ASKERS_MAX - 1];
    size_t wanted = MIN(json_object_size(requests), ASKERS_MAX), count = 0;
    while (count + 1 < wanted && thread_start(ask, &survey, &others[count]) == 0)
        count++;
    ask(&survey);
    while (count > 0)
        pthread_join(others[--count], NULL);
    return survey.answers;
}

json_t *survey_others(const struct core *core, const char *operation, const json_t *request,
                      int64_t deadline, json_t *silent, struct error *err)
{
    /* The roster would lack a node that has only just joined. */
    auto_rows nodes = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &node_table, "WHERE id <> $1 ORDER BY name", DB_ARGS(DB_TEXT(core->node_id)),
                &nodes, err) < 0)
        return NULL;
    db_release(&db);
    auto_json *requests = json_object();
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node *node = db_rows_at(&nodes, i);
        if (node_is_present(node))
            json_object_set(requests, node->id, (json_t *)request);
    }
    json_t *answers = survey_some(core, operation, requests, deadline);
    for (size_t i = 0; silent && i < nodes.count; i++) {
        const struct node *node = db_rows_at(&nodes, i);
        if (node_is_present(node) && !json_object_get(answers, node->id))
            json_array_append_new(silent, JSON("{ss ss}", "id", node->id, "name", node->name));
    }
    return answers;
}
