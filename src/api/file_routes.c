/* File calls. The host only moves bytes: every path and every archive is handled in the guest. */
#include <signal.h>
#include <zlib.h>

#include "access/access.h"
#include "api/fields.h"
#include "api/handlers.h"
#include "base/io.h"
#include "base/text.h"
#include "core/pipes.h"
#include "http/reply.h"
#include "review/entries.h"
#include "sandbox/processes.h"
#include "wire/tools.h"

#define UPLOAD_PAUSE_MS 60000
#define COMPLAINT_MAX 600
/* No tool of ours says nearly as much. */
#define STDERR_MAX MIB

struct tool {
    struct frame_reader link;
    struct buf complaint; /* its stderr */
    size_t stderr_bytes;
};

static void tool_close(struct tool *tool)
{
    link_close(&tool->link);
    buf_free(&tool->complaint);
}

#define auto_tool CLEANUP(tool_close) struct tool
#define TOOL_INIT                                                                                  \
    {                                                                                              \
        .link.fd = -1                                                                              \
    }

/* `base` and `path` may each be relative, or NULL. */
static json_t *resolve(const char *cwd, const char *base, const char *path)
{
    auto_buf full = {0};
    const char *parts[] = {cwd, base, path};
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        if (!parts[i] || !*parts[i])
            continue;
        if (*parts[i] == '/')
            buf_clear(&full);
        else if (full.len > 0 && full.data[full.len - 1] != '/')
            buf_add_text(&full, "/");
        buf_add_text(&full, parts[i]);
    }
    return json_string(buf_text(&full));
}

static int tool_start(struct call *call, const char *action, const char *name, const char *base,
                      const char *path, struct tool *tool, struct error *err)
{
    auto_json *full = resolve(call->session.cwd, base, path);
    if (!full)
        return fail_input(err, "the path is not UTF-8");
    auto_json *args = JSON("[O]", full);
    struct process_wish wish = {
        .command = name, .args = args, .cwd = "/", .is_tool = true, .attach_stdin = true};
    auto_json *request = process_compose(call->core, &call->session, &wish, NULL, err);
    if (!request || call_audit(call, action, JSON("{sO}", "path", full), err) < 0)
        return -1;
    return pipe_open(call->core, &call->session, TAKE(request), &tool->link, err);
}

static int fail_misbehaving(struct error *err)
{
    return fail_input(err, "the sandbox's agent misbehaves");
}

/* Returns 1 with some of its stdout, 0 once it has succeeded, and -1 if it has failed. */
static int tool_next(struct tool *tool, int64_t deadline, struct bytes *ret, struct error *err)
{
    struct pipe_output output;
    int event;
    while ((event = pipe_next(&tool->link, deadline, &output, err)) == PIPE_STDERR) {
        if ((tool->stderr_bytes += output.data.len) > STDERR_MAX)
            return fail_misbehaving(err);
        buf_add(&tool->complaint, output.data.at,
                MIN(output.data.len, COMPLAINT_MAX - tool->complaint.len));
    }
    if (event == PIPE_QUIET)
        return fail(err, 400, "sandbox_unresponsive", "the sandbox stopped answering");
    if (event != PIPE_EXITED) {
        *ret = event < 0 ? bytes_of(NULL, 0) : output.data;
        return event < 0 ? -1 : 1;
    }
    if (output.exit_code == TOOL_DONE)
        return 0;
    if (output.exit_code == TOOL_NOT_FOUND)
        return fail_missing(err, "%s", buf_text(&tool->complaint));
    if (output.exit_code == TOOL_FAILED)
        return fail_input(err, "%s", buf_text(&tool->complaint));
    /* A stop ends it with SIGTERM, and the client should then resume and try again. */
    if (output.exit_code == 128 + SIGTERM)
        return fail(err, 422, "sandbox_stopping", "the sandbox is stopping");
    return fail_input(err, "the file call was killed in the sandbox, with code %d",
                      output.exit_code);
}

