#include "cli/sandboxes.h"

#include "base/text.h"
#include "cli/connection.h"
#include "cli/images.h"

json_t *get_sandbox(struct client *client, const char *name, struct error *err)
{
    return client_call(client, "GET", SANDBOX_PATH(name, ""), NULL, err);
}

json_t *resume_sandbox(struct client *client, const char *name, struct error *err)
{
    return call_with_image(client, "GET", SANDBOX_PATH(name, "?resume=true"), NULL, false, err);
}

json_t *open_sandbox(const struct home *home, const struct args *args, struct client *ret,
                     struct error *err)
{
    return connect_server(home, args, ret, err) < 0 ? NULL : get_sandbox(ret, args->words[0], err);
}

json_t *stop_sandbox(struct client *client, const char *name, struct error *err)
{
    auto_json *view = get_sandbox(client, name, err);
    if (!view)
        return NULL;
    return client_call(client, "POST", SESSION_PATH(view_session_id(view), "/stop"), NULL, err);
}

json_t *remove_sandbox(struct client *client, const char *name, struct error *err)
{
    return client_call(client, "DELETE", SANDBOX_PATH(name, "?deleteOrphanSnapshots=true"), NULL,
                       err);
}

int find_snapshot(struct client *client, const char *word, struct buf *ret_id, struct error *err)
{
    if (text_after(word, "snap_")) {
        buf_add_text(ret_id, word);
        return 0;
    }
    auto_json *view = get_sandbox(client, word, err);
    if (!view)
        return -1;
    const json_t *sandbox = json_object_get(view, "sandbox");
    if (sandbox_is_running(sandbox))
        return fail_input(err,
                          "%s is running; stop it, or use the id that `sandlot snapshot "
                          "--live %s` prints",
                          word, word);
    buf_add_text(ret_id, json_text_at(sandbox, "currentSnapshotId"));
    return ret_id->len > 0 ? 0 : fail_input(err, "%s has no snapshot", word);
}

bool sandbox_is_running(const json_t *sandbox)
{
    return text_equal(json_text_at(sandbox, "status"), "running");
}

const char *view_name(const json_t *view)
{
    return json_text_at(json_object_get(view, "sandbox"), "name");
}

const char *view_session_id(const json_t *view)
{
    return json_text_at(json_object_get(view, "session"), "id");
}

const char *view_cwd(const json_t *view)
{
    return json_text_at(json_object_get(view, "session"), "cwd");
}

json_t *view_sandbox_with_routes(const json_t *view)
{
    json_t *sandbox = json_copy(json_object_get(view, "sandbox"));
    json_t *routes = json_object_get(view, "routes");
    if (json_array_size(routes) > 0)
        json_object_set(sandbox, "routes", routes);
    return sandbox;
}

int64_t session_deadline(const json_t *session)
{
    return json_int_at(session, "startedAt") + json_int_at(session, "timeout");
}
