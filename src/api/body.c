#include "api/body.h"

#include "base/clock.h"
#include "http/reply.h"

#define BODY_MAX (4 * MIB)
#define BODY_MS 30000
#define DEPTH_MAX 32
/* More than the arguments that exec takes. Parsed, a value of three bytes can take 250. */
#define VALUES_MAX 300000

/* Before the parser has spent memory on it. What is malformed is left to the parser. */
static int check_shape(struct bytes text, struct error *err)
{
    int depth = 0, values = 1;
    bool follows_opener = false;
    bool is_in_string = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.at[i];
        bool was_in_string = is_in_string;
        is_in_string ^= c == '"';
        i += was_in_string && c == '\\';
        if (was_in_string || c <= ' ')
            continue;
        bool opens = c == '[' || c == '{', closes = c == ']' || c == '}';
        depth += opens - closes;
        values += c == ',' || (follows_opener && !closes);
        follows_opener = opens;
        if (depth > DEPTH_MAX)
            return fail_input(err, "the body is nested more than %d levels deep", DEPTH_MAX);
        if (values > VALUES_MAX)
            return fail_input(err, "the body has more than %d values", VALUES_MAX);
    }
    return 0;
}

json_t *body_read_json(struct http_conn *conn, struct error *err)
{
    http_continue(conn);
    if (http_read_body(conn, BODY_MAX, deadline_in(BODY_MS), err) < 0)
        return NULL;
    auto_buf text = conn->body;
    conn->body = (struct buf){0};
    if (check_shape(buf_bytes(&text), err) < 0)
        return NULL;
    json_error_t problem = {0};
    auto_json *body = text.len == 0
                          ? json_object()
                          : json_loadb(text.data, text.len, JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(body))
        return TAKE(body);
    if (body)
        error_set(err, 400, "bad_request", "the body must be a JSON object");
    else if (json_error_code(&problem) == json_error_null_character)
        error_set(err, 400, "bad_request", "a string in the body holds a NUL character");
    else
        error_set(err, 400, "bad_request", "malformed JSON at byte %d: %s", problem.position,
                  problem.text);
    return NULL;
}

void body_discard(struct http_conn *conn)
{
    struct error ignored;
    while (http_read_more(conn, deadline_in(BODY_MS), &ignored) > 0)
        buf_clear(&conn->body);
}