/* Of one that has failed. Released agents have no exit code for this, only these very words. */
static bool tool_is_unknown(const struct tool *tool)
{
    return text_after(buf_text(&tool->complaint), TOOL_UNKNOWN);
}

static int tool_finish(struct tool *tool, struct error *err)
{
    struct bytes unasked;
    int result = tool_next(tool, deadline_in(CALL_STALL_MS), &unasked, err);
    return result > 0 ? fail_misbehaving(err) : result;
}

struct upload {
    struct tool tool;
    bool listening; /* the tool stops at an error */
    bool gzipped, member_ended;
    z_stream gzip;
};

static void upload_close(struct upload *upload)
{
    tool_close(&upload->tool);
    inflateEnd(&upload->gzip);
}

/* Empty data ends the input. */
static void upload_pass(struct upload *upload, struct bytes data)
{
    auto_buf frame = {0};
    if (data.len > 0)
        pipe_add_input(&frame, data);
    else
        pipe_add_end_of_input(&frame);
    upload->listening = upload->listening && io_write_all(upload->tool.link.fd, buf_bytes(&frame),
                                                          deadline_in(CALL_STALL_MS)) == 0;
}

/* Here and not in the guest, which under emulation would do it some twenty times slower. */
static int upload_inflate(struct upload *upload, struct bytes data, struct error *err)
{
    uint8_t plain[64 * KIB];
    z_stream *gzip = &upload->gzip;
    gzip->next_in = (uint8_t *)data.at;
    gzip->avail_in = (uInt)data.len;
    do {
        if (upload->member_ended)
            inflateReset(gzip);
        gzip->next_out = plain;
        gzip->avail_out = sizeof plain;
        int result = inflate(gzip, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return fail_input(err, "the body is not valid gzip: %s", gzip->msg ? gzip->msg : "");
        upload->member_ended = result == Z_STREAM_END;
        if (gzip->avail_out < sizeof plain)
            upload_pass(upload, bytes_of(plain, sizeof plain - gzip->avail_out));
    } while (upload->listening &&
             (gzip->avail_in > 0 || (gzip->avail_out == 0 && !upload->member_ended)));
    return 0;
}

static int upload_body(struct upload *upload, struct http_conn *conn, struct error *err)
{
    int more;
    while ((more = http_read_more(conn, deadline_in(UPLOAD_PAUSE_MS), err)) > 0) {
        if (upload->listening && !upload->gzipped)
            upload_pass(upload, buf_bytes(&conn->body));
        else if (upload->listening && upload_inflate(upload, buf_bytes(&conn->body), err) < 0)
            return -1;
        buf_clear(&conn->body);
    }
    if (more == 0 && upload->listening && upload->gzipped && !upload->member_ended)
        return fail_input(err, "the gzip body is cut short");
    if (more == 0)
        upload_pass(upload, bytes_of_text(TOOL_UPLOAD_IS_GOOD));
    return more;
}

int handle_file_write(struct call *call, struct error *err)
{
    const char *type = http_header(call->conn, "content-type");
    CLEANUP(upload_close)
    struct upload upload = {.tool = TOOL_INIT,
                            .listening = true,
                            .gzipped = !type || !text_after(type, "application/x-tar")};
    if (inflateInit2(&upload.gzip, 16 + MAX_WBITS) != Z_OK)
        abort();
    if (tool_start(call, "file.write", "unpack", http_header(call->conn, "x-cwd"), NULL,
                   &upload.tool, err) < 0)
        return -1;
    http_continue(call->conn);
    int received = upload_body(&upload, call->conn, err);

    /* Even after a bad body the tool is waited for, so that its drafts are gone when we answer. */
    struct error outcome;
    upload_pass(&upload, bytes_of(NULL, 0));
    int unpacked = tool_finish(&upload.tool, &outcome);
    if (received == 0 && unpacked < 0)
        *err = outcome;
    return received < 0 || unpacked < 0 ? -1 : call_reply(call, json_object());
}

enum path_need {
    PATH_OPTIONAL,
    PATH_REQUIRED
};

struct place {
    const char *path, *cwd;
};

/* `flag` is the one further field that the call takes, or NULL. */
static int decode_place(const struct call *call, enum path_need need, const struct field *flag,
                        struct place *ret, struct error *err)
{
    *ret = (struct place){0};
    const struct field fields[] = {
        {"path", FIELD_TEXT, &ret->path, need == PATH_REQUIRED ? 1 : 0, PATH_MAX - 1},
        {"cwd", FIELD_TEXT, &ret->cwd, 0, PATH_MAX - 1},
        flag ? *flag : (struct field){0},
    };
    if (fields_decode(call->body, fields, ARRAY_LEN(fields) - !flag, err) < 0)
        return -1;
    return ret->path || need == PATH_OPTIONAL ? 0 : fail_input(err, "path is required");
}

int handle_file_read(struct call *call, struct error *err)
{
    bool archive = false;
    const struct field flag = {"archive", FIELD_BOOL, &archive, 0, 0};
    struct place place;
    auto_tool tool = TOOL_INIT;
    struct bytes data;
    const char *reader = token_may_write(&call->token) ? "read" : "peek";
    if (decode_place(call, PATH_REQUIRED, &flag, &place, err) < 0 ||
        tool_start(call, "file.read", archive ? "pack" : reader, place.cwd, place.path, &tool, err))
        return -1;
    int more = tool_next(&tool, deadline_in(CALL_STALL_MS), &data, err);
    if (more < 0)
        return -1;

    struct http_conn *conn = call->conn;
    http_stream_begin(conn, archive ? "application/x-tar" : "application/octet-stream");
    for (; more > 0; more = tool_next(&tool, deadline_in(CALL_STALL_MS), &data, err)) {
        http_stream_add(conn, data);
        if (http_flush(conn, deadline_in(CALL_STALL_MS)) < 0)
            return 0;
    }
    /* It is too late for a status. Without its last chunk, no client takes the body for whole. */
    if (more < 0)
        conn->keep_alive = false;
    else
        http_stream_end(conn);
    return 0;
}

int handle_file_list(struct call *call, struct error *err)
{
    struct place place;
    auto_tool tool = TOOL_INIT;
    if (decode_place(call, PATH_OPTIONAL, NULL, &place, err) < 0 ||
        tool_start(call, "file.list", "list", place.cwd, place.path, &tool, err) < 0)
        return -1;
    auto_json *entries = json_array();
    auto_buf pending = {0};
    struct bytes data;
    int more = 0, is_cut = 0;
    int64_t deadline = deadline_in(CALL_STALL_MS);
    while (!is_cut && (more = tool_next(&tool, deadline, &data, err)) > 0) {
        buf_add(&pending, data.at, data.len);
        is_cut = entries_take(&pending, entries, err);
    }
    if (more < 0 && tool_is_unknown(&tool))
        return fail_input(err, "this session began under a Sandlot that could not list files");
    if (more < 0 || is_cut < 0)
        return -1;
    return call_reply(call,
                      JSON("{so sO sb}", "path", resolve(call->session.cwd, place.cwd, place.path),
                           "entries", entries, "complete", !is_cut && pending.len == 0));
}

int handle_file_mkdir(struct call *call, struct error *err)
{
    bool recursive = true;
    const struct field flag = {"recursive", FIELD_BOOL, &recursive, 0, 0};
    struct place place;
    auto_tool tool = TOOL_INIT;
    if (decode_place(call, PATH_REQUIRED, &flag, &place, err) < 0 ||
        tool_start(call, "file.mkdir", recursive ? "mkdirs" : "mkdir", place.cwd, place.path, &tool,
                   err) < 0 ||
        tool_finish(&tool, err) < 0)
        return -1;
    return call_reply(call, json_object());
}
