/*
 * The raw agent channel: one machine, with no daemon, keeper or HTTP between us and its agent.
 * `channel BYTES ROUNDS` prints, for each round, the seconds that it takes to write a file of that
 * size in the guest, and to read it back.
 */
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "core/host.h"
#include "core/process_request.h"
#include "disk/workspace.h"
#include "engine/agent_calls.h"
#include "template/template.h"

#define CHANNEL 1

static int send_frame(struct machine *machine, uint8_t type, struct bytes payload)
{
    return frame_send(machine->agent.fd, type, CHANNEL, payload, NO_DEADLINE);
}

/* Runs a shell line with `input` bytes on its stdin, and returns how many it printed. */
static int64_t transfer(struct machine *machine, const char *line, int64_t input)
{
    static const uint8_t zeros[AGENT_PAYLOAD_MAX];
    auto_json *image = JSON("{ss ss ss}", "user", "root", "home", "/", "cwd", "/");
    auto_json *args = JSON("[ss]", "-c", line);
    struct process_wish wish = {.command = "sh", .args = args, .attach_stdin = input > 0};
    auto_json *request = process_request(image, NULL, &wish);
    auto_buf payload = {0};
    agent_encode_run(request, &payload);
    send_frame(machine, AGENT_RUN, buf_bytes(&payload));

    int64_t sent = 0, taken = 0, output = 0, credited = 0;
    struct frame frame;
    while (frame_receive(&machine->agent, &frame, NO_DEADLINE) == 0 && frame.type != AGENT_FAILED) {
        uint32_t number = 0;
        if (frame.type == AGENT_STDOUT)
            output += (int64_t)frame.payload.len;
        else
            bytes_take_u32(&frame.payload, &number);
        if (frame.type == AGENT_EXITED)
            return number == 0 ? output : -1;
        taken += frame.type == AGENT_STDIN_TAKEN ? number : 0;

        if (output - credited >= AGENT_WINDOW / 2) {
            buf_clear(&payload);
            buf_add_uint(&payload, 4, (uint64_t)(output - credited));
            send_frame(machine, AGENT_CREDIT, buf_bytes(&payload));
            credited = output;
        }
        while (sent < input && sent - taken <= AGENT_WINDOW - AGENT_PAYLOAD_MAX) {
            int64_t len = MIN(input - sent, AGENT_PAYLOAD_MAX);
            send_frame(machine, AGENT_STDIN, bytes_of(zeros, (size_t)len));
            if ((sent += len) == input)
                send_frame(machine, AGENT_STDIN_CLOSE, bytes_of(NULL, 0));
        }
    }
    return -1;
}

static int restore(struct machine *machine, const char *template, const char *layer_path,
                   struct error *err)
{
    const struct engine *engine = machine->spec.engine;
    auto_fd layer = layer_create(layer_path, PATH("%s/" TEMPLATE_WORKSPACE, template), 0, err);
    unlink(layer_path);
    if (layer < 0 || template_spawn_clone(template, TEMPLATE_BLANK, machine, err) < 0 ||
        template_restore(template, TEMPLATE_BLANK, machine, err) < 0 ||
        engine->attach(machine, AGENT_WORKSPACE, &layer, 1, err) < 0)
        return -1;
    return engine->resume(machine, err);
}

static int measure(int64_t bytes, int64_t rounds, struct error *err)
{
    static struct host host;
    auto_blueprint blueprint = {0};
    if (home_locate(&host.home, err) < 0 || settings_load(&host.home, &host.settings, err) < 0 ||
        host_open(&host, err) < 0 || host_prepare(&host, ISOLATION_MICROVM, &blueprint, err) < 0)
        return -1;
    auto_machine machine = machine_new(&blueprint.machine, "bench", err);
    if (!machine || restore(machine, blueprint.template, HOME_LAYER(&host.home, "bench"), err) < 0)
        return -1;
    while (rounds-- > 0) {
        int64_t start = monotonic_ms();
        int64_t unexpected = transfer(machine, "cat > draft && mv draft file", bytes);
        int64_t written = monotonic_ms();
        if (unexpected != 0 || transfer(machine, "cat file", 0) != bytes)
            return fail_internal(err, "the transfer failed");
        printf("%.3f %.3f\n", (double)(written - start) / 1000,
               (double)(monotonic_ms() - written) / 1000);
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct error err = {.message = "usage: channel BYTES ROUNDS"};
    int64_t bytes, rounds;
    if (argc == 3 && text_to_int(argv[1], 1, INT64_MAX, &bytes) &&
        text_to_int(argv[2], 1, INT64_MAX, &rounds) && measure(bytes, rounds, &err) == 0)
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
