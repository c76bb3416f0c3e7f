/* A claimed machine's life: the agent's stream, the daemon's requests, and the ways it ends. */
#include <endian.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "keeper/channel.h"
#include "keeper/commands.h"
#include "keeper/disks.h"
#include "keeper/listener.h"
#include "keeper/pipes.h"
#include "keeper/ports.h"
#include "keeper/result.h"
#include "keeper/seal.h"

/* Between SIGTERM and SIGKILL in the guest. */
#define GRACE_MS 20000
/* For the guest to write out its page cache after that. */
#define FLUSH_MS 60000
/* For the VMM to write out its own tables, if the guest could not ask it to. */
#define VMM_EXIT_MS 5000
#define LAST_OUTPUT_MS 1000
#define TICK_MS 500
#define REQUEST_MS 30000
#define QUEUE_MAX (64 * MIB)
/* A gateway could write any number, and sums of them must not overflow. */
#define METERED_MAX (INT64_C(1) << 48)

static void flush_to_agent(struct keeper *keeper)
{
    struct buf *queue = &keeper->to_agent;
    ssize_t n = queue->len ? write(keeper->machine->agent.fd, queue->data, queue->len) : 0;
    if (n > 0)
        buf_consume(queue, (size_t)n);
}

void keeper_send(struct keeper *keeper, enum agent_message type, uint32_t channel,
                 struct bytes payload)
{
    frame_append(&keeper->to_agent, (uint8_t)type, channel, payload);
    flush_to_agent(keeper);
    if (keeper->to_agent.len > 0)
        eventfd_write(keeper->wake_fd, 1);
}

void keeper_send_number(struct keeper *keeper, enum agent_message type, uint32_t channel,
                        uint32_t number)
{
    uint32_t encoded = htobe32(number);
    keeper_send(keeper, type, channel, bytes_of(&encoded, sizeof encoded));
}

int keeper_check_running(const struct keeper *keeper, struct error *err)
{
    return keeper->stop_reason ? fail(err, 422, "sandbox_stopping", "the sandbox is stopping") : 0;
}

static void begin_stop(struct keeper *keeper, const char *reason, uint32_t grace_ms)
{
    if (keeper->stop_reason)
        return;
    keeper->stop_reason = reason;
    keeper->stop_requested_at = epoch_ms();
    keeper->stop_deadline = deadline_in(grace_ms + FLUSH_MS);
    keeper_send_number(keeper, AGENT_SHUTDOWN, 0, grace_ms);
}

void keeper_fail_session(struct keeper *keeper, const char *fault)
{
    if (!keeper->stop_reason)
        error_set(&keeper->fault, 500, "internal", "%s", fault);
    begin_stop(keeper, "error", 0);
}

static int operation_stop(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                          struct error *err)
{
    HOLD(&keeper->lock);
    const char *fault = json_text_at(request, "fault");
    if (*fault)
        keeper_fail_session(keeper, fault);
    keeper->keep |= json_bool_at(request, "keep") && !keeper->stop_reason;
    keeper->discard |= json_bool_at(request, "discard");
    begin_stop(keeper, json_bool_at(request, "snapshot") ? "snapshot" : "requested",
               keeper->discard ? 0 : GRACE_MS);
    eventfd_write(keeper->wake_fd, 1);
    return link_send(link, json_object(), err);
}

/* All but the memory, which costs more to measure. */
static struct sample read_counters(const struct keeper *keeper)
{
    const struct meter *meter = egress_meter(keeper->egress);
    return (struct sample){
        .time = epoch_ms(),
        .cpu_ms = machine_cpu_ms(keeper->machine) - keeper->cpu_ms_at_claim,
        .ingress_bytes = MIN(MAX(meter->ingress, 0), METERED_MAX) + keeper->port_ingress,
        .egress_bytes = MIN(MAX(meter->egress, 0), METERED_MAX) + keeper->port_egress,
    };
}

static struct sample take_sample(const struct keeper *keeper)
{
    struct sample sample = read_counters(keeper);
    sample.memory_bytes = machine_memory_bytes(keeper->machine);
    return sample;
}

