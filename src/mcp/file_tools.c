/* Tools for a sandbox's files. Every path is resolved in the guest, and means nothing here. */
#include <ctype.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "mcp/excerpt.h"
#include "mcp/holdings.h"
#include "mcp/tools.h"
#include "wire/tar.h"

#define CONTENT_MAX (8 * MIB)
#define PICTURE_MAX (2 * MIB)
/* Enough to tell what a file is. More would only fill a model's context. */
#define BINARY_GLIMPSE 768
#define ENTRIES_DEFAULT 200
#define ENTRIES_MAX 1000

#define PATH_ARGUMENT(need)                                                                        \
    {                                                                                              \
        "path", MEMBER_TEXT, need, "Absolute, or from the sandbox's cwd. ~ is not expanded.",      \
            .max = PATH_MAX - 1                                                                    \
    }

static const char *const encodings[] = {"utf8", "base64", NULL};

static json_t *base64_of(struct bytes data)
{
    auto_buf encoded = {0};
    base64_encode(data, &encoded);
    return json_string(buf_text(&encoded));
}

static bool has_at(const struct buf *data, size_t at, const char *magic)
{
    return data->len >= at + strlen(magic) && memcmp(data->data + at, magic, strlen(magic)) == 0;
}

/* Of the formats that models can look at; or NULL. */
static const char *picture_type(const struct buf *data)
{
    if (has_at(data, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(data, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(data, 0, "GIF87a") || has_at(data, 0, "GIF89a"))
        return "image/gif";
    return has_at(data, 0, "RIFF") && has_at(data, 8, "WEBP") ? "image/webp" : NULL;
}

/* Reads no further than the page, so a file without an end does no harm. */
static int fetch(struct tool_call *call, const json_t *view, struct slice *page,
                 struct slice *picture, struct error *err)
{
    struct client *client = &call->client;
    struct client_request request = {"POST", VIEW_SESSION_PATH(view, "/fs/read"),
                                     JSON("{ss}", "path", call_text(call, "path")), "*/*"};
    call_begin_wait(call, "Reading the file", NO_DEADLINE);
    int more = client_send(client, request, err);
    while (more >= 0 &&
           (!slice_has_more(page) || (picture_type(&picture->data) && !slice_has_more(picture))) &&
           (more = client_read_more(client, err)) > 0) {
        slice_add(page, buf_bytes(&client->conn->body));
        slice_add(picture, buf_bytes(&client->conn->body));
        buf_clear(&client->conn->body);
    }
    call_end_wait(call);
    if (more < 0 && text_equal(err->code, "connection_closed"))
        return fail_input(err, "the read broke off");
    return MIN(more, 0);
}

static json_t *describe_page(const struct tool_call *call, const struct slice *page)
{
    const char *encoding = json_text_at(call->arguments, "encoding");
    int64_t offset;
    struct bytes shown = slice_characters(page, false, &offset);
    json_t *result;
    if (*encoding ? text_equal(encoding, "utf8") : utf8_is_text(shown)) {
        auto_buf text = {0};
        utf8_add_repaired(&text, shown);
        result = JSON("{ss ss%}", "encoding", "utf8", "content", buf_text(&text), text.len);
    } else {
        offset = page->offset;
        shown = buf_bytes(&page->data);
        if (!*encoding && !call_int(call, "limit", 0))
            shown.len = MIN(shown.len, BINARY_GLIMPSE);
        result = JSON("{ss so}", "encoding", "base64", "content", base64_of(shown));
    }
    int64_t next = offset + (int64_t)shown.len;
    json_object_set_new(result, "more", json_boolean(page->total > next));
    json_put_int(result, "nextOffset", next);
    return result;
}

static json_t *read_file(struct tool_call *call, struct error *err)
{
    CLEANUP(slice_free)
    struct slice page = {call_int(call, "offset", 0), call_int(call, "limit", SLICE_DEFAULT)};
    bool may_show = page.offset == 0 && !call_text(call, "encoding") && !call_int(call, "limit", 0);
    CLEANUP(slice_free) struct slice picture = {0, may_show ? PICTURE_MAX : 0};
    auto_json *view = holdings_resume(call, call_text(call, "sandbox"), err);
    if (!view || fetch(call, view, &page, &picture, err) < 0)
        return NULL;
    const char *type = picture_type(&picture.data);
    if (!type || slice_has_more(&picture))
        return describe_page(call, &page);
    call->attachment = JSON("{ss ss so}", "type", "image", "mimeType", type, "data",
                            base64_of(buf_bytes(&picture.data)));
    return JSON("{ss sb sI}", "encoding", "image", "more", false, "nextOffset",
                (json_int_t)picture.total);
}

const struct mcp_tool tool_read_file = {
    "read_file",
    "Read a file",
    "Returns one page of a file in a sandbox; while `more` is true, go on from nextOffset. Text "
    "comes as it is, a PNG, JPEG, GIF or WebP of up to 2 MiB as an image, and of another binary "
    "file the first bytes in base64. To search a large file, use run_command.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        PATH_ARGUMENT(REQUIRED),
        {"offset", MEMBER_INT, OPTIONAL, "The byte to start at.", 0, OFFSET_MAX},
        {"limit", MEMBER_INT, OPTIONAL, "The most bytes to return; 32768 by default.", SLICE_MIN,
         SLICE_MAX},
        {"encoding", MEMBER_CHOICE, OPTIONAL,
         "Use this whatever the file holds. base64 gives its exact bytes.", .choices = encodings},
        {0},
    },
    (const struct member[]){
        {"encoding", MEMBER_CHOICE, REQUIRED,
         .choices = (const char *const[]){"utf8", "base64", "image", NULL}},
        {"content", MEMBER_DATA, OPTIONAL},
        {"more", MEMBER_BOOL, REQUIRED},
        {"nextOffset", MEMBER_INT, REQUIRED},
        {0},
    },
    read_file,
    TOOL_READS_ONLY,
};

/* A script that is edited stays executable, and a private file private. */
static mode_t choose_mode(struct tool_call *call, const json_t *view, const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    auto_json *folder =
        client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/fs/list"),
                    JSON("{ss%}", "path", path, (size_t)(name - path)), &(struct error){0});
    auto_buf shown = {0};
    name_escape(name, &shown);
    const json_t *entries = json_object_get(folder, "entries");
    mode_t mode = 0644;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (text_equal(json_text_at(entry, "name"), buf_text(&shown)) &&
            text_equal(json_text_at(entry, "type"), "file"))
            mode = (mode_t)strtoul(json_text_at(entry, "mode"), NULL, 8) & 0777;
    }
    const json_t *executable = json_object_get(call->arguments, "executable");
    if (json_is_true(executable))
        return mode | (mode & 0444) >> 2;
    return json_is_false(executable) ? mode & 0666 : mode;
}

