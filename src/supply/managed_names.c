#include "supply/managed_names.h"

#include "base/file.h"
#include "base/text.h"
#include "config/keyfile.h"

#define MANAGED_PREFIX "vercel/sandbox/"

/* In the form of the operator's file. The names are short, so that a mirror can serve them. */
static const char built_in[] = "vercel/sandbox/universal = " DEFAULT_IMAGE_NAME "\n"
                               "vercel/sandbox/node:22 = node:22\n"
                               "vercel/sandbox/node:24 = node:24\n"
                               "vercel/sandbox/node:26 = node:26\n"
                               "vercel/sandbox/python:3.14 = python:3.14\n"
                               "vercel/sandbox/ubuntu = ubuntu:26.04\n"
                               "vercel/sandbox/arch = archlinux:latest\n"
                               "node22 = node:22\n"
                               "node24 = node:24\n"
                               "node26 = node:26\n"
                               "python3.13 = python:3.13\n";

struct loading {
    json_t *table;
    const struct registry *usual;
};

bool managed_reserves(const struct reference *name)
{
    return !*name->host &&
           (text_after(name->path, MANAGED_PREFIX) || text_equal(name->path, DEFAULT_IMAGE_NAME) ||
            text_equal(name->path, RUNTIME_IMAGE_NAME));
}

static int add_entry(const char *key, const char *value, void *context, struct error *err)
{
    struct loading *loading = context;
    struct reference name, source;
    bool is_runtime = !strchr(key, '/');
    if (reference_parse(is_runtime ? PATH(RUNTIME_IMAGE_NAME ":%s", key) : key, loading->usual,
                        &name, err) < 0 ||
        !*name.tag || !(is_runtime || text_after(key, MANAGED_PREFIX)))
        return fail_input(err, "\"%.200s\" is neither a runtime nor " MANAGED_PREFIX "NAME[:TAG]",
                          key);
    json_object_del(loading->table, REFERENCE_TEXT(&name));
    if (!*value)
        return 0;
    if (reference_parse(value, loading->usual, &source, err) < 0)
        return -1;
    json_put_text(loading->table, REFERENCE_TEXT(&name), REFERENCE_TEXT(&source));
    return 0;
}

json_t *managed_load(const char *path, const struct registry *usual, struct error *err)
{
    auto_json *table = json_object();
    struct loading loading = {table, usual};
    auto_buf text = {0};
    if (*path && file_read(path, MIB, &text) < 0) {
        error_set(err, 400, "bad_request", "managed-images: read %s: %m", path);
        return NULL;
    }
    if (keyfile_parse("the built-in table", bytes_of_text(built_in), add_entry, &loading, err) <
            0 ||
        (text.len > 0 && keyfile_parse(path, buf_bytes(&text), add_entry, &loading, err) < 0))
        return NULL;
    return TAKE(table);
}

struct managed_layout managed_layout(const struct reference *name)
{
    if (text_equal(name->path, RUNTIME_IMAGE_NAME))
        return (struct managed_layout){"vercel-sandbox", "/vercel/sandbox"};
    return (struct managed_layout){text_equal(name->path, MANAGED_PREFIX "arch") ? "arch"
                                                                                 : "ubuntu"};
}
