#include "cli/doctor.h"

#include "base/text.h"
#include "core/isolation.h"
#include "engine/container.h"

#define NAMED_MAX 5

static const char use_microvms[] = "for hostile code, use isolation = microvm on a host with KVM";

void doctor_check_isolation(const struct host *host, json_t *checks)
{
    struct cgroup parent;
    struct error err;
    cgroup_find(host->settings.cgroup_parent, &parent);
    bool can_contain = container_check_host(&parent, &err) == 0;
    if (isolation_for(host, NULL) == ISOLATION_MICROVM)
        doctor_note(checks, "isolation", GOOD,
                    PATH("microvm: each sandbox has its own kernel%s%s", can_contain ? "" : "; ",
                         can_contain ? "" : err.message),
                    NULL);
    else if (can_contain)
        doctor_note(checks, "isolation", WEAK, PATH("container: %s", container_notice),
                    use_microvms);
    else
        doctor_note(checks, "isolation", BROKEN, err.message,
                    "see to that, or use isolation = microvm");
}

struct tally {
    int count;
    struct buf names;
};

static void count_running(struct client *client, const json_t *project, struct tally *tallies)
{
    struct error err;
    auto_json *page = NULL;
    for (const char *cursor = NULL; !page || *cursor;) {
        auto_buf path = {0};
        buf_add_text(&path, "/v2/sandboxes?status=running&limit=1000");
        client_add_query(&path, "project", json_text_at(project, "id"));
        if (cursor)
            client_add_query(&path, "cursor", cursor);
        json_decref(page);
        if (!(page = client_call(client, "GET", path.data, NULL, &err)))
            return;
        const json_t *sandboxes = json_object_get(page, "sandboxes");
        for (size_t i = 0; i < json_array_size(sandboxes); i++) {
            const json_t *sandbox = json_array_get(sandboxes, i);
            enum isolation isolation;
            isolation_parse(json_text_at(sandbox, "isolation"), &isolation);
            struct tally *tally = &tallies[isolation];
            if (tally->count++ < NAMED_MAX)
                buf_printf(&tally->names, "%s%s", tally->count > 1 ? ", " : "",
                           json_text_at(sandbox, "name"));
        }
        cursor = json_text_at(json_object_get(page, "pagination"), "next");
    }
}

static void note_use(json_t *checks, const char *name, enum isolation isolation,
                     const char *finding)
{
    doctor_note(checks, name, isolation == ISOLATION_CONTAINER ? WEAK : GOOD, finding,
                use_microvms);
}

void doctor_check_sandboxes(struct client *client, json_t *checks)
{
    struct tally tallies[ISOLATIONS] = {0};
    auto_json *reply = client_call(client, "GET", "/sandlot/v1/projects", NULL, &(struct error){0});
    const json_t *projects = json_object_get(reply, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i);
        enum isolation own;
        if (isolation_parse(json_text_at(project, "isolation"), &own))
            note_use(
                checks, "project", own,
                PATH("%s has isolation = %s", json_text_at(project, "name"), isolation_name(own)));
        count_running(client, project, tallies);
    }
    for (enum isolation it = 0; it < ISOLATIONS; it++) {
        auto_buf names = tallies[it].names;
        if (tallies[it].count > 0)
            note_use(checks, "sandboxes", it,
                     PATH("%d running as %s: %s%s", tallies[it].count, isolation_name(it),
                          names.data, tallies[it].count > NAMED_MAX ? ", and more" : ""));
    }
}
