#include "egress/workers.h"

#include "base/thread.h"
#include "gateway/protocol.h"

#define WORKERS_MAX 128

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job *first, **end = &first;
static size_t waiting, workers;

static struct job *take(void)
{
    HOLD(&lock);
    struct job *job = first;
    if (!job) {
        workers--;
        return NULL;
    }
    waiting--;
    if (!(first = job->next))
        end = &first;
    return job;
}

static void *work(void *unused)
{
    for (struct job *job; (job = take());)
        job->run(job);
    return NULL;
}

bool workers_add(struct job *job)
{
    HOLD(&lock);
    if (waiting >= GATEWAY_FLOWS_MAX)
        return false;
    if (workers < WORKERS_MAX && thread_start(work, NULL, NULL) == 0)
        workers++;
    if (workers == 0)
        return false;
    job->next = NULL;
    *end = job;
    end = &job->next;
    waiting++;
    return true;
}