static void put_usage(const struct keeper *keeper, bool in_full, json_t *into)
{
    struct sample sample = in_full ? take_sample(keeper) : read_counters(keeper);
    sample_put(into, &sample);
    json_put_int(into, "outputBytes", keeper->output_kept);
    if (in_full)
        json_object_set_new(into, "verdicts", egress_verdicts(keeper->egress));
}

static int operation_status(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                            struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    json_t *status = json_object();
    put_usage(keeper, json_bool_at(request, "sample"), status);
    if (json_object_get(request, "since"))
        json_object_set_new(status, "samples",
                            samples_after(&keeper->samples, json_int_at(request, "since")));
    return link_send(link, status, err);
}

/* Also while it stops, since its processes may still have some seconds to run. */
static int operation_network(struct keeper *keeper, struct frame_reader *link,
                             const json_t *request, struct error *err)
{
    if (keeper->egress &&
        egress_configure(keeper->egress, json_object_get(request, "network"), err) < 0)
        return -1;
    return link_send(link, json_object(), err);
}

static int operation_expire(struct keeper *keeper, struct frame_reader *link, const json_t *request,
                            struct error *err)
{
    HOLD(&keeper->lock);
    if (keeper_check_running(keeper, err) < 0)
        return -1;
    keeper->expires_at = json_int_at(request, "at");
    return link_send(link, json_object(), err);
}

int keeper_dispatch(struct keeper *keeper, struct frame_reader *link, struct error *err)
{
    static const struct {
        const char *name;
        keeper_operation *run;
    } operations[] = {
        {"run", commands_run},          {"follow", commands_follow}, {"signal", commands_signal},
        {"stdin", commands_stdin},      {"stop", operation_stop},    {"status", operation_status},
        {"expire", operation_expire},   {"pipe", pipes_open},        {"connect", ports_connect},
        {"network", operation_network}, {"seal", seal_live},
    };
    auto_json *request = link_receive(link, deadline_in(REQUEST_MS), err);
    if (!request)
        return -1;
    const char *name = json_text_at(request, "op");
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (text_equal(operations[i].name, name))
            return operations[i].run(keeper, link, request, err);
    return fail_input(err, "this session began under an older Sandlot, which has no \"%s\"", name);
}

/* Only a sandbox that is still growing is stopped; the others have taken nothing. */
static void guard_disk_reserve(struct keeper *keeper, int64_t *written)
{
    int64_t before = *written;
    *written = disks_written_bytes(keeper);
    struct disk_space space;
    if (*written > before && dir_space(keeper->tops[AGENT_WORKSPACE].path, &space) == 0 &&
        space.available < keeper->disk_reserve)
        keeper_fail_session(keeper, "the host's disk is down to its reserve");
}

static void mind_lease(struct keeper *keeper)
{
    if (!lease_watch_has_lapsed(&keeper->lease))
        return;
    keeper->keep |= !keeper->stop_reason;
    keeper_fail_session(keeper, "its node could not renew its lease");
    keeper->stop_deadline = MIN(keeper->stop_deadline, lease_watch_deadline(&keeper->lease));
}

static enum outcome check_limits(struct keeper *keeper)
{
    mind_lease(keeper);
    if (epoch_ms() >= keeper->expires_at)
        begin_stop(keeper, "timeout", GRACE_MS);
    /* Drives outlive the sandbox, so what it wrote to them is still flushed. */
    if (keeper->discard && !disks_write_drives(keeper))
        return FLUSHED;
    if (keeper->to_agent.len > QUEUE_MAX)
        error_set(&keeper->fault, 500, "internal", "the guest's agent stopped reading");
    else if (keeper->stop_reason && monotonic_ms() >= keeper->stop_deadline)
        error_set(&keeper->fault, 500, "internal", "the guest did not shut down in time");
    else
        return GOES_ON;
    return BROKEN;
}

