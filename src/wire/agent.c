#include "wire/agent.h"

static void add_vector(struct buf *out, char *const *vector)
{
    size_t count = 0;
    while (vector && vector[count])
        count++;
    buf_add_uint(out, 4, count);
    for (size_t i = 0; i < count; i++)
        buf_add_terminated(out, vector[i]);
}

void agent_run_encode(const struct agent_run *run, struct buf *out)
{
    buf_add_uint(out, 4, run->timeout_ms);
    buf_add_uint(out, 4, run->attach_stdin);
    buf_add_uint(out, 4, run->is_tool);
    buf_add_uint(out, 4, run->terminal_size);
    buf_add_uint(out, 4, run->uid);
    buf_add_uint(out, 4, run->gid);
    buf_add_terminated(out, run->user);
    buf_add_terminated(out, run->cwd);
    add_vector(out, run->argv);
    add_vector(out, run->env);
}

static char **take_vector(struct bytes *in)
{
    uint32_t count;
    if (!bytes_take_u32(in, &count) || count > in->len)
        return NULL;
    const char **slots = must(calloc((size_t)count + 2, sizeof(char *)));
    for (uint32_t i = 1; i <= count; i++) {
        if (!bytes_take_text(in, &slots[i])) {
            free(slots);
            return NULL;
        }
    }
    return (char **)slots + 1;
}

void agent_run_free(struct agent_run *decoded)
{
    free(decoded->argv ? decoded->argv - 1 : NULL);
    free(decoded->env ? decoded->env - 1 : NULL);
    decoded->argv = decoded->env = NULL;
}

bool agent_run_decode(struct bytes payload, struct agent_run *ret)
{
    struct agent_run run;
    if (!bytes_take_u32(&payload, &run.timeout_ms) ||
        !bytes_take_u32(&payload, &run.attach_stdin) || !bytes_take_u32(&payload, &run.is_tool) ||
        !bytes_take_u32(&payload, &run.terminal_size) || !bytes_take_u32(&payload, &run.uid) ||
        !bytes_take_u32(&payload, &run.gid) || !bytes_take_text(&payload, &run.user) ||
        !bytes_take_text(&payload, &run.cwd))
        return false;
    run.argv = take_vector(&payload);
    run.env = take_vector(&payload);
    if (!run.argv || !run.argv[0] || !run.env || payload.len > 0) {
        agent_run_free(&run);
        return false;
    }
    *ret = run;
    return true;
}
