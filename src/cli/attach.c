#include "cli/attach.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/encoding.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "cli/signals.h"
#include "client/stream.h"

#define STDIN_CHUNK (512 * KIB)
/* A command may ignore Ctrl-C. So many in quick succession kill it. */
#define INTERRUPTS_TO_KILL 3
#define INTERRUPT_WINDOW_MS 2000

/* The helper threads outlive attach_run, and end with the process. */
static struct {
    struct client server;
    char path[PATH_MAX];
    atomic_bool input_lost;
} remote;

static void send_signal(int signal)
{
    struct error ignored;
    auto_client client = client_copy(&remote.server);
    json_decref(client_call(&client, "POST", PATH("%s/kill", remote.path),
                            JSON("{si}", "signal", signal), &ignored));
}

static void *forward_signals(void *unused)
{
    sigset_t signals = signals_held();
    int interrupts = 0;
    int64_t window_ends = 0;
    for (int signal; sigwait(&signals, &signal) == 0;) {
        if (signal == SIGINT) {
            interrupts = monotonic_ms() < window_ends ? interrupts + 1 : 1;
            window_ends = deadline_in(INTERRUPT_WINDOW_MS);
        }
        send_signal(signal == SIGINT && interrupts >= INTERRUPTS_TO_KILL ? SIGKILL : signal);
    }
    return NULL;
}

/* An empty chunk closes stdin. Sending one again is safe, since its offset places it. */
static int send_input(struct client *client, int64_t offset, struct bytes chunk, struct error *err)
{
    auto_buf encoded = {0};
    base64_encode(chunk, &encoded);
    for (;;) {
        json_t *body = JSON("{ss sI sb}", "data", buf_text(&encoded), "offset", (json_int_t)offset,
                            "close", chunk.len == 0);
        auto_json *reply = client_call(client, "POST", PATH("%s/stdin", remote.path), body, err);
        if (reply || err->status != 504)
            return reply ? 0 : -1;
    }
}

static void *forward_input(void *unused)
{
    auto_client client = client_copy(&remote.server);
    auto_buf chunk = {0};
    struct error err;
    int64_t offset = 0;
    do {
        offset += (int64_t)chunk.len;
        buf_clear(&chunk);
        /* A pipe yields little at a time, so take all that is there for one request. */
        ssize_t n = io_read_some(STDIN_FILENO, &chunk, STDIN_CHUNK, NO_DEADLINE);
        while (n > 0 && chunk.len < STDIN_CHUNK && !isatty(STDIN_FILENO) &&
               io_wait(STDIN_FILENO, POLLIN, 0) == 0)
            n = io_read_some(STDIN_FILENO, &chunk, STDIN_CHUNK - chunk.len, 0);
        /* EIO is a terminal that a background job may not read, which counts as empty. */
        if (n < 0 && errno != EIO && errno != ETIMEDOUT)
            error_set(&err, 500, "internal", "%m");
        else if (send_input(&client, offset, buf_bytes(&chunk), &err) == 0)
            continue;
        /* A command need not read all of its input, but must not wait for what cannot come. */
        if (err.status != 400 && err.status != 404 && err.status != 410) {
            log_line("cannot pass stdin on: %s", err.message);
            remote.input_lost = true;
            send_signal(SIGKILL);
        }
        break;
    } while (chunk.len > 0);
    return NULL;
}

static bool has_input(void)
{
    struct stat input, null;
    return fstat(STDIN_FILENO, &input) == 0 &&
           (stat("/dev/null", &null) < 0 || !S_ISCHR(input.st_mode) ||
            input.st_rdev != null.st_rdev);
}

static int relay_output(struct stream_reader *reader, struct error *err)
{
    int write_errors[STREAM_STDERR + 1] = {0};
    int found;
    while ((found = stream_next(reader, err)) > 0 && reader->type != STREAM_COMMAND) {
        int fd = reader->type == STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
        if (write_errors[fd] || io_write_all(fd, reader->data, NO_DEADLINE) == 0)
            continue;
        /* Our reader is gone, as with `| head`. The command learns it as it would locally. */
        write_errors[fd] = errno;
        send_signal(SIGPIPE);
    }
    if (found <= 0)
        return found < 0 ? -1 : fail_internal(err, "the command's stream ended early");
    int cause = write_errors[STDOUT_FILENO];
    if (cause != 0 && cause != EPIPE)
        return fail_internal(err, "write to stdout: %s", strerror(cause));
    if (json_bool_at(reader->command, "outputTruncated") && cause == 0)
        return fail_internal(err, "the command's output is incomplete; it exited with %d",
                             (int)json_int_at(reader->command, "exitCode"));
    return 0;
}

int attach_run(struct client *client, const char *session_id, const json_t *request,
               struct error *err)
{
    bool with_input = has_input();
    json_t *body = JSON("{sb sb sb}", "wait", true, "logs", true, "attachStdin", with_input);
    json_object_update(body, (json_t *)request);
    const char *path = SESSION_PATH(session_id, "/cmd");
    CLEANUP(stream_reader_free) struct stream_reader reader = {.client = client};
    if (client_send(client, (struct client_request){"POST", path, body, STREAM_CBOR_TYPE}, err) < 0)
        return -1;
    int found = stream_next(&reader, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_internal(err, "the command's stream is empty");

    remote.server = client_copy(client);
    client_path(remote.path, PATH("%s/", path), json_text_at(reader.command, "id"), "");
    if (thread_start(forward_signals, NULL, NULL) < 0 ||
        (with_input && thread_start(forward_input, NULL, NULL) < 0))
        return fail_internal(err, "start a thread: %m");
    if (relay_output(&reader, err) < 0)
        return -1;
    if (remote.input_lost)
        return fail_internal(err, "the command was killed, since its input was lost");
    return (int)json_int_at(reader.command, "exitCode");
}
