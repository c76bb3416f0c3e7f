#include "mcp/pinned.h"

struct pin pin_of(const json_t *sandbox)
{
    return (struct pin){json_text_at(sandbox, "name"), json_int_at(sandbox, "createdAt")};
}

/* Takes `body`. */
static json_t *call_pinned(struct client *client, struct pin pin, const char *method,
                           const char *query, json_t *body, struct error *err)
{
    auto_json *view = client_call(client, method, SANDBOX_PATH(pin.name, query), body, err);
    int64_t created_at = pin_of(json_object_get(view, "sandbox")).created_at;
    if (!view || !pin.created_at || created_at == pin.created_at)
        return TAKE(view);
    error_set(err, 404, "not_found", "there is no sandbox named \"%s\"", pin.name);
    return NULL;
}

json_t *pinned_get(struct client *client, struct pin pin, struct error *err)
{
    return call_pinned(client, pin, "GET", "", NULL, err);
}

json_t *pinned_resume(struct client *client, struct pin pin, struct error *err)
{
    /* A look first, so as not to start another's. */
    auto_json *view = pinned_get(client, pin, err);
    return view ? call_pinned(client, pin, "GET", "?resume=true", NULL, err) : NULL;
}

int pinned_delete(struct client *client, struct pin pin, struct error *err)
{
    auto_json *view = pinned_get(client, pin, err);
    auto_json *deleted =
        view ? call_pinned(client, pin, "DELETE", "?deleteOrphanSnapshots=true", NULL, err) : NULL;
    return deleted || err->status == 404 ? 0 : -1;
}

const char *routes_find_url(const json_t *routes, int64_t port)
{
    for (size_t i = 0; i < json_array_size(routes); i++)
        if (json_int_at(json_array_get(routes, i), "port") == port)
            return json_text_at(json_array_get(routes, i), "url");
    return NULL;
}

json_t *pinned_set_port(struct client *client, struct pin pin, int64_t port, bool publishes,
                        struct error *err)
{
    auto_json *view = pinned_get(client, pin, err);
    if (!view)
        return NULL;
    json_t *ports = publishes ? JSON("[I]", (json_int_t)port) : json_array(), *route;
    size_t i;
    json_array_foreach (json_object_get(view, "routes"), i, route)
        if (json_int_at(route, "port") != port)
            json_array_append(ports, json_object_get(route, "port"));
    auto_json *changed = call_pinned(client, pin, "PATCH", "", JSON("{so}", "ports", ports), err);
    return json_incref(json_object_get(changed, "routes"));
}
