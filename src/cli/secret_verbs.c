/* Verbs that manage a project's secrets. */
#include "cli/collection.h"
#include "cli/prompt.h"

static const struct column columns[] = {
    {"NAME", "name"},
    {"DOMAINS", "domains"},
    {"HEADER", "header"},
    {"PREFIX", "prefix"},
    {"UPDATED", "updatedAt", CELL_DATE},
    {0},
};

static const struct column details[] = {
    {"name", "name"}, {"domains", "domains"}, {"header", "header"}, {"prefix", "prefix"}, {0}};

static const struct collection secrets = {"secret", "secrets", columns, details};

static const struct flag binding_flags[] = {
    {"domain", 0, "DOMAIN", "where it may be sent; needed, and may be repeated", "domains",
     VALUE_TEXTS},
    {"header", 0, "HEADER", "the header that carries it (Authorization)", "header"},
    {"prefix", 0, "TEXT", "what comes before it there (\"Bearer \" in Authorization)", "prefix"},
    {0},
};

static int add_value(const struct args *args, json_t *request, struct error *err)
{
    if (!json_object_get(request, "domains"))
        return fail_usage(err, "a secret needs --domain, which says where it may be sent");
    auto_buf value = {0};
    if (read_secret(NULL, PATH("Value of %.100s", args->words[0]), &value, err) < 0)
        return -1;
    if (json_object_set_new(request, "value", json_string(value.data)) < 0)
        return fail_usage(err, "the value is not UTF-8");
    return 0;
}

static const struct verb *const secret_verbs[] = {
    ON_ONE("SECRET", CALLS(secrets, "PUT", add_value), .name = "set",
           .summary = "Store a secret, or replace it in running sandboxes too",
           .details =
               "It asks for the value, or reads it from stdin. A sandbox with --secret has it\n"
               "added to its HTTPS requests for those domains, and never sees it.\n",
           .flags = {binding_flags, json_flags}),
    LISTER(secrets, "List the secrets, without their values"),
    ON_ONE("SECRET", CALLS(secrets, "DELETE"), .name = "rm", .aliases = {"remove"},
           .summary = "Delete a secret; running sandboxes stop sending it", .flags = {json_flags}),
    NULL,
};

const struct verb verb_secret = {
    .name = "secret",
    .aliases = {"secrets"},
    .summary = "Store credentials that sandboxes can use but not read",
    .verbs = secret_verbs,
};
