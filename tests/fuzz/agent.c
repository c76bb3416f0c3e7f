/* What a guest's agent sends: its frames as the keeper takes them, and what its tools print. */
#include <fcntl.h>
#include <sys/socket.h>

#include "api/output.h"
#include "base/cbor.h"
#include "base/io.h"
#include "keeper/channel.h"
#include "review/entries.h"
#include "review/review_changes.h"
#include "support/fuzz.h"

#define OUTPUT_LIMIT KIB
#define RECORD_SLACK 256
#define PATIENCE_MS 60000

/* They get the channels 1, 2 and 3. */
static const char *const requests[] = {
    "{\"op\":\"run\",\"id\":\"cmd\",\"argv\":[\"true\"],\"description\":{},\"attachStdin\":true}",
    "{\"op\":\"pipe\",\"argv\":[\"true\"],\"attachStdin\":true}",
    "{\"op\":\"connect\",\"port\":80}",
};

/* One of the daemon's connections to the keeper. */
struct caller {
    struct keeper *keeper;
    struct frame_reader link;
    int fd;
    pthread_t thread;
};

static void open_target(void)
{
    INVARIANT(open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0);
    INVARIANT(dup2(open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), KEEPER_FD_DIR) >= 0);
}

static void *serve(void *argument)
{
    struct caller *caller = argument;
    struct error err;
    if (keeper_dispatch(caller->keeper, &caller->link, &err) < 0)
        INVARIANT(fuzz_is_printable(err.message));
    return NULL;
}

static void call(struct caller *caller, const char *request, struct frame_reader *agent)
{
    struct frame frame;
    caller->link = link_over(-1);
    INVARIANT(io_socket_pair(&caller->link.fd, &caller->fd) == 0 &&
              frame_send(caller->fd, LINK_JSON, 0, bytes_of_text(request), 0) == 0 &&
              thread_start(serve, caller, &caller->thread) == 0 &&
              frame_receive(agent, &frame, deadline_in(PATIENCE_MS)) == 0);
}

/* Lets the callers' threads in between two reads, as the keeper's own loop does. */
static void take_frames(struct keeper *keeper)
{
    enum outcome outcome = GOES_ON;
    while (outcome == GOES_ON) {
        HOLD(&keeper->lock);
        outcome = intake_read(keeper);
    }
    INVARIANT((outcome == BROKEN) == (*keeper->fault.message != '\0'));
    INVARIANT(fuzz_is_printable(keeper->fault.message) && keeper->answers_owed >= 0);
    INVARIANT(outcome != FLUSHED || keeper->stop_reason);
}

static void end_channels(struct keeper *keeper)
{
    HOLD(&keeper->lock);
    for (const struct channel *it; (it = keeper->channels);) {
        INVARIANT(it->stdin_taken <= it->stdin_sent);
        uint8_t type = it->phase == CHANNEL_RUNNING ? AGENT_EXITED : AGENT_FAILED;
        INVARIANT(
            channel_receive(keeper, &(struct frame){type, it->number, bytes_of("\0\0\0", 4)}));
    }
}

static void check_record(void)
{
    CLEANUP(record_close) struct record_reader reader = RECORD_READER_INIT;
    if (record_open("cmd", &reader) < 0) {
        INVARIANT(errno == ENOENT);
        return;
    }
    struct frame frame;
    size_t size = 0;
    int found;
    while ((found = record_read(&reader, &frame)) > 0)
        size += FRAME_HEADER_SIZE + frame.payload.len;
    INVARIANT(found == 0 && reader.status.exited && size <= OUTPUT_LIMIT + RECORD_SLACK);
    INVARIANT(unlink("cmd") == 0);
}