static int watch_termination(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static enum outcome run_session(struct keeper *keeper)
{
    enum {
        AGENT,
        WAKE,
        TERMINATION,
        WATCHED
    };
    auto_fd termination = watch_termination();

    int64_t next_tick = deadline_in(TICK_MS);
    int64_t ticks = 0;
    enum outcome outcome = GOES_ON;

    HOLD(&keeper->lock);
    int64_t written = disks_written_bytes(keeper);
    while (outcome == GOES_ON) {
        int64_t rest_until = pace_rest_until(&keeper->pace);
        struct pollfd fds[WATCHED] = {
            [AGENT] = {rest_until == NO_DEADLINE ? keeper->machine->agent.fd : -1,
                       keeper->to_agent.len ? POLLIN | POLLOUT : POLLIN, 0},
            [WAKE] = {keeper->wake_fd, POLLIN, 0},
            [TERMINATION] = {keeper->stop_reason ? -1 : termination, POLLIN, 0},
        };
        int64_t expiry =
            keeper->stop_reason ? NO_DEADLINE : deadline_in(keeper->expires_at - epoch_ms());
        expiry = MIN(expiry, lease_watch_deadline(&keeper->lease));
        pthread_mutex_unlock(&keeper->lock);
        poll(fds, WATCHED, deadline_timeout(MIN(MIN(next_tick, rest_until), expiry)));
        pthread_mutex_lock(&keeper->lock);

        if (fds[WAKE].revents)
            eventfd_read(keeper->wake_fd, &(eventfd_t){0});
        if (fds[TERMINATION].revents)
            begin_stop(keeper, "requested", GRACE_MS);
        flush_to_agent(keeper);
        if (fds[AGENT].revents & ~POLLOUT)
            outcome = intake_read(keeper);
        if (monotonic_ms() >= next_tick) {
            next_tick = deadline_in(TICK_MS);
            guard_disk_reserve(keeper, &written);
            if (ticks++ % (SAMPLE_PERIOD_MS / TICK_MS) == 0)
                samples_add(&keeper->samples, take_sample(keeper));
        }
        if (outcome == GOES_ON)
            outcome = check_limits(keeper);
    }
    return outcome;
}

void keeper_supervise(struct keeper *keeper)
{
    enum outcome outcome = run_session(keeper);
    struct machine *machine = keeper->machine;
    HOLD(&keeper->lock);
    /* Pipes' threads end with us, and may not yet have passed on an exit code. */
    for (int64_t until = deadline_in(LAST_OUTPUT_MS);
         outcome == FLUSHED && !keeper->discard && keeper->open_pipes > 0 &&
         cond_wait_until(&keeper->changed, &keeper->lock, until);)
        continue;
    listener_close(keeper);
    if (outcome == VANISHED) {
        error_set(&keeper->fault, 500, "internal", "the guest was lost");
        machine_blame(machine, &keeper->fault);
    }
    const struct steward *steward = machine->spec.engine->steward;
    if (outcome == FLUSHED && steward &&
        steward->close(machine, !keeper->discard, &keeper->fault) < 0)
        outcome = BROKEN;
    if (outcome == BROKEN)
        disks_explain_failure(&keeper->fault);
    egress_stop(keeper->egress);
    machine_stop(machine, outcome == BROKEN ? VMM_EXIT_MS : 0);

    if (outcome == VANISHED && machine_was_ended_by_guest(machine) && !keeper->stop_reason)
        keeper->stop_reason = "exited";
    else if (outcome != FLUSHED)
        keeper->stop_reason = "error";
    auto_json *result = JSON("{ss ss sb}", "reason", keeper->stop_reason, "fault",
                             keeper->fault.message, "discard", keeper->discard);
    json_object_set_new(result, "keep", json_boolean(keeper->keep));
    json_object_set_new(result, "flushed", json_boolean(outcome == FLUSHED));
    json_put_int(result, "requestedStopAt", keeper->stop_requested_at);

    json_put_int(result, "stoppedAt", epoch_ms());
    put_usage(keeper, true, result);
    result_write(result);
    machine_remove_cgroups(&machine->spec.parent_cgroup, machine->name);
}
