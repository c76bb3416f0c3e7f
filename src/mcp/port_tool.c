/* The tool that publishes a port. */
#include "base/thread.h"
#include "mcp/holdings.h"
#include "mcp/janitor.h"
#include "mcp/tools.h"

static json_t *publish_port(struct tool_call *call, struct error *err)
{
    /* The API takes the whole list, so two calls at once would lose a port. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *name = call_text(call, "sandbox");
    int64_t port = call_int(call, "port", 0);
    auto_json *view = holdings_resume(call, name, err);
    if (!view)
        return NULL;
    struct pin pin = pin_of(json_object_get(view, "sandbox"));
    auto_json *routes = json_incref(json_object_get(view, "routes"));
    if (!routes_find_url(routes, port)) {
        HOLD(&lock);
        if (holdings_is_given(name))
            janitor_note_port(pin, port);
        json_decref(routes);
        routes = pinned_set_port(&call->client, pin, port, true, err);
    }
    if (!routes)
        return NULL;
    return JSON("{sI ss?}", "port", (json_int_t)port, "url", routes_find_url(routes, port));
}

const struct mcp_tool tool_publish_port = {
    "publish_port",
    "Publish a port",
    "Gives an HTTP server in a sandbox a URL that the user can open. Start the server with "
    "run_command and background; it may listen on localhost. Whoever has the URL can use the "
    "server. The URL does not work from inside a sandbox.",
    (const struct member[]){
        SANDBOX_ARGUMENT,
        {"port", MEMBER_INT, REQUIRED, "The port that the server listens on.", 1, UINT16_MAX},
        {0},
    },
    (const struct member[]){{"port", MEMBER_INT, REQUIRED}, {"url", MEMBER_TEXT, REQUIRED}, {0}},
    publish_port,
    TOOL_PUBLISHES | TOOL_IS_IDEMPOTENT,
};
