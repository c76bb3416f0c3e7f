/* Tools for a command that has started, whose output the daemon keeps. */
#include <signal.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"
#include "mcp/excerpt.h"
#include "mcp/holdings.h"
#include "mcp/started.h"

#define WAIT_MAX_S 3600
#define KILL_WAIT_MS 10000

#define COMMAND_ARGUMENT                                                                           \
    {                                                                                              \
        "commandId", MEMBER_TEXT, REQUIRED, "From run_command.", .max = WORD_MAX                   \
    }

static void add_to_slices(void *slices, enum stream_record stream, struct bytes data)
{
    slice_add((struct slice *)slices + (stream == STREAM_STDERR), data);
}

static json_t *read_output(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "commandId");
    char path[PATH_MAX];
    if (holdings_find_command(id, path, err) < 0)
        return NULL;
    /* The status is read first: if it says "exited", the output that follows is all of it. */
    int64_t wait_s = call_int(call, "waitSeconds", 0);
    auto_json *result =
        started_status(call, id, path, wait_s ? deadline_in(wait_s * 1000) : 0, err);
    if (!result)
        return NULL;
    /* The other stream's has no room, and only counts. */
    struct slice slices[2] = {0};
    struct slice *page = &slices[text_equal(json_text_at(call->arguments, "stream"), "stderr")];
    page->offset = call_int(call, "offset", 0);
    page->limit = call_int(call, "limit", SLICE_DEFAULT);
    if (started_read_logs(call, path, false, add_to_slices, slices, err) < 0) {
        slice_free(page);
        return NULL;
    }
    int64_t offset;
    bool may_grow = text_equal(json_text_at(result, "status"), "running");
    struct bytes characters = slice_characters(page, may_grow, &offset);
    auto_buf text = {0};
    utf8_add_repaired(&text, characters);
    json_object_update_new(
        result, JSON("{ss% sI sb sI sI}", "output", buf_text(&text), text.len, "nextOffset",
                     (json_int_t)(offset + (int64_t)characters.len), "more", slice_has_more(page),
                     "stdoutBytes", (json_int_t)slices[0].total, "stderrBytes",
                     (json_int_t)slices[1].total));
    slice_free(page);
    return TAKE(result);
}

const struct mcp_tool tool_read_output = {
    "read_output",
    "Read a command's output",
    "Returns a command's status and one page of its stdout or stderr: to see what run_command "
    "cut, or to follow a background command. Go on from nextOffset to get only what is new.",
    (const struct member[]){
        COMMAND_ARGUMENT,
        {"stream", MEMBER_CHOICE, OPTIONAL, "The default is stdout.", .choices = started_streams},
        {"offset", MEMBER_INT, OPTIONAL, "The byte to start at.", 0, OFFSET_MAX},
        {"limit", MEMBER_INT, OPTIONAL, "The most bytes to return; 32768 by default.", SLICE_MIN,
         SLICE_MAX},
        {"waitSeconds", MEMBER_INT, OPTIONAL, "First wait up to this long for the command to end.",
         0, WAIT_MAX_S},
        {0},
    },
    (const struct member[]){
        STATUS_RESULTS,
        {"output", MEMBER_DATA, REQUIRED},
        {"nextOffset", MEMBER_INT, REQUIRED},
        {"more", MEMBER_BOOL, REQUIRED, "There is another page already."},
        {"stdoutBytes", MEMBER_INT, REQUIRED},
        {"stderrBytes", MEMBER_INT, REQUIRED},
        {0},
    },
    read_output,
    TOOL_READS_ONLY,
};

static json_t *kill_command(struct tool_call *call, struct error *err)
{
    const char *id = call_text(call, "commandId");
    char path[PATH_MAX];
    if (holdings_find_command(id, path, err) < 0 ||
        started_signal(call, path, json_bool_at(call->arguments, "force") ? SIGKILL : SIGTERM,
                       err) < 0)
        return NULL;
    return started_status(call, id, path, deadline_in(KILL_WAIT_MS), err);
}

const struct mcp_tool tool_kill_command = {
    "kill_command",
    "Kill a command",
    "Sends SIGTERM to a background command and its children, and waits up to 10 seconds for it to "
    "end. Its output stays readable.",
    (const struct member[]){
        COMMAND_ARGUMENT,
        {"force", MEMBER_BOOL, OPTIONAL, "Send SIGKILL instead."},
        {0},
    },
    (const struct member[]){STATUS_RESULTS, {0}},
    kill_command,
    TOOL_DESTROYS | TOOL_IS_IDEMPOTENT,
};
