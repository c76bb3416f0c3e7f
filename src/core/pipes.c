#include "core/pipes.h"

int pipe_open(const struct core *core, const struct session *session, json_t *request,
              struct frame_reader *ret_link, struct error *err)
{
    json_put_text(request, "op", "pipe");
    if (keeper_request(core, session->id, request, ret_link, err) < 0)
        return -1;
    auto_json *reply = link_receive(ret_link, deadline_in(GUEST_REPLY_MS), err);
    return reply ? 0 : -1;
}

void pipe_add_input(struct buf *out, struct bytes data)
{
    frame_append(out, LINK_DATA, 0, data);
}

void pipe_add_end_of_input(struct buf *out)
{
    frame_append(out, LINK_JSON, 0, bytes_of_text("{\"close\":true}"));
}

void pipe_add_size(struct buf *out, int64_t terminal_size)
{
    frame_append(out, LINK_JSON, 0, bytes_of_text(PATH("{\"size\":%u}", (unsigned)terminal_size)));
}

int pipe_next(struct frame_reader *link, int64_t deadline, struct pipe_output *ret,
              struct error *err)
{
    struct frame frame;
    if (frame_receive(link, &frame, deadline) < 0)
        return errno == ETIMEDOUT ? PIPE_QUIET : link_fail_stopped(err);
    ret->data = frame.payload;
    if (frame.type != LINK_JSON)
        return frame.type == LINK_DATA ? PIPE_STDOUT : PIPE_STDERR;
    auto_json *last = json_parse_object(frame.payload);
    ret->exit_code = (int)json_int_at(last, "exitCode");
    return json_object_get(last, "exitCode") ? PIPE_EXITED : link_fail_stopped(err);
}
