#include "engine/agent_calls.h"

#include "base/clock.h"
#include "base/crypto.h"
#include "base/file.h"
#include "base/text.h"
#include "http/tls.h"

#define AGENT_REPORTS "the guest reports: "
#define TRUST_MAX (4 * MIB)

#define REHEARSAL_MS 10000
/* Real commands count their channels up from 1. */
#define REHEARSAL_CHANNEL UINT32_MAX

int agent_failure(struct bytes payload, struct error *err)
{
    uint32_t kind;
    const char *message;
    if (!bytes_take_u32(&payload, &kind) || !bytes_take_text(&payload, &message))
        return fail_input(err, "the sandbox's agent failed");
    return fail(err, 400,
                kind == AGENT_FAILURE_NO_EXECUTABLE ? "executable_not_found" : "bad_request",
                "%.500s", message);
}

int agent_report(struct bytes payload, struct error *err)
{
    agent_failure(payload, err);
    return fail_internal(err, AGENT_REPORTS "%s", err->message);
}

int agent_breach(const char *what, struct error *err)
{
    return fail_internal(err, "the guest's agent broke the protocol: it sent %s", what);
}

int agent_breach_by_frame(const struct frame *frame, struct error *err)
{
    return agent_breach(
        PATH("a frame of type %u on channel %u out of turn", frame->type, frame->channel), err);
}

/* A new connection's greeting and a rehearsal's frames are skipped, until the deadline. */
static int await(struct machine *machine, enum agent_message wanted, int64_t deadline,
                 struct error *err)
{
    struct frame frame;
    while (frame_receive(&machine->agent, &frame, deadline) == 0) {
        /* An image need not have the program that is rehearsed. */
        if (frame.type == wanted || (wanted == AGENT_EXITED && frame.type == AGENT_FAILED))
            return 0;
        if (frame.type == AGENT_FAILED)
            return agent_report(frame.payload, err);
        if (frame.type != AGENT_READY && frame.channel != REHEARSAL_CHANNEL)
            return agent_breach_by_frame(&frame, err);
        if (monotonic_ms() > deadline) {
            errno = ETIMEDOUT;
            break;
        }
    }
    if (errno == EMSGSIZE)
        return agent_breach(AGENT_OVERSIZE, err);
    return fail_internal(err, "the guest did not answer%s", errno == ETIMEDOUT ? " in time" : "");
}

int agent_await_boot(struct machine *machine, int64_t deadline, struct error *err)
{
    return await(machine, AGENT_READY, deadline, err);
}

static int exchange(struct machine *machine, enum agent_message request, uint32_t channel,
                    struct bytes payload, enum agent_message wanted, struct error *err)
{
    int64_t deadline = deadline_in(AGENT_CALL_MS);
    if (frame_send(machine->agent.fd, (uint8_t)request, channel, payload, deadline) < 0)
        return fail_internal(err, "write to the guest: %m");
    return await(machine, wanted, deadline, err);
}

int agent_call(struct machine *machine, enum agent_message request, struct bytes payload,
               struct error *err)
{
    return exchange(machine, request, 0, payload, AGENT_DONE, err);
}

int agent_set_up(struct machine *machine, struct error *err)
{
    auto_buf request = {0};
    buf_add_uint(&request, 1, machine->spec.networked);
    const char *trust = tls_system_bundle();
    if (trust)
        file_read(trust, TRUST_MAX, &request);
    return agent_call(machine, AGENT_SETUP, buf_bytes(&request), err);
}

int agent_wake(struct machine *machine, struct error *err)
{
    if (frame_send(machine->agent.fd, AGENT_WAKE, 0, bytes_of(NULL, 0),
                   deadline_in(AGENT_CALL_MS)) < 0)
        return fail_internal(err, "write to the guest: %m");
    return 0;
}

int agent_refresh(struct machine *machine, const struct guest_identity *identity, struct error *err)
{
    const struct steward *steward = machine->spec.engine->steward;
    if (steward && steward->set_hostname(machine, identity->hostname, err) < 0)
        return -1;
    uint8_t entropy[AGENT_ENTROPY_SIZE];
    random_fill(entropy, sizeof entropy);
    auto_buf payload = {0};
    buf_add_uint(&payload, 8, (uint64_t)clock_ns(CLOCK_REALTIME));
    buf_add(&payload, entropy, sizeof entropy);
    buf_add_terminated(&payload, identity->hostname);
    buf_add_terminated(&payload, identity->machine_id);
    buf_add_terminated(&payload, identity->authority);
    buf_add_terminated(&payload, identity->extra_certificates);
    return agent_call(machine, AGENT_REFRESH, buf_bytes(&payload), err);
}

static char **text_vector(const json_t *array)
{
    const char **vector = must(calloc(json_array_size(array) + 1, sizeof(char *)));
    for (size_t i = 0; i < json_array_size(array); i++)
        vector[i] = json_string_value(json_array_get(array, i));
    return (char **)vector;
}

void agent_encode_run(const json_t *request, struct buf *out)
{
    auto_free char **argv = text_vector(json_object_get(request, "argv"));
    auto_free char **env = text_vector(json_object_get(request, "env"));
    struct agent_run run = {
        .timeout_ms = (uint32_t)json_int_at(request, "timeout"),
        .attach_stdin = json_bool_at(request, "attachStdin"),
        .is_tool = json_bool_at(request, "tool"),
        .terminal_size = (uint32_t)json_int_at(request, "terminalSize"),
        .uid = (uint32_t)json_int_at(request, "uid"),
        .gid = (uint32_t)json_int_at(request, "gid"),
        .user = json_text_at(request, "user"),
        .cwd = json_text_at(request, "cwd"),
        .argv = argv,
        .env = env,
    };
    agent_run_encode(&run, out);
}

int agent_rehearse(struct machine *machine, const json_t *request, struct error *err)
{
    auto_buf run = {0};
    agent_encode_run(request, &run);
    return exchange(machine, AGENT_RUN, REHEARSAL_CHANNEL, buf_bytes(&run), AGENT_EXITED, err);
}

int agent_rehearse_node(struct machine *machine, const json_t *like, struct error *err)
{
    auto_json *request = json_deep_copy(like);
    /* A `node` elsewhere on the PATH may be a version manager, which writes to the workspace. */
    json_object_set_new(request, "argv", JSON("[ss]", "/usr/bin/node", "-v"));
    json_put_int(request, "timeout", REHEARSAL_MS);
    return agent_rehearse(machine, request, err);
}

int agent_mount(struct machine *machine, const char *overlay_options, struct error *err)
{
    const struct steward *steward = machine->spec.engine->steward;
    if (steward && steward->mount_root(machine, overlay_options, err) < 0)
        return -1;
    return agent_call(machine, AGENT_MOUNT, bytes_of(overlay_options, strlen(overlay_options) + 1),
                      err);
}

int agent_mount_drive(struct machine *machine, const struct drive_order *order, struct error *err)
{
    const struct steward *steward = machine->spec.engine->steward;
    auto_buf request = {0};
    buf_add_uint(&request, 4, order->slot);
    buf_add_uint(&request, 4, order->flags);
    buf_add_uint(&request, 4, order->uid);
    buf_add_uint(&request, 4, order->gid);
    buf_add_terminated(&request, order->path);
    if (agent_call(machine, AGENT_MOUNT_DRIVE, buf_bytes(&request), err) < 0)
        return text_after(err->message, AGENT_REPORTS) ? fail_input(err, "%s", err->message) : -1;
    return steward ? steward->mount_drive(machine, order, err) : 0;
}
