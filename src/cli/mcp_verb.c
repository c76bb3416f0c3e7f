/* Turns flags into what an MCP server's tools may do, and checks them before it serves. */
#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/sandbox_flags.h"
#include "cli/sandboxes.h"
#include "cli/values.h"
#include "mcp/server.h"
#include "policy/policy.h"

#define DEFAULT_VCPUS 2
#define DEFAULT_TIMEOUT_MS (30 * 60000)
#define DEFAULT_SANDBOXES 4
#define DEFAULT_SNAPSHOTS 16
#define COUNT_MAX 1000
#define DEFAULT_APPROVAL_MS (10 * 60000)
#define APPROVAL_MAX_MS (24 * 3600000)

static const struct flag server_flags[] = {
    {"approve", 0, NULL, "make each command wait for a person's yes"},
    {"approve-timeout", 0, "TIME", "how long that person has (10m)", "approvalMs", VALUE_DURATION},
    {"sandbox", 0, "NAME", "hand over this sandbox; may be repeated", "given", VALUE_TEXTS},
    {"max-sandboxes", 0, "N", "how many others it can have (4)", "sandboxes", VALUE_NUMBER},
    {"max-snapshots", 0, "N", "how many snapshots it can have (16)", "snapshots", VALUE_NUMBER},
    {"no-ports", 0, NULL, "do not let it publish ports"},
    {"no-sudo", 0, NULL, "do not let its commands become root"},
    {"keep", 0, NULL, "at the end stop its sandboxes, and do not delete them"},
    {0},
};

static const struct flag machine_flags[] = {
    {"image", 0, "IMAGE", "start from this image", "image"},
    {"vcpus", 0, "N", "virtual CPUs, each with 2048 MB of memory (2)", "resources.vcpus",
     VALUE_NUMBER},
    {"timeout", 0, "TIME", "stop a sandbox after this long, until its next use (30m)", "timeout",
     VALUE_DURATION},
    {"network-id", 0, "ID", "a private network to join", "networkId"},
    {0},
};

static int read_limits(const struct args *args, json_t *limits, struct grant *grant,
                       struct error *err)
{
    json_object_update_new(limits, JSON("{si si si}", "sandboxes", DEFAULT_SANDBOXES, "snapshots",
                                        DEFAULT_SNAPSHOTS, "approvalMs", DEFAULT_APPROVAL_MS));
    if (values_put(limits, args, server_flags, err) < 0)
        return -1;
    grant->max_sandboxes = json_int_at(limits, "sandboxes");
    grant->max_snapshots = json_int_at(limits, "snapshots");
    grant->approval_ms = args_value(args, "approve") ? json_int_at(limits, "approvalMs") : 0;
    grant->allows_ports = !args_value(args, "no-ports");
    grant->allows_sudo = !args_value(args, "no-sudo");
    grant->keeps_sandboxes = args_value(args, "keep");
    if (grant->max_sandboxes > COUNT_MAX || grant->max_snapshots > COUNT_MAX)
        return fail_usage(err, "--max-sandboxes and --max-snapshots can be at most %d", COUNT_MAX);
    if (grant->max_sandboxes == 0 && !args_value(args, "sandbox"))
        return fail_usage(err, "--max-sandboxes 0 needs --sandbox");
    if (args_value(args, "approve-timeout") && !args_value(args, "approve"))
        return fail_usage(err, "--approve-timeout needs --approve");
    if (args_value(args, "approve") &&
        (grant->approval_ms < 1000 || grant->approval_ms > APPROVAL_MAX_MS))
        return fail_usage(err, "--approve-timeout must be from 1s to 24h");
    return 0;
}

