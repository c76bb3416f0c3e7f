/* An image's documents, its accounts, and the names and URLs that lead to it. */
#include "oci/manifest.h"

#include "base/file.h"
#include "oci/archive.h"
#include "oci/config.h"
#include "registry/location.h"
#include "registry/reference.h"
#include "support/fuzz.h"

#define BLOBS_MAX 8

static bool put_file(struct tree *tree, const char *path, struct bytes content)
{
    return tree_write_file(tree, path, content, 0644, &(struct error){0}) == 0;
}

/* "@N" stands for the digest of the Nth earlier part, and "#N", with its quotes, for its size. */
static void fill_in(struct bytes text, const struct oci_blob *blobs, size_t count, struct buf *out)
{
    for (struct bytes taken; text.len > 0;) {
        bool is_mark = text.len >= 4 && text.at[0] == '"' && text.at[3] == '"' &&
                       (text.at[1] == '@' || text.at[1] == '#') &&
                       (size_t)(text.at[2] - '0') < count;
        bytes_take(&text, is_mark ? 4 : 1, &taken);
        if (!is_mark)
            buf_add(out, taken.at, 1);
        else if (taken.at[1] == '@')
            buf_printf(out, "\"sha256:%s\"", blobs[taken.at[2] - '0'].digest.hex);
        else
            buf_printf(out, "%lld", (long long)blobs[taken.at[2] - '0'].size);
    }
}

/* Which list the archive has, the name that is wanted, blobs, and last that list. */
static void fuzz_archive(struct bytes in)
{
    struct error err;
    auto_fd spool_fd = fuzz_file(bytes_of("", 0));
    struct spool spool = {spool_fd};
    auto_tree files;
    tree_init(&files, &spool);
    const char *list = fuzz_choice(&in, 2) ? "manifest.json" : "index.json";
    const char *wanted = fuzz_text(&in);
    struct oci_blob blobs[BLOBS_MAX];
    for (size_t i = 0; i < BLOBS_MAX && in.len > 0; i++) {
        auto_buf blob = {0};
        fill_in(fuzz_part(&in), blobs, i, &blob);
        blobs[i] = (struct oci_blob){digest_of(buf_bytes(&blob)), (int64_t)blob.len};
        INVARIANT(put_file(&files, PATH("blobs/sha256/%s", blobs[i].digest.hex), buf_bytes(&blob)));
        INVARIANT(put_file(&files, in.len ? PATH("%zu", i) : list, buf_bytes(&blob)));
    }
    struct image_parts parts = {0};
    auto_json *origin = json_object();
    int found = archive_find_image(&files, wanted, &parts, origin, &err);
    auto_json *config = parts.config;
    if (found < 0) {
        IS_REFUSAL(&err);
        return;
    }
    INVARIANT(oci_digest_parse(json_text_at(origin, "digest"), &(struct digest){0}));
    for (size_t i = 0; i < parts.layer_count; i++)
        INVARIANT(parts.layers[i].offset + parts.layers[i].size <= spool.end &&
                  *oci_config_diff_id(config, i).hex);
}

/* Whether it gets a managed user, the config, and /etc/passwd, /etc/group and /etc/shadow. */
static void fuzz_config(struct bytes in)
{
    struct error err;
    auto_fd spool_fd = fuzz_file(bytes_of("", 0));
    struct spool spool = {spool_fd};
    auto_tree root;
    tree_init(&root, &spool);
    const char *managed_user = fuzz_choice(&in, 2) ? "vercel-sandbox" : "";
    auto_json *config = json_parse_object(fuzz_part(&in));
    static const char *const files[] = {"etc/passwd", "etc/group", "etc/shadow"};
    for (size_t i = 0; i < ARRAY_LEN(files) && in.len > 0; i++)
        INVARIANT(put_file(&root, files[i], fuzz_part(&in)));
    if (!config)
        return;
    auto_json *derived = config_derive(&root, config, managed_user, "", &err);
    if (!derived) {
        IS_REFUSAL(&err);
        return;
    }
    int64_t uid = json_int_at(derived, "uid"), gid = json_int_at(derived, "gid");
    INVARIANT(uid >= 0 && uid < UINT32_MAX && gid >= 0 && gid < UINT32_MAX);
    INVARIANT(*json_text_at(derived, "cwd") == '/' &&
              json_is_object(json_object_get(derived, "env")));
}

/* One image has one spelling, and its path is safe in a URL. */
static void fuzz_reference(struct bytes in)
{
    struct error err;
    struct registry usual;
    struct reference reference, again;
    if (registry_parse(fuzz_text(&in), &usual, &err) < 0 ||
        reference_parse(fuzz_text(&in), &usual, &reference, &err) < 0) {
        IS_REFUSAL(&err);
        return;
    }
    INVARIANT(!strstr(reference.path, "..") && !strpbrk(reference.path, "?#%@: \r\n"));
    SUCCEEDS(reference_parse(REFERENCE_TEXT(&reference), &usual, &again, &err), &err);
    INVARIANT(text_equal(REFERENCE_TEXT(&reference), REFERENCE_TEXT(&again)));
}

static void fuzz_redirect(struct bytes in)
{
    struct error err;
    auto_location base = {0};
    auto_location target = {0};
    if (location_parse(NULL, fuzz_text(&in), true, &base, &err) < 0 ||
        location_parse(&base, fuzz_text(&in), false, &target, &err) < 0)
        return;
    INVARIANT(target.origin.secure ||
              (origin_is_loopback(&base.origin) && origin_is_loopback(&target.origin)) ||
              origins_are_equal(&base.origin, &target.origin));
    INVARIANT(*buf_text(&target.path) == '/' && !strpbrk(target.path.data, " \r\n"));
}

FUZZ_TARGET("manifest", NULL, fuzz_archive, fuzz_config, fuzz_reference, fuzz_redirect)
