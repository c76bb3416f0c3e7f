/* What other programs say: an object store, a company's proxy, and an agent that speaks MCP. */
#include "base/clock.h"
#include "base/file.h"
#include "mcp/excerpt.h"
#include "mcp/tools.h"
#include "mcp/transport.h"
#include "net/proxy.h"
#include "objects/answer.h"
#include "objects/xml.h"
#include "support/fuzz.h"

#define PATIENCE_MS 10000

static void check_listing(struct bytes document)
{
    for (struct bytes rest = document, entry; xml_take(&rest, "Contents", &entry);) {
        INVARIANT(entry.at >= document.at && entry.at + entry.len <= rest.at);
        char key[16];
        INVARIANT(XML_TEXT(entry, "Key", key) ? strlen(key) < entry.len : !*key);
    }
}

static void fuzz_store(struct bytes in)
{
    size_t first_len = fuzz_choice(&in, 10);
    auto_fd store = -1;
    auto_conn conn = http_conn_new(fuzz_socket(in, &store), HTTP_RESPONSE);
    struct s3_answer answer = {conn, .patience_ms = PATIENCE_MS};
    auto_buf body = {0};
    struct error err;
    if (s3_exchange(&answer, bytes_of_text("x"), &err) < 0 ||
        (first_len > 0 && s3_read(&answer, first_len, &body, &err) < 0) ||
        s3_read_document(&answer, &body, &err) < 0) {
        INVARIANT(fuzz_is_printable(err.message));
        return;
    }
    INVARIANT(body.len >= first_len && body.len < in.len);
    check_listing(buf_bytes(&body));
}

static void fuzz_xml(struct bytes in)
{
    check_listing(fuzz_part(&in));
}

/* All that follows the head is the target's. */
static void fuzz_proxy(struct bytes in)
{
    auto_fd proxy = -1;
    auto_fd fd = fuzz_socket(in, &proxy);
    struct error err;
    if (proxy_tunnel(&(struct proxy){0}, fd, "a.test:443", deadline_in(PATIENCE_MS), &err) < 0) {
        INVARIANT(fuzz_is_printable(err.message));
        return;
    }
    auto_buf rest = {0};
    fuzz_drain(fd, &rest);
    struct bytes head = bytes_of(in.at, in.len - rest.len);
    INVARIANT(bytes_have(head, " 2") && bytes_have(head, "\r\n\r\n"));
    INVARIANT(!bytes_have(bytes_of(head.at, head.len - 1), "\r\n\r\n"));
}

static void fuzz_tool_call(struct bytes in)
{
    static const struct grant grant = {
        .max_sandboxes = 1, .max_snapshots = 1, .allows_ports = true};
    const struct mcp_tool *tool = tools_find(&grant, fuzz_text(&in));
    auto_buf line = {0};
    buf_printf(&line, "%s\n", fuzz_text(&in));
    struct error err;
    auto_json *arguments = transport_parse(&line, &err);
    if (arguments && (!tool || !json_is_object(arguments)))
        return;
    if (!arguments || schema_check(tool->arguments, &grant, arguments, &err) < 0)
        IS_REFUSAL(&err);
    else
        INVARIANT(!json_object_get(arguments, "sudo"));
}

static void check_repair(struct bytes data)
{
    auto_buf text = {0};
    utf8_add_repaired(&text, data);
    auto_json *string = json_stringn(buf_text(&text), text.len);
    INVARIANT(string && (!utf8_is_text(data) || bytes_equal(data, buf_bytes(&text))));
}

/* A guest's output, as a model gets it. */
static void fuzz_output(struct bytes in)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = {0};
    CLEANUP(slice_free) struct slice slice = {(int64_t)fuzz_number(&in, 1)};
    slice.limit = SLICE_MIN + (int64_t)fuzz_number(&in, 1);
    size_t repeats = 1 + fuzz_choice(&in, 64);
    for (size_t i = 0; i < repeats; i++) {
        excerpt_add(&excerpt, in);
        slice_add(&slice, in);
    }
    struct excerpt_parts parts = excerpt_split(&excerpt);
    INVARIANT(parts.head.len + parts.tail.len + (size_t)parts.left_out == repeats * in.len);
    int64_t offset;
    struct bytes page = slice_characters(&slice, false, &offset);
    INVARIANT((int64_t)page.len <= slice.limit);
    for (size_t i = 0; i < page.len; i++)
        INVARIANT(page.at[i] == in.at[((size_t)offset + i) % in.len]);
    check_repair(page);
    check_repair(in);
}

FUZZ_TARGET("services", NULL, fuzz_store, fuzz_xml, fuzz_proxy, fuzz_tool_call, fuzz_output)