/* How many answers are owed, whether the session is stopping, and the stream. */
static void fuzz_frames(struct bytes in)
{
    struct machine machine = {.agent.payload_max = AGENT_PAYLOAD_MAX};
    struct keeper keeper = {.machine = &machine,
                            .wake_fd = -1,
                            .output_limit = OUTPUT_LIMIT,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    auto_link agent = link_over(-1);
    INVARIANT(io_socket_pair(&machine.agent.fd, &agent.fd) == 0);
    struct caller callers[ARRAY_LEN(requests)];
    for (size_t i = 0; i < ARRAY_LEN(callers); i++) {
        callers[i].keeper = &keeper;
        call(&callers[i], requests[i], &agent);
    }
    keeper.answers_owed = (int)fuzz_choice(&in, 3);
    keeper.stop_reason = fuzz_choice(&in, 2) ? "requested" : NULL;
    INVARIANT(io_write_all(agent.fd, in, 0) == 0 && shutdown(agent.fd, SHUT_WR) == 0);
    take_frames(&keeper);
    end_channels(&keeper);
    for (struct caller *it = callers; it < callers + ARRAY_LEN(callers); it++) {
        close(it->fd);
        pthread_join(it->thread, NULL);
        link_close(&it->link);
    }
    check_record();
    link_close(&machine.agent);
    buf_free(&keeper.to_agent);
}

static void encode(struct bytes data, size_t step, struct buf *ret_text)
{
    CLEANUP(output_encoder_free) struct output_encoder encoder = {0};
    for (struct bytes piece; data.len > 0 && bytes_take(&data, MIN(step, data.len), &piece);)
        output_add_data(&encoder, RECORD_STDOUT, piece);
    output_finish(&encoder);
    struct bytes lines = buf_bytes(&encoder.encoded), line;
    while (bytes_take_line(&lines, &line)) {
        auto_json *record = json_loadb((const char *)line.at, line.len, JSON_ALLOW_NUL, NULL);
        const json_t *text = json_object_get(record, "data");
        INVARIANT(json_is_string(text));
        buf_add(ret_text, json_string_value(text), json_string_length(text));
    }
    INVARIANT(lines.len == 0);
}

/* Any output is JSON for a client, and the same text however it was split. */
static void fuzz_output(struct bytes in)
{
    size_t step = 1 + fuzz_choice(&in, 8);
    auto_buf whole = {0};
    auto_buf split = {0};
    encode(in, SIZE_MAX, &whole);
    encode(in, step, &split);
    INVARIANT(bytes_equal(buf_bytes(&whole), buf_bytes(&split)));
}

static void fuzz_list(struct bytes in)
{
    struct error err;
    auto_json *entries = json_array();
    auto_buf pending = {0};
    while (in.len > 0) {
        struct bytes part = fuzz_part(&in);
        buf_add(&pending, part.at, part.len);
        if (entries_take(&pending, entries, &err) < 0) {
            IS_REFUSAL(&err);
            return;
        }
    }
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *name = json_text_at(json_array_get(entries, i), "name");
        INVARIANT(*name && fuzz_is_printable(name));
    }
}

static void fuzz_changes(struct bytes in)
{
    struct error err;
    auto_changes changes = {0};
    auto_buf text = {0};
    int result = 0;
    while (result == 0 && in.len > 0)
        result = changes_add(&changes, fuzz_part(&in), &err);
    if (result < 0 || changes_finish(&changes, &text, &err) < 0) {
        INVARIANT(fuzz_is_printable(err.message));
        return;
    }
    auto_json *reply = json_parse_object(buf_bytes(&text));
    INVARIANT(json_is_array(json_object_get(reply, "changes")));
}

static void fuzz_cbor(struct bytes in)
{
    auto_json *value = cbor_take_json(&in);
    if (!value)
        return;
    auto_buf encoded = {0};
    cbor_add_json(&encoded, value);
    struct bytes rest = buf_bytes(&encoded);
    auto_json *again = cbor_take_json(&rest);
    INVARIANT(json_equal(value, again) && rest.len == 0);
}

FUZZ_TARGET("agent", open_target, fuzz_frames, fuzz_output, fuzz_list, fuzz_changes, fuzz_cbor)
