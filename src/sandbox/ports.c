#include "sandbox/ports.h"

#include "base/text.h"
#include "keeper/link.h"

#define SUBDOMAIN_PREFIX "sb-"

void ports_assign(struct sandbox *sandbox, const json_t *numbers)
{
    auto_json *before = row_json(sandbox->ports);
    auto_json *after = json_object();
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        const char *port = PATH("%d", (int)json_number_value(json_array_get(numbers, i)));
        char subdomain[ID_SIZE];
        TEXT_COPY(subdomain, json_text_at(before, port));
        if (!*subdomain)
            id_generate(SUBDOMAIN_PREFIX, subdomain);
        json_put_text(after, port, subdomain);
    }
    row_set_json(&sandbox->ports, after);
}

static int number_of(const char *key)
{
    return (int)strtol(key, NULL, 10);
}

int ports_forget(struct db *db, const char *sandbox_id, struct error *err)
{
    return db_run(db, "DELETE FROM ports WHERE sandbox_id = $1", DB_ARGS(DB_TEXT(sandbox_id)), err);
}

int ports_index(struct db *db, const struct sandbox *sandbox, struct error *err)
{
    if (ports_forget(db, sandbox->id, err) < 0)
        return -1;
    auto_json *ports = row_json(sandbox->ports);
    const char *port;
    json_t *subdomain;
    json_object_foreach (ports, port, subdomain) {
        if (db_run(db, "INSERT INTO ports VALUES ($1, $2, $3)",
                   DB_ARGS(DB_TEXT(json_string_value(subdomain)), DB_TEXT(sandbox->id),
                           DB_INT(number_of(port))),
                   err) < 0)
            return -1;
    }
    return 0;
}

void ports_close_removed(const struct core *core, const char *before, const char *after)
{
    auto_json *had = row_json(before);
    auto_json *kept = row_json(after);
    const char *port;
    json_t *subdomain;
    json_object_foreach (had, port, subdomain) {
        if (core->port_unpublished && !json_object_get(kept, port))
            core->port_unpublished(json_string_value(subdomain));
    }
}

static json_t *url_of(const struct port_urls *urls, const char *subdomain)
{
    const char *port = urls->port == (urls->secure ? 443 : 80) ? "" : PATH(":%d", urls->port);
    return json_sprintf("%s://%s.%s%s", urls->secure ? "https" : "http", subdomain, urls->domain,
                        port);
}

json_t *ports_routes(const struct core *core, const struct sandbox *sandbox)
{
    auto_json *ports = row_json(sandbox->ports);
    json_t *routes = json_array();
    const char *port;
    json_t *subdomain;
    json_object_foreach (ports, port, subdomain) {
        json_t *url = url_of(&core->port_urls, json_string_value(subdomain));
        json_array_append_new(routes, JSON("{so sO si}", "url", url, "subdomain", subdomain, "port",
                                           number_of(port)));
    }
    return routes;
}

struct destination {
    char session_id[ID_SIZE];
    int64_t port, expires_at;
};

int port_find(struct core *core, const char *subdomain, char ret_session_id[ID_SIZE],
              uint16_t *ret_port, struct error *err)
{
    static const struct db_column columns[] = {
        {"session_id", DB_SHORT_TEXT, offsetof(struct destination, session_id), ID_SIZE},
        {"port", DB_NUMBER, offsetof(struct destination, port), sizeof(int64_t)},
        {"expires_at", DB_NUMBER, offsetof(struct destination, expires_at), sizeof(int64_t)},
    };
    static const struct db_table destinations = {"ports JOIN sandboxes ON id = sandbox_id",
                                                 sizeof(struct destination), columns,
                                                 ARRAY_LEN(columns)};
    struct destination destination;
    auto_db db = store_read(core->store);
    int found = db_get(db, &destinations, "WHERE subdomain = $1", DB_ARGS(DB_TEXT(subdomain)),
                       &destination, err);
    if (found <= 0)
        return found < 0 ? -1 : fail_missing(err, "no port is published under this name");
    if (!destination.expires_at)
        return link_fail_stopped(err);
    text_copy(ret_session_id, ID_SIZE, destination.session_id);
    *ret_port = (uint16_t)destination.port;
    return 0;
}
