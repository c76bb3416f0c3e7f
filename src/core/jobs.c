#include "core/jobs.h"

#include "base/log.h"
#include "base/text.h"

#define RUNNING_MAX 3
/* Fewer, so that one project's slow registry cannot hold up the others. */
#define RUNNING_MAX_IN_PROJECT 2
#define QUEUED_MAX(kind) ((kind) == JOB_IMAGE ? 16 : 128)
#define FAILURE_KEPT_MS 600000

struct jobs {
    pthread_mutex_t lock; /* guards the members of each job too */
    pthread_cond_t changed;
    struct job *listed; /* those that can be joined */
    bool closing;
};

struct job {
    struct jobs *jobs;
    struct job *next;
    struct job_spec spec;
    struct digest key;
    char project_id[ID_SIZE];
    int holders; /* the list, its thread, and those who joined */
    enum {
        QUEUED,
        RUNNING,
        SUCCEEDED,
        FAILED
    } state;
    struct progress progress;
    struct error error;
    int64_t ended_at;
};

void jobs_open(struct core *core)
{
    core->jobs = NEW(struct jobs);
    pthread_mutex_init(&core->jobs->lock, NULL);
    pthread_cond_init(&core->jobs->changed, NULL);
}

static void release(struct job *job)
{
    if (--job->holders > 0)
        return;
    job->spec.free_context(job->spec.context);
    free(job);
}

static void unlist(struct job *job)
{
    struct job **link = &job->jobs->listed;
    while (*link && *link != job)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = job->next;
    release(job);
}

/* Of every project if `project_id` is NULL. */
static int count(const struct jobs *jobs, enum job_kind kind, unsigned state,
                 const char *project_id)
{
    int found = 0;
    for (const struct job *it = jobs->listed; it; it = it->next)
        found += it->spec.kind == kind && it->state == state &&
                 (!project_id || text_equal(it->project_id, project_id));
    return found;
}

static void await_turn(struct job *job)
{
    struct jobs *jobs = job->jobs;
    HOLD(&jobs->lock);
    while (job->state == QUEUED &&
           (count(jobs, JOB_IMAGE, RUNNING, NULL) >= RUNNING_MAX ||
            count(jobs, JOB_IMAGE, RUNNING, job->project_id) >= RUNNING_MAX_IN_PROJECT))
        pthread_cond_wait(&jobs->changed, &jobs->lock);
    job->state = RUNNING;
}

static void *work(void *argument)
{
    struct job *job = argument;
    await_turn(job);
    bool failed = job->spec.run(job, job->spec.context, &job->error) < 0;
    HOLD(&job->jobs->lock);
    job->state = failed ? FAILED : SUCCEEDED;
    job->ended_at = monotonic_ms();
    pthread_cond_broadcast(&job->jobs->changed);
    if (!failed)
        unlist(job);
    else if (job->holders == 2)
        log_line("in the background: %s", job->error.message);
    release(job);
    return NULL;
}

static struct job *find(struct jobs *jobs, const struct digest *key, bool ignores_old_failure)
{
    for (struct job *it = jobs->listed, *next; it; it = next) {
        next = it->next;
        bool matches = text_equal(it->key.hex, key->hex);
        if (it->state == FAILED &&
            ((matches && ignores_old_failure) || monotonic_ms() > it->ended_at + FAILURE_KEPT_MS))
            unlist(it);
        else if (matches)
            return it;
    }
    return NULL;
}

static int fail_closing(struct error *err)
{
    return fail(err, 503, "unavailable", "the daemon is shutting down");
}

static int check_room(const struct jobs *jobs, const struct job_spec *spec, struct error *err)
{
    if (jobs->closing)
        return fail_closing(err);
    if (!spec->run)
        return fail_missing(err, "that is not under way");
    if (count(jobs, spec->kind, QUEUED, spec->project_id) +
            count(jobs, spec->kind, RUNNING, spec->project_id) >=
        QUEUED_MAX(spec->kind))
        return fail(err, 429, "no_capacity", "too many images are being prepared at once");
    return 0;
}

static struct job *start(struct jobs *jobs, const struct job_spec *spec, const struct digest *key,
                         struct error *err)
{
    auto_free struct job *job = NEW(struct job);
    *job = (struct job){jobs, jobs->listed, *spec, *key, .holders = 2, .progress = {"queued"}};
    job->state = spec->kind == JOB_IMAGE ? QUEUED : RUNNING;
    TEXT_COPY(job->project_id, spec->project_id);
    if (thread_start(work, job, NULL) < 0) {
        error_set(err, 500, "internal", "start a thread: %m");
        return NULL;
    }
    return jobs->listed = TAKE(job);
}

struct job *job_join(struct core *core, const struct job_spec *spec, struct error *err)
{
    struct jobs *jobs = core->jobs;
    struct digest key = digest_of(bytes_of_text(spec->key));
    HOLD(&jobs->lock);
    struct job *job = find(jobs, &key, spec->ignores_old_failure);
    if (job || check_room(jobs, spec, err) < 0 || !(job = start(jobs, spec, &key, err)))
        spec->free_context(spec->context);
    if (job)
        job->holders++;
    return job;
}

void job_leave(struct job **job)
{
    if (!*job)
        return;
    HOLD(&(*job)->jobs->lock);
    release(TAKE(*job));
}

int job_wait(struct job *job, int64_t deadline, struct progress *ret, struct error *err)
{
    struct jobs *jobs = job->jobs;
    HOLD(&jobs->lock);
    while (job->state < SUCCEEDED && !jobs->closing &&
           cond_wait_until(&jobs->changed, &jobs->lock, deadline))
        continue;
    if (ret)
        *ret = job->progress;
    if (job->state == SUCCEEDED)
        return 1;
    if (job->state != FAILED)
        return jobs->closing ? fail_closing(err) : 0;
    *err = job->error;
    unlist(job);
    return -1;
}

void *job_context(const struct job *job)
{
    return job->spec.context;
}

void job_report(struct job *job, struct progress progress)
{
    HOLD(&job->jobs->lock);
    job->progress = progress;
}

void jobs_close(struct core *core)
{
    struct jobs *jobs = core->jobs;
    HOLD(&jobs->lock);
    jobs->closing = true;
    pthread_cond_broadcast(&jobs->changed);
    while (count(jobs, JOB_TEMPLATE, RUNNING, NULL) > 0)
        pthread_cond_wait(&jobs->changed, &jobs->lock);
}
