#include "metrics/counters.h"

#include "base/text.h"
#include "metrics/metric.h"

static struct metric start_seconds = {
    "sandlot_start_duration_seconds",
    METRIC_HISTOGRAM,
    "Time that a sandbox took to start.",
    {"path", "isolation", "pool"},
    {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60},
};

static struct metric start_failures = {
    "sandlot_start_failures_total",
    METRIC_COUNTER,
    "Starts that failed by the host's fault.",
    {"path", "isolation"},
};

static struct metric session_ends = {
    "sandlot_sessions_ended_total",
    METRIC_COUNTER,
    "Sessions that have ended.",
    {"reason"},
};

static struct metric requests = {
    "sandlot_http_requests_total",
    METRIC_COUNTER,
    "API requests that have been answered.",
    {"method", "route", "status"},
};

static struct metric request_seconds = {
    "sandlot_http_request_duration_seconds",
    METRIC_HISTOGRAM,
    "Time from a request's head to the end of its answer.",
    {"method", "route"},
    {0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60},
};

static struct metric denials = {
    "sandlot_denials_total",
    METRIC_COUNTER,
    "API requests that were refused for their token, a quota or lack of room.",
    {"reason"},
};

/* The first has the second's code in the API, and the status 401. */
static const char *const denial_reasons[] = {
    "bad_token",    "forbidden",   "quota_exceeded",       "storage_quota_exceeded",
    "rate_limited", "no_capacity", "too_many_connections", "too_many_large_requests",
};

static struct metric outages = {
    "sandlot_unavailable_total",
    METRIC_COUNTER,
    "API requests that failed for want of the database, the object store or another node.",
    {"reason"},
};

static const char *const outage_reasons[] = {"database_unavailable", "object_store_unavailable",
                                             "node_unreachable"};

const char *start_path_name(enum start_path path)
{
    static const char *const names[START_PATHS] = {"create", "resume", "fork"};
    return names[path];
}

void counters_open(void)
{
    static const char *const isolations[] = {"microvm", "container"};
    static const char *const ends[] = {"requested", "timeout", "snapshot", "exited", "error"};
    for (enum start_path it = 0; it < START_PATHS; it++) {
        const char *path = start_path_name(it);
        for (size_t i = 0; i < ARRAY_LEN(isolations); i++) {
            metric_declare(&start_seconds, LABELS(path, isolations[i], "hit"));
            metric_declare(&start_seconds, LABELS(path, isolations[i], "miss"));
            metric_declare(&start_failures, LABELS(path, isolations[i]));
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(ends); i++)
        metric_declare(&session_ends, LABELS(ends[i]));
    for (size_t i = 0; i < ARRAY_LEN(denial_reasons); i++)
        metric_declare(&denials, LABELS(denial_reasons[i]));
}

void counters_open_cluster(void)
{
    for (size_t i = 0; i < ARRAY_LEN(outage_reasons); i++)
        metric_declare(&outages, LABELS(outage_reasons[i]));
}

void count_start(enum start_path path, const char *isolation, bool from_pool, double seconds)
{
    metric_add(&start_seconds, LABELS(start_path_name(path), isolation, from_pool ? "hit" : "miss"),
               seconds);
}

void count_start_failure(enum start_path path, const char *isolation)
{
    metric_add(&start_failures, LABELS(start_path_name(path), isolation), 1);
}

void count_session_end(const char *reason)
{
    metric_add(&session_ends, LABELS(reason), 1);
}

void count_request(const char *method, const char *route, int status, double seconds)
{
    char digits[] = {(char)('0' + status / 100 % 10), (char)('0' + status / 10 % 10),
                     (char)('0' + status % 10), '\0'};
    metric_add(&requests, LABELS(method, route, digits), 1);
    metric_add(&request_seconds, LABELS(method, route), seconds);
}

void count_denial(const struct error *err)
{
    const char *reason = err->status == 401 ? denial_reasons[0] : err->code;
    for (size_t i = 0; i < ARRAY_LEN(denial_reasons); i++)
        if (text_equal(reason, denial_reasons[i]))
            metric_add(&denials, LABELS(reason), 1);
    for (size_t i = 0; i < ARRAY_LEN(outage_reasons); i++)
        if (text_equal(reason, outage_reasons[i]))
            metric_add(&outages, LABELS(reason), 1);
}

void counters_write(struct buf *out)
{
    struct metric *const all[] = {&start_seconds, &start_failures, &session_ends,   &denials,
                                  &outages,       &requests,       &request_seconds};
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        metric_write(all[i], out);
}
