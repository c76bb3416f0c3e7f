#include "egress/egress.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/thread.h"
#include "egress/journal.h"
#include "egress/requests.h"
#include "egress/workers.h"
#include "jail/jail.h"

#define GATEWAY_MEMORY (512 * MIB)
#define GATEWAY_TASKS (GATEWAY_FLOWS_MAX + 64)
/* More would give a guest that has found a crash many tries at making use of it. */
#define RESTARTS_MAX 3
/* For a gateway to take a message, or to put a configuration in force. */
#define PATIENCE_MS 10000

struct egress {
    struct egress_spec spec;
    struct cgroup cgroup;
    struct meter *meter;
    int meter_fd;
    pthread_t supervisor;
    struct journal journal; /* the supervisor's */

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct network *network;
    uint32_t configured, applied;
    unsigned births; /* tells one gateway from the next */
    pid_t pid;       /* 0 while there is none */
    int link_fd;
    bool is_outdated; /* and was killed for that */
    bool ended;
    struct error failure;
};

/* With the lock, here and in the next two. A gateway that cannot be told must not go on. */
static void kill_gateway(const struct egress *egress)
{
    if (egress->pid)
        kill(egress->pid, SIGKILL);
}

static void send_reply(const struct egress *egress, const struct reply *reply, int fd)
{
    struct bytes data = bytes_of(reply, offsetof(struct reply, data) + reply->len + 1);
    int64_t deadline = deadline_in(PATIENCE_MS);
    if ((fd < 0 ? io_write_all(egress->link_fd, data, deadline)
                : io_send_fd(egress->link_fd, data, fd, deadline)) < 0)
        kill_gateway(egress);
}

static void send_configuration(const struct egress *egress)
{
    /* A file that cannot be opened vouches for nobody. */
    const json_t *paths = json_object_get(egress->network->source, "trustFiles");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        auto_fd trust = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        if (trust >= 0)
            send_reply(egress, &(struct reply){REPLY_TRUST}, trust);
    }
    auto_json *configuration = network_for_gateway(egress->network);
    auto_buf text = {0};
    json_append(configuration, &text);
    auto_fd file = memfd_create("configuration", MFD_CLOEXEC);
    if (io_write_at(file, buf_bytes(&text), 0) < 0)
        kill_gateway(egress);
    else
        send_reply(egress, &(struct reply){REPLY_CONFIGURE, egress->configured}, file);
}

struct errand {
    struct job job; /* first */
    struct egress *egress;
    unsigned birth;
    struct request request;
};

static struct network *current_network(struct egress *egress)
{
    HOLD(&egress->lock);
    return network_hold(egress->network);
}

/* By the network of now, not that of when it was asked. */
static void run_errand(struct job *job)
{
    auto_free struct errand *errand = (struct errand *)job;
    struct egress *egress = errand->egress;
    auto_network network = current_network(egress);
    struct reply reply;
    auto_fd fd = request_answer(network, &errand->request, &reply);
    HOLD(&egress->lock);
    if (egress->pid && egress->births == errand->birth)
        send_reply(egress, &reply, fd);
}

static void answer(struct egress *egress, const struct request *request)
{
    auto_network network = current_network(egress);
    if (!network)
        return;
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){{.run = run_errand}, egress, egress->births, *request};
    if (!request_is_slow(network, request)) {
        run_errand(&errand->job);
    } else if (!workers_add(&errand->job)) {
        free(errand);
        struct reply reply = {.id = request->id};
        reply_refuse(&reply, REPLY_FAILED, "too many lookups and connections are under way");
        HOLD(&egress->lock);
        send_reply(egress, &reply, -1);
    }
}

/* Returns when the gateway is gone, or has broken the protocol. */
static void serve_gateway(struct egress *egress)
{
    struct request request;
    while (io_wait(egress->link_fd, POLLIN, NO_DEADLINE) == 0 &&
           read(egress->link_fd, &request, sizeof request) == sizeof request) {
        if (request.kind == REQUEST_LOG) {
            journal_add(&egress->journal, &request.event);
        } else if (request.kind == REQUEST_NOTE) {
            journal_note(&egress->journal, &request.event);
        } else if (request.kind == REQUEST_APPLIED) {
            HOLD(&egress->lock);
            egress->applied = request.id;
            pthread_cond_broadcast(&egress->changed);
        } else {
            answer(egress, &request);
        }
    }
}

static bool spawn_gateway(struct egress *egress)
{
    HOLD(&egress->lock);
    int pair[2];
    auto_fd null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (egress->ended || null < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) {
        error_set(&egress->failure, 500, "internal", "open its descriptors: %m");
        return false;
    }
    auto_fd ours = pair[0];
    auto_fd theirs = pair[1];
    int fds[GATEWAY_FD_COUNT] = {
        null, null, null, [GATEWAY_FD_LINK] = theirs, [GATEWAY_FD_METER] = egress->meter_fd};
    memcpy(fds + GATEWAY_FD_SEGMENT, egress->spec.segment->sockets, SEGMENT_SOCKETS * sizeof(int));
    struct jail_spec jail = {
        .role = JAIL_GATEWAY,
        .program = egress->spec.program,
        .argv = (char *[]){"sandlot", "gateway", NULL},
        .fds = fds,
        .fd_count = GATEWAY_FD_COUNT,
        .cgroup = &egress->cgroup,
        .uid_base = egress->spec.uid_base,
    };
    pid_t pid = jail_start(&jail, &egress->failure);
    if (pid < 0)
        return false;
    egress->pid = pid;
    egress->link_fd = fd_take(&ours);
    egress->births++;
    if (egress->network)
        send_configuration(egress);
    pthread_cond_broadcast(&egress->changed);
    return true;
}