static int upload(struct tool_call *call, const json_t *view, const char *path,
                  struct bytes content, struct error *err)
{
    /* The audit log shows the header, so it gets as much of the folder as a header can carry. */
    int folder_len = 0;
    for (int i = 0; isgraph((unsigned char)path[i]); i++)
        folder_len = path[i] == '/' ? i : folder_len;
    struct tar_entry entry = {
        .type = TAR_FILE, .mode = choose_mode(call, view, path), .size = (int64_t)content.len};
    if (!*path || !*path_format(entry.name, ".%s", path + folder_len))
        return fail_input(err, "the path is too long");
    auto_buf archive = {0};
    tar_add_header(&archive, &entry);
    buf_add(&archive, content.at, content.len);
    tar_add_padding(&archive, entry.size);
    tar_add_end(&archive);

    struct client *client = &call->client;
    if (client_begin(client, "POST", VIEW_SESSION_PATH(view, "/fs/write"), err) < 0)
        return -1;
    buf_printf(&client->conn->output, "X-Cwd: %.*s/\r\n", folder_len, path);
    http_request_body(client->conn, "application/x-tar", buf_bytes(&archive));
    /* The server's message has only the name in the archive. */
    return client_finish(client, err) < 0 ? fail_context(err, "%s", path) : 0;
}

static json_t *write_file(struct tool_call *call, struct error *err)
{
    const json_t *given = json_object_get(call->arguments, "content");
    const char *path = call_text(call, "path");
    struct bytes content = bytes_of(json_string_value(given), json_string_length(given));
    auto_buf decoded = {0};
    if (text_equal(json_text_at(call->arguments, "encoding"), "base64")) {
        if (!base64_decode(content, &decoded)) {
            error_set(err, 400, "bad_request", "content is not base64");
            return NULL;
        }
        content = bytes_of(buf_text(&decoded), decoded.len);
    }
    if (path[strlen(path) - 1] == '/') {
        error_set(err, 400, "bad_request", "path must name a file, and not a folder");
        return NULL;
    }
    auto_json *view = holdings_resume(call, call_text(call, "sandbox"), err);
    const char *cwd = json_text_at(json_object_get(view, "session"), "cwd");
    const char *whole =
        PATH("%s/%s", *path == '/' || text_equal(cwd, "/") ? "" : cwd, path + (*path == '/'));
    if (!view || call_check(call, err) < 0 || upload(call, view, whole, content, err) < 0)
        return NULL;
    return JSON("{ss sI}", "path", whole, "bytes", (json_int_t)content.len);
}

