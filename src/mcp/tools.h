/* The tools, and what a model is told about them. */
#pragma once

#include "mcp/calls.h"
#include "mcp/schema.h"

enum tool_trait {
    TOOL_READS_ONLY = 1,
    TOOL_DESTROYS = 2,
    TOOL_IS_IDEMPOTENT = 4,
    TOOL_RUNS_CODE = 8,      /* so it may reach what the network policy allows */
    TOOL_MAKES_SANDBOX = 16, /* or is only for those that the agent has made */
    TOOL_NEEDS_SNAPSHOTS = 32,
    TOOL_PUBLISHES = 64,
};

struct mcp_tool {
    const char *name, *title, *description;
    const struct member *arguments, *results;
    /* The arguments are checked. Returns the result, or NULL with an error for the model. */
    json_t *(*run)(struct tool_call *call, struct error *err);
    unsigned traits;
};

extern const struct mcp_tool tool_create_sandbox, tool_list_sandboxes, tool_fork_sandbox,
    tool_snapshot_sandbox, tool_delete_snapshot, tool_publish_port, tool_stop_sandbox,
    tool_delete_sandbox, tool_run_command, tool_read_output, tool_kill_command, tool_read_file,
    tool_write_file, tool_list_files;

extern const struct member snapshot_results[];

#define WORD_MAX 128
#define OFFSET_MAX (INT64_C(1) << 50)
#define SANDBOX_ARGUMENT                                                                           \
    {                                                                                              \
        "sandbox", MEMBER_TEXT, REQUIRED, "The sandbox's name.", .max = WORD_MAX                   \
    }

/* A tool that the grant rules out does not exist. */
const struct mcp_tool *tools_find(const struct grant *grant, const char *name);
json_t *tools_describe(const struct grant *grant);
json_t *tools_instructions(const struct grant *grant);

/* A few words on what a policy, as the API shows it, allows. */
json_t *tools_describe_network(const json_t *policy);