/* Returns its exit code, or -1 if it was meant to end. Its sockets are closed once it is reaped. */
static int reap_gateway(struct egress *egress)
{
    HOLD(&egress->lock);
    kill_gateway(egress);
    int code = process_wait(egress->pid);
    egress->pid = 0;
    fd_drop(&egress->link_fd);
    pthread_cond_broadcast(&egress->changed);
    bool was_meant = egress->ended || egress->is_outdated;
    egress->is_outdated = false;
    return was_meant ? -1 : code;
}

/* A jail dies with the thread that started it, and has that thread's user id. */
static void *supervise(void *argument)
{
    struct egress *egress = argument;
    for (int restarts = 0; restarts <= RESTARTS_MAX && spawn_gateway(egress);) {
        serve_gateway(egress);
        int code = reap_gateway(egress);
        if (code < 0)
            continue;
        struct event event = {VERDICT_FAILED, PROTOCOL_OTHER};
        snprintf(event.detail, sizeof event.detail, "the gateway ended with code %d, and %s", code,
                 restarts++ < RESTARTS_MAX ? "is started again"
                                           : "there is no network until the next session");
        journal_add(&egress->journal, &event);
    }
    HOLD(&egress->lock);
    egress->ended = true;
    pthread_cond_broadcast(&egress->changed);
    return NULL;
}

/* The seals keep a gateway from taking the page away under us. */
static int open_meter(struct egress *egress)
{
    egress->meter_fd = memfd_create("meter", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (ftruncate(egress->meter_fd, sizeof(struct meter)) < 0 ||
        fcntl(egress->meter_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -1;
    egress->meter = mmap(NULL, sizeof(struct meter), PROT_READ, MAP_SHARED, egress->meter_fd, 0);
    return egress->meter == MAP_FAILED ? -1 : 0;
}

static int launch(struct egress *egress, struct error *err)
{
    HOLD(&egress->lock);
    if (open_meter(egress) < 0 || thread_start(supervise, egress, &egress->supervisor) < 0)
        return fail_internal(err, "start the gateway: %m");
    while (egress->births == 0 && !egress->ended)
        pthread_cond_wait(&egress->changed, &egress->lock);
    *err = egress->failure;
    return egress->births > 0 ? 0 : fail_context(err, "start the gateway");
}

struct egress *egress_start(const struct egress_spec *spec, struct error *err)
{
    static struct egress egress = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
    egress.spec = *spec;
    egress.journal = (struct journal){spec->log_path, spec->used_path};
    struct cgroup_limits limits = {GATEWAY_MEMORY, spec->cpu_percent, GATEWAY_TASKS};
    if (cgroup_create(spec->parent_cgroup, PATH("%s" EGRESS_CGROUP_SUFFIX, spec->name), &limits,
                      &egress.cgroup, err) < 0)
        return NULL;
    if (launch(&egress, err) == 0)
        return &egress;
    cgroup_remove(&egress.cgroup);
    return NULL;
}

int egress_configure(struct egress *egress, const json_t *source, struct error *err)
{
    struct network *network = network_parse(source, err);
    if (!network)
        return -1;
    HOLD(&egress->lock);
    auto_network old = egress->network;
    egress->network = network;
    uint32_t id = ++egress->configured;
    unsigned birth = egress->births;
    /* A gateway takes its trust once, and keeps connections and TLS sessions that rest on it. */
    egress->is_outdated |= old && egress->pid && !network_trusts_alike(old, network);
    if (egress->is_outdated)
        kill_gateway(egress);
    else if (egress->pid)
        send_configuration(egress);
    for (int64_t deadline = deadline_in(PATIENCE_MS);
         old && egress->pid && egress->births == birth && egress->applied < id;) {
        if (!cond_wait_until(&egress->changed, &egress->lock, deadline)) {
            if (egress->births == birth)
                kill_gateway(egress);
            deadline = NO_DEADLINE;
        }
    }
    return 0;
}

void egress_stop(struct egress *egress)
{
    if (!egress)
        return;
    pthread_mutex_lock(&egress->lock);
    egress->ended = true;
    kill_gateway(egress);
    pthread_mutex_unlock(&egress->lock);
    pthread_join(egress->supervisor, NULL);
    cgroup_remove(&egress->cgroup);
}

const struct meter *egress_meter(const struct egress *egress)
{
    static const struct meter none;
    return egress ? egress->meter : &none;
}

json_t *egress_verdicts(const struct egress *egress)
{
    json_t *counts = json_object();
    if (egress) {
        json_put_int(counts, "allowed", egress->journal.verdicts[VERDICT_ALLOWED]);
        json_put_int(counts, "denied", egress->journal.verdicts[VERDICT_DENIED]);
        json_put_int(counts, "failed", egress->journal.verdicts[VERDICT_FAILED]);
    }
    return counts;
}