const struct mcp_tool tool_write_file = {
    "write_file",
    "Write a file",
    "Creates a file in a sandbox, with any folders above it, or replaces one whole. It acts as "
    "the sandbox's default user.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        PATH_ARGUMENT(REQUIRED),
        {"content", MEMBER_DATA, REQUIRED, "All that the file is to hold.", .max = CONTENT_MAX},
        {"encoding", MEMBER_CHOICE, OPTIONAL, "That of content; the default is utf8.",
         .choices = encodings},
        {"executable", MEMBER_BOOL, OPTIONAL,
         "By default a new file is not, and one that is replaced stays as it was."},
        {0},
    },
    (const struct member[]){{"path", MEMBER_TEXT, REQUIRED}, {"bytes", MEMBER_INT, REQUIRED}, {0}},
    write_file,
    TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};

static int by_name(const void *a, const void *b)
{
    return strcmp(json_text_at(*(json_t *const *)a, "name"),
                  json_text_at(*(json_t *const *)b, "name"));
}

static json_t *list_files(struct tool_call *call, struct error *err)
{
    auto_json *view = holdings_resume(call, call_text(call, "sandbox"), err);
    if (!view)
        return NULL;
    call_begin_wait(call, "Listing the files", NO_DEADLINE);
    auto_json *reply = client_call(&call->client, "POST", VIEW_SESSION_PATH(view, "/fs/list"),
                                   JSON("{ss*}", "path", call_text(call, "path")), err);
    call_end_wait(call);
    if (!reply)
        return NULL;
    const json_t *all = json_object_get(reply, "entries");
    size_t count = json_array_size(all);
    auto_free json_t **sorted = must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(all, i);
    qsort(sorted, count, sizeof(json_t *), by_name);

    json_t *entries = json_array();
    size_t next = MIN(count, (size_t)call_int(call, "offset", 0));
    for (size_t end = MIN(count, next + (size_t)call_int(call, "limit", ENTRIES_DEFAULT));
         next < end; next++) {
        const json_t *entry = sorted[next];
        json_array_append_new(
            entries,
            JSON("{ss ss sI ss sO*}", "name", json_text_at(entry, "name"), "type",
                 json_text_at(entry, "type"), "size", (json_int_t)json_int_at(entry, "size"),
                 "mode", json_text_at(entry, "mode"), "target", json_object_get(entry, "target")));
    }
    return JSON("{ss so sb sI ss*}", "path", json_text_at(reply, "path"), "entries", entries,
                "more", next < count, "nextOffset", (json_int_t)next, "note",
                json_bool_at(reply, "complete")
                    ? NULL
                    : "The folder has more entries than this tool can list; use run_command.");
}

const struct mcp_tool tool_list_files = {
    "list_files",
    "List files",
    "Lists one folder of a sandbox, by name, and by default its cwd. In names, a backslash is "
    "doubled and an unprintable byte is \\xNN.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        PATH_ARGUMENT(OPTIONAL),
        {"offset", MEMBER_INT, OPTIONAL, "How many entries to skip.", 0, OFFSET_MAX},
        {"limit", MEMBER_INT, OPTIONAL, "The most to return; 200 by default.", 1, ENTRIES_MAX},
        {0},
    },
    (const struct member[]){
        {"path", MEMBER_TEXT, REQUIRED},
        {"entries", MEMBER_LIST, REQUIRED,
         .members =
             (const struct member[]){
                 {"name", MEMBER_TEXT, REQUIRED},
                 {"type", MEMBER_TEXT, REQUIRED},
                 {"size", MEMBER_INT, REQUIRED},
                 {"mode", MEMBER_TEXT, REQUIRED},
                 {"target", MEMBER_TEXT, OPTIONAL, "Of a symbolic link."},
                 {0},
             }},
        {"more", MEMBER_BOOL, REQUIRED},
        {"nextOffset", MEMBER_INT, REQUIRED},
        {"note", MEMBER_TEXT, OPTIONAL},
        {0},
    },
    list_files,
    TOOL_READS_ONLY,
};
