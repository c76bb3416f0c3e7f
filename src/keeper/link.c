#include "keeper/link.h"

#include "base/clock.h"

#define SEND_MS 30000

void link_close(struct frame_reader *link)
{
    fd_drop(&link->fd);
    frame_reader_free(link);
}

int link_fail_stopped(struct error *err)
{
    return fail(err, 410, "sandbox_stopped", "the sandbox's session has ended");
}

static int fail_transfer(struct error *err)
{
    if (errno == EPIPE || errno == ECONNRESET)
        return link_fail_stopped(err);
    if (errno == EMSGSIZE)
        return fail_input(err, "the request is too large");
    return fail_internal(err, "talk to the sandbox's keeper: %m");
}

static int send_frame(const struct frame_reader *link, uint8_t type, struct bytes payload,
                      struct error *err)
{
    return frame_send(link->fd, type, 0, payload, deadline_in(SEND_MS)) < 0 ? fail_transfer(err)
                                                                            : 0;
}

int link_send(const struct frame_reader *link, json_t *message, struct error *err)
{
    auto_buf text = {0};
    json_append(message, &text);
    json_decref(message);
    return send_frame(link, LINK_JSON, buf_bytes(&text), err);
}

int link_send_data(const struct frame_reader *link, struct bytes data, struct error *err)
{
    return send_frame(link, LINK_DATA, data, err);
}

void link_send_error(const struct frame_reader *link, const struct error *error)
{
    struct error ignored;
    link_send(link,
              JSON("{s{si ss ss}}", "error", "status", error->status, "code", error->code,
                   "message", error->message),
              &ignored);
}

static int receive_frame(struct frame_reader *link, uint8_t type, struct bytes *ret,
                         int64_t deadline, struct error *err)
{
    struct frame frame;
    if (frame_receive(link, &frame, deadline) < 0)
        return fail_transfer(err);
    if (frame.type != type)
        return fail_internal(err, "unexpected frame on the keeper's link");
    *ret = frame.payload;
    return 0;
}

json_t *link_receive(struct frame_reader *link, int64_t deadline, struct error *err)
{
    struct bytes text;
    if (receive_frame(link, LINK_JSON, &text, deadline, err) < 0)
        return NULL;
    auto_json *message = json_parse_object(text);
    const json_t *error = json_object_get(message, "error");
    if (message && !error)
        return TAKE(message);
    if (error)
        error_set(err, (int)json_int_at(error, "status"), json_text_at(error, "code"), "%s",
                  json_text_at(error, "message"));
    else
        error_set(err, 500, "internal", "malformed message on the keeper's link");
    return NULL;
}

int link_receive_data(struct frame_reader *link, struct bytes *ret, int64_t deadline,
                      struct error *err)
{
    return receive_frame(link, LINK_DATA, ret, deadline, err);
}
