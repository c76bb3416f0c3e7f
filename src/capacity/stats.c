#include "capacity/stats.h"

#include "base/text.h"
#include "core/isolation.h"
#include "core/keepers.h"

/* For a batch of keepers together. */
#define PATIENCE_MS 1000
/* Each takes a descriptor while it is asked. */
#define BATCH 128
#define HISTORY_MS 3000

/* By name, as the metrics are labelled. */
struct account {
    struct account *next;
    char project[NAME_SIZE];
    int64_t totals[USES];
};

struct entry {
    struct entry *next;
    struct session_stats shown;
    struct account *account;
    int64_t counted[USES]; /* what the account has had of it */
    bool lacks_baseline;
};

struct stats {
    pthread_mutex_t lock;
    struct entry *entries; /* the newest first */
    struct account *accounts;
};

void stats_open(struct core *core)
{
    core->stats = NEW(struct stats);
    pthread_mutex_init(&core->stats->lock, NULL);
}

static struct account *account_of(struct stats *stats, const char *project)
{
    struct account *account = stats->accounts;
    while (account && !text_equal(account->project, project))
        account = account->next;
    if (!account) {
        account = NEW(struct account);
        account->next = stats->accounts;
        TEXT_COPY(account->project, project);
        stats->accounts = account;
    }
    return account;
}

static struct entry **find(struct stats *stats, const char *id)
{
    struct entry **link = &stats->entries;
    while (*link && !text_equal((*link)->shown.id, id))
        link = &(*link)->next;
    return link;
}

static int64_t memory_mb_ms_at(const struct session_stats *session, int64_t time)
{
    return (time - session->started_at) * session->vcpus * MEMORY_MB_PER_VCPU;
}

void stats_begin(struct core *core, const struct session *session, const char *project,
                 bool is_adopted)
{
    struct entry *entry = NEW(struct entry);
    struct session_stats *shown = &entry->shown;
    TEXT_COPY(shown->id, session->id);
    TEXT_COPY(shown->project_id, session->project_id);
    TEXT_COPY(shown->name, session->sandbox_name);
    TEXT_COPY(shown->project, project);
    shown->isolation = isolation_of_engine(session->engine);
    shown->vcpus = session->vcpus;
    shown->started_at = shown->sample.time = session->started_at;
    entry->lacks_baseline = is_adopted;
    entry->counted[USE_MEMORY_MB_MS] = is_adopted ? memory_mb_ms_at(shown, epoch_ms()) : 0;

    struct stats *stats = core->stats;
    HOLD(&stats->lock);
    entry->account = account_of(stats, project);
    entry->next = stats->entries;
    stats->entries = entry;
}

/* Readings can arrive out of order, and a clock or a gateway can go back. */
static void raise_to(struct entry *entry, enum use use, int64_t value)
{
    if (value <= entry->counted[use])
        return;
    if (!entry->lacks_baseline || use == USE_MEMORY_MB_MS)
        entry->account->totals[use] += value - entry->counted[use];
    entry->counted[use] = value;
}

/* `report` is a status or a result, or NULL. Those of earlier releases have no verdicts. */
static void count_report(struct entry *entry, const json_t *report, int64_t time)
{
    const json_t *verdicts = json_object_get(report, "verdicts");
    struct sample sample = sample_decode(report);
    raise_to(entry, USE_MEMORY_MB_MS, memory_mb_ms_at(&entry->shown, time));
    raise_to(entry, USE_CPU_MS, sample.cpu_ms);
    raise_to(entry, USE_INGRESS_BYTES, sample.ingress_bytes);
    raise_to(entry, USE_EGRESS_BYTES, sample.egress_bytes);
    raise_to(entry, USE_ALLOWED, json_int_at(verdicts, "allowed"));
    raise_to(entry, USE_DENIED, json_int_at(verdicts, "denied"));
    raise_to(entry, USE_FAILED, json_int_at(verdicts, "failed"));
    entry->lacks_baseline &= !report;
}

void stats_end(struct core *core, const char *id, const json_t *result)
{
    HOLD(&core->stats->lock);
    struct entry **link = find(core->stats, id);
    auto_free struct entry *entry = *link;
    if (!entry)
        return;
    count_report(entry, result, result ? json_int_at(result, "stoppedAt") : epoch_ms());
    *link = entry->next;
}

void stats_list_free(struct stats_list *list)
{
    free(TAKE(list->items));
}

static int compare_ages(const void *first, const void *second)
{
    const struct session_stats *a = first, *b = second;
    if (a->started_at != b->started_at)
        return a->started_at < b->started_at ? -1 : 1;
    return strcmp(a->id, b->id);
}

