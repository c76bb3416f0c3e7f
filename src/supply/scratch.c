#include "supply/scratch.h"

#include "base/text.h"
#include "capacity/admission.h"
#include "core/pipes.h"
#include "core/process_request.h"
#include "storage/chains.h"
#include "supply/launch.h"
#include "supply/pool.h"
#include "wire/agent.h"
#include "wire/tools.h"

#define JOB_MINUTES 120
#define LEASE_MS 120000
#define TICK_MS 1000
#define COMPLAINT_MAX 600

static json_t *compose_claim(const struct core *core, const struct keeper_handle *keeper,
                             const json_t *drives)
{
    json_t *network = must(json_copy(core->uplink));
    json_object_set_new(network, "policy", JSON("{ss}", "mode", "deny-all"));
    json_object_set(network, "authority", keeper->authority);
    json_t *claim =
        JSON("{ss ss so sO}", "hostname", "scratch", "machineId",
             keeper->id + strlen(SESSION_ID_PREFIX), "network", network, "drives", drives);
    json_put_int(claim, "timeout", LEASE_MS);
    json_put_int(claim, "outputLimit", core->host.settings.output_limit);
    json_put_int(claim, "diskReserve", core->host.settings.disk_reserve);
    return claim;
}

static int claim(struct core *core, struct keeper_handle *keeper, const json_t *drives,
                 struct error *err)
{
    auto_json *reply = link_send(&keeper->link, compose_claim(core, keeper, drives), err) < 0
                           ? NULL
                           : link_receive(&keeper->link, deadline_in(GUEST_REPLY_MS), err);
    if (reply)
        return 0;
    keeper_discard(core, keeper);
    return fail_internal(err, "start a throwaway sandbox: %s", err->message);
}

static int acquire(struct core *core, const struct shape *shape, const json_t *drives,
                   struct keeper_handle *ret, struct error *err)
{
    if (pool_take(core, shape, POOL_BLANK, ret) && claim(core, ret, drives, err) == 0)
        return 0;
    auto_blueprint blueprint = {0};
    if (blueprint_get(core, shape, &blueprint, err) < 0)
        return -1;
    auto_json *workspace = keeper_blank_workspace();
    return keeper_launch(core, &blueprint, workspace, false, ret, err) < 0
               ? -1
               : claim(core, ret, drives, err);
}

static int renew_lease(struct core *core, const char *id, struct error *err)
{
    json_t *request = JSON("{ss sI}", "op", "expire", "at", (json_int_t)(epoch_ms() + LEASE_MS));
    auto_json *reply = keeper_call(core, id, request, err);
    return reply ? 0 : -1;
}

static bool is_closing(struct core *core)
{
    HOLD(&core->lock);
    return core->closing;
}

/* Not 410, which would tell a client to resume the sandbox that is under review. */
static int fail_lost(struct error *err)
{
    return fail_internal(err, "the throwaway sandbox was lost");
}

static int relay(struct core *core, const char *id, struct frame_reader *link,
                 const struct scratch_job *job, struct error *err)
{
    auto_buf complaint = {0};
    struct pipe_output output;
    int64_t deadline = deadline_in(JOB_MINUTES * INT64_C(60000)), renew_at = 0;
    for (int event; (event = pipe_next(link, deadline_in(TICK_MS), &output, err)) != PIPE_EXITED;) {
        if (event < 0)
            return fail_lost(err);
        if (is_closing(core))
            return fail(err, 503, "unavailable", "the daemon is shutting down");
        if (monotonic_ms() >= deadline)
            return fail_input(err, "the disk was not read within %d minutes", JOB_MINUTES);
        if (monotonic_ms() >= renew_at) {
            renew_at = deadline_in(LEASE_MS / 4);
            if (renew_lease(core, id, err) < 0)
                return fail_lost(err);
        }
        if (event == PIPE_STDERR)
            buf_add(&complaint, output.data.at,
                    MIN(output.data.len, COMPLAINT_MAX - complaint.len));
        int enough =
            job->receive(job->context, event == PIPE_STDOUT ? output.data : bytes_of(NULL, 0), err);
        if (enough != 0)
            return MIN(enough, 0);
    }
    if (output.exit_code == TOOL_DONE)
        return 0;
    if (complaint.len == 0)
        return fail_input(err, "reading the disk ended with code %d", output.exit_code);
    text_make_printable(complaint.data);
    return fail_input(err, "%s", complaint.data);
}

static int run_admitted(struct core *core, const struct scratch_job *job, const json_t *drives,
                        struct error *err)
{
    /* Whatever the project's sandboxes get, since these disks may be anyone's. */
    struct shape shape = job->shape;
    shape.isolation = ISOLATION_MICROVM;
    struct keeper_handle keeper;
    if (acquire(core, &shape, drives, &keeper, err) < 0)
        return -1;
    /* With no config of an image, none of its variables reach the tool. */
    struct process_wish wish = {
        .command = job->tool, .args = job->args, .cwd = "/", .sudo = true, .is_tool = true};
    struct session session = {0};
    TEXT_COPY(session.id, keeper.id);
    auto_link link = link_over(-1);
    int result = pipe_open(core, &session, process_request(NULL, NULL, &wish), &link, err) < 0
                     ? fail_internal(err, "start a throwaway sandbox's tool: %s", err->message)
                     : relay(core, keeper.id, &link, job, err);
    keeper_discard(core, &keeper);
    return result;
}

static int run_with_drives(struct core *core, const struct scratch_job *job, const json_t *drives,
                           struct error *err)
{
    struct grant grant = {.vcpus = job->shape.vcpus,
                          .memory = job->shape.vcpus * MEMORY_MB_PER_VCPU * MIB};
    TEXT_COPY(grant.project_id, job->project->id);
    if (admission_request(core, job->project, grant, err) < 0)
        return -1;
    int result = run_admitted(core, job, drives, err);
    /* Only now, so that a daemon that is closing waits until we have cleared up. */
    admission_started(core);
    HOLD(&core->lock);
    admission_release(core, grant);
    return result;
}

int scratch_run(struct core *core, const struct scratch_job *job, struct error *err)
{
    struct chain chains[AGENT_DRIVES_MAX] = {0};
    auto_json *drives = json_array();
    int result = 0;
    for (size_t i = 0; i < job->disk_count && result == 0; i++) {
        result = chain_open(core, job->disks[i].layer_id, &chains[i], err);
        if (result == 0)
            json_array_append_new(drives, JSON("{sO sI sb}", "sealed", chains[i].paths, "bytes",
                                               (json_int_t)job->disks[i].bytes, "scratch", true));
    }
    if (result == 0)
        result = run_with_drives(core, job, drives, err);
    for (size_t i = 0; i < job->disk_count; i++)
        chain_close(&chains[i]);
    return result;
}
