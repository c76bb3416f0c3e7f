#include "api/body.h"

#include "base/clock.h"
#include "http/reply.h"

#define BODY_MAX (4 * MIB)
#define BODY_MS 30000
#define DEPTH_MAX 32
/* More than the arguments that exec takes. */
#define VALUES_MAX 300000

/* In memory: a byte is read, parsed, and copied by its handler, and "{}" takes a whole table. */
#define BYTE_COST 4
#define VALUE_COST 250

/* Only what has come is counted, or heads alone could take all the room. */
static int read_text(struct http_conn *conn, struct body_share *share, struct error *err)
{
    int64_t deadline = deadline_in(BODY_MS);
    if (http_check_body_size(conn, BODY_MAX, err) < 0)
        return -1;
    http_continue(conn);
    int more;
    while ((more = http_read_more(conn, deadline, err)) > 0)
        if (http_check_body_size(conn, BODY_MAX, err) < 0 ||
            body_share_resize(share, conn->body.len * BYTE_COST, err) < 0)
            return -1;
    return more;
}

/* Before the parser has spent memory on it. What is malformed is left to the parser. */
static int count_values(struct bytes text, struct error *err)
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
    return values;
}

json_t *body_read_json(struct http_conn *conn, struct body_share *share, struct error *err)
{
    int result = read_text(conn, share, err);
    auto_buf text = conn->body;
    conn->body = (struct buf){0};
    int values = result < 0 ? -1 : count_values(buf_bytes(&text), err);
    if (values < 0 ||
        body_share_resize(share, text.len * BYTE_COST + (size_t)values * VALUE_COST, err) < 0)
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