static struct stats_list list_sessions(struct stats *stats, const json_t *project_ids)
{
    struct buf items = {0};
    HOLD(&stats->lock);
    for (const struct entry *it = stats->entries; it; it = it->next)
        if (!project_ids || json_object_get(project_ids, it->shown.project_id))
            buf_add(&items, &it->shown, sizeof it->shown);
    return (struct stats_list){(void *)items.data, items.len / sizeof(struct session_stats)};
}

/* A keeper of an earlier release ignores all but "op", and gives its counters without a time. */
static json_t *sample_request(void)
{
    return JSON("{ss sb}", "op", "status", "sample", true);
}

static struct sample sample_in(const json_t *status, int64_t asked_at)
{
    struct sample sample = sample_decode(status);
    sample.time = sample.time ? sample.time : asked_at;
    return sample;
}

static bool says_it_ends(const struct error *err)
{
    return err->status == 410 || err->status == 422;
}

/* The session may have ended meanwhile, and been counted in full. */
static void take_status(struct stats *stats, struct session_stats *session, const json_t *status,
                        int64_t asked_at)
{
    HOLD(&stats->lock);
    struct entry *entry = *find(stats, session->id);
    if (!entry)
        return;
    count_report(entry, status, asked_at);
    if (status) {
        entry->shown.sample = sample_in(status, asked_at);
        entry->shown.output_bytes = json_int_at(status, "outputBytes");
    }
    *session = entry->shown;
}

static void read_batch(struct core *core, struct session_stats *sessions, size_t count)
{
    struct frame_reader links[BATCH];
    int refusals[BATCH];
    struct error err;
    int64_t asked_at = epoch_ms();
    for (size_t i = 0; i < count; i++)
        refusals[i] = keeper_request(core, sessions[i].id, sample_request(), &links[i], &err) < 0
                          ? err.status
                          : 0;
    int64_t deadline = deadline_in(PATIENCE_MS);
    for (size_t i = 0; i < count; i++) {
        auto_link link = links[i];
        err.status = refusals[i];
        auto_json *status = refusals[i] ? NULL : link_receive(&link, deadline, &err);
        take_status(core->stats, &sessions[i], status, asked_at);
        sessions[i].is_silent = !status && !says_it_ends(&err);
    }
}

struct stats_list stats_read(struct core *core, const json_t *project_ids)
{
    struct stats_list list = list_sessions(core->stats, project_ids);
    if (list.count > 0)
        qsort(list.items, list.count, sizeof *list.items, compare_ages);
    for (size_t at = 0; at < list.count; at += BATCH)
        read_batch(core, list.items + at, MIN(BATCH, list.count - at));
    return list;
}

void stats_put_size(json_t *shape, int64_t vcpus)
{
    json_put_int(shape, "vcpus", vcpus);
    json_put_int(shape, "memoryLimitBytes", vcpus * MEMORY_MB_PER_VCPU * MIB);
}

json_t *stats_describe(struct core *core, const json_t *project_ids)
{
    auto_stats sessions = stats_read(core, project_ids);
    json_t *list = json_array();
    for (size_t i = 0; i < sessions.count; i++) {
        const struct session_stats *it = &sessions.items[i];
        json_t *shape = JSON("{ss ss ss ss}", "name", it->name, "project", it->project, "sessionId",
                             it->id, "isolation", isolation_name(it->isolation));
        stats_put_size(shape, it->vcpus);
        json_put_int(shape, "startedAt", it->started_at);
        sample_put(shape, &it->sample);
        json_array_append_new(list, shape);
    }
    return list;
}

void stats_totals(struct core *core, const char *project, int64_t ret[USES])
{
    HOLD(&core->stats->lock);
    memcpy(ret, account_of(core->stats, project)->totals, USES * sizeof *ret);
}

json_t *stats_history(const struct core *core, const char *session_id, int64_t since)
{
    json_t *request = sample_request();
    json_put_int(request, "since", since);
    int64_t asked_at = epoch_ms();
    struct error err;
    auto_link link = link_over(-1);
    auto_json *status = keeper_request(core, session_id, request, &link, &err) < 0
                            ? NULL
                            : link_receive(&link, deadline_in(HISTORY_MS), &err);
    if (!status)
        return says_it_ends(&err) ? NULL : json_array();
    json_t *samples = json_array(), *last = json_object();
    struct sample now = sample_in(status, asked_at);
    sample_put(last, &now);
    json_array_extend(samples, json_object_get(status, "samples"));
    json_array_append_new(samples, last);
    return samples;
}