/* It has no policy unless the flags give one. */
static json_t *read_config(const struct args *args, struct error *err)
{
    auto_json *config = create_request(args, err);
    if (!config || json_object_set_new(config, "env", env_from_flags(args, err)) < 0)
        return NULL;
    json_object_update_new(config, JSON("{s{si} si}", "resources", "vcpus", DEFAULT_VCPUS,
                                        "timeout", DEFAULT_TIMEOUT_MS));
    if (values_put(config, args, machine_flags, err) < 0)
        return NULL;
    if (args_value(args, "secret") && !json_object_get(config, "networkPolicy")) {
        error_set(err, 400, USAGE_ERROR,
                  "--secret needs a policy that allows its domains, such as --allowed-domain");
        return NULL;
    }
    const json_t *source = json_object_get(config, "source");
    if (json_object_get(source, "url") && !json_object_get(config, "networkPolicy")) {
        error_set(err, 400, USAGE_ERROR,
                  "--%s needs a policy that allows its host, such as --allowed-domain",
                  json_text_at(source, "type"));
        return NULL;
    }
    return TAKE(config);
}

static int check_token(struct client *client, struct error *err)
{
    auto_json *status = client_call(client, "GET", "/sandlot/v1/status", NULL, err);
    if (!status && err->status == 403)
        return fail_context(err, "another project needs its own --token");
    if (status && text_equal(json_text_at(json_object_get(status, "token"), "kind"), "read"))
        return fail_input(err, "this token is read-only");
    return status ? 0 : -1;
}

static int find_given(struct grant *grant, const json_t *names, struct error *err)
{
    grant->given = json_array();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        auto_json *view = get_sandbox(&grant->server, name, err);
        json_t *sandbox = json_object_get(view, "sandbox");
        if (!sandbox)
            return view ? fail_missing(err, "there is no sandbox named \"%s\"", name) : -1;
        /* The flags would seem to bind it, and a fork would carry its files to another policy. */
        if (!has_requested_policy(sandbox, grant->config))
            return fail_input(err,
                              "%s has another network policy than the flags give; `sandlot config "
                              "network-policy` changes it",
                              name);
        json_array_append(grant->given, sandbox);
    }
    return 0;
}

/* Not the project's default, which is for programs that a person wrote, and is often open. */
static int settle_policy(struct grant *grant, struct error *err)
{
    json_object_update_missing_new(grant->config,
                                   JSON("{s{ss}}", "networkPolicy", "mode", "deny-all"));
    auto_policy policy =
        policy_parse(json_object_get(grant->config, "networkPolicy"), "networkPolicy", err);
    if (!policy)
        return fail_usage(err, "%s", err->message);
    grant->network = policy_describe(policy);
    return 0;
}

static int serve_mcp(const struct home *home, const struct args *args, struct error *err)
{
    static struct grant grant;
    auto_json *limits = json_object();
    if (read_limits(args, limits, &grant, err) < 0 || !(grant.config = read_config(args, err)) ||
        connect_with_token(home, args, HOME_TOKEN(home), &grant.server, err) < 0 ||
        check_token(&grant.server, err) < 0 ||
        allow_secret_domains(&grant.server, args, grant.config, err) < 0 ||
        find_given(&grant, json_object_get(limits, "given"), err) < 0 ||
        settle_policy(&grant, err) < 0)
        return -1;
    client_close(&grant.server);
    grant.home = *home;
    grant.start_daemon = *grant.server.socket_dir ? connect_daemon : NULL;
    if (isatty(STDIN_FILENO))
        log_line(
            "this is for an agent to start, and speaks MCP on stdin and stdout; Ctrl-D ends it");
    return mcp_serve(&grant, err);
}

const struct verb verb_mcp = {
    .name = "mcp",
    .summary = "Give an agent sandboxes, as an MCP server on stdio",
    .details =
        "The flags fix what the agent's sandboxes are like, and no tool can widen that. They have\n"
        "no network unless a flag gives them one, and are deleted when the server ends. The token\n"
        "is the login's, or else the one for the project default.\n",
    .flags = {server_flags, policy_flags, secret_flags, machine_flags, env_flags, mount_flags,
              source_flags, tag_flags},
    .run = serve_mcp,
};
