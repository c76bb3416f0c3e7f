#include "mcp/transport.h"

#include <signal.h>
#include <strings.h>

#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"

#define MESSAGE_MAX (16 * MIB)
#define READ_SIZE (64 * KIB)
#define ESCAPE_LEN 6

struct batch {
    json_t *responses;
    int holders;
};

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t batch_lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns false at the end. Of a line that is too long, it keeps just enough to tell so. */
static bool read_line(struct buf *line)
{
    static struct buf pending;
    for (;;) {
        const char *end = memchr(buf_text(&pending), '\n', pending.len);
        size_t len = end ? (size_t)(end - pending.data) + 1 : pending.len;
        if (line->len <= MESSAGE_MAX)
            buf_add(line, buf_text(&pending), len);
        buf_consume(&pending, len);
        if (end)
            return true;
        if (io_read_some(STDIN_FILENO, &pending, READ_SIZE, NO_DEADLINE) <= 0)
            return line->len > 0;
    }
}

static bool is_surrogate(const char *at, const char *second_digits)
{
    return at[0] == '\\' && at[1] == 'u' && strncasecmp(at + 2, "d", 1) == 0 && at[3] &&
           strchr(second_digits, at[3]) && at[4] && at[5];
}

/*
 * JavaScript writes half of a character where a model or a cut has split one. The parser would
 * refuse the whole line, and an error without an id leaves the caller waiting.
 */
static void replace_lone_surrogates(char *at)
{
    while ((at = strchr(at, '\\')) && at[1]) {
        if (is_surrogate(at, "89abAB") && is_surrogate(at + ESCAPE_LEN, "cdefCDEF"))
            at += ESCAPE_LEN;
        else if (is_surrogate(at, "89abcdefABCDEF"))
            at[2] = at[3] = at[4] = 'f', at[5] = 'd';
        at += 2;
    }
}

json_t *transport_parse(struct buf *line, struct error *err)
{
    replace_lone_surrogates(line->data);
    json_error_t problem;
    json_t *message = json_loadb(
        line->data, line->len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &problem);
    if (!message)
        error_set(err, 400, "bad_request", "malformed JSON at byte %d: %s", problem.position,
                  problem.text);
    return message;
}

json_t *transport_receive(void)
{
    for (auto_buf line = {0}; read_line(&line); buf_clear(&line)) {
        if (line.len > MESSAGE_MAX) {
            transport_refuse(NULL, NULL, RPC_INVALID_REQUEST, "a message can have 16 MiB");
            continue;
        }
        if (strspn(line.data, " \t\r\n") == line.len)
            continue;
        struct error err;
        json_t *message = transport_parse(&line, &err);
        if (message)
            return message;
        transport_refuse(NULL, NULL, RPC_PARSE_ERROR, err.message);
    }
    kill(getpid(), TRANSPORT_CLOSED);
    return NULL;
}

static void write_line(const json_t *value)
{
    auto_buf line = {0};
    json_append(value, &line);
    buf_add_text(&line, "\n");
    HOLD(&output_lock);
    if (io_write_all(STDOUT_FILENO, buf_bytes(&line), NO_DEADLINE) < 0)
        kill(getpid(), TRANSPORT_CLOSED);
}

static void send_or_collect(struct batch *batch, json_t *message)
{
    auto_json *whole = JSON("{ss}", "jsonrpc", "2.0");
    json_object_update_new(whole, message);
    if (!batch) {
        write_line(whole);
        return;
    }
    HOLD(&batch_lock);
    json_array_append(batch->responses, whole);
}

void transport_send(json_t *message)
{
    send_or_collect(NULL, message);
}

struct batch *batch_new(void)
{
    struct batch *batch = NEW(struct batch);
    *batch = (struct batch){json_array(), 1};
    return batch;
}

static int count_holders(struct batch *batch, int change)
{
    HOLD(&batch_lock);
    return batch->holders += change;
}

struct batch *batch_hold(struct batch *batch)
{
    if (batch)
        count_holders(batch, 1);
    return batch;
}

void batch_release(struct batch *batch)
{
    if (!batch || count_holders(batch, -1) > 0)
        return;
    if (json_array_size(batch->responses) > 0)
        write_line(batch->responses);
    json_decref(batch->responses);
    free(batch);
}

void transport_reply(struct batch *batch, const json_t *id, json_t *result)
{
    send_or_collect(batch, JSON("{sO so}", "id", id, "result", result));
}

void transport_refuse(struct batch *batch, const json_t *id, enum rpc_error code,
                      const char *message)
{
    send_or_collect(batch,
                    JSON("{sO? s{si ss}}", "id", id, "error", "code", code, "message", message));
}
