/* Both formats list their images, and the older list is first rewritten as an index's entries. */
#include "oci/archive.h"

#include "base/file.h"
#include "base/text.h"
#include "config/settings.h"
#include "oci/source.h"

#define ENTRIES_MAX 1024
#define NAMES_QUOTED 5
#define FULL_NAME "io.containerd.image.name"
#define REF_NAME "org.opencontainers.image.ref.name"

static int find_file(const struct tree *files, const char *path, struct span *ret,
                     struct error *err)
{
    const struct node *node = tree_find(files, path, FOLLOW_ALL);
    if (!node || node->inode->type != TAR_FILE)
        return fail_input(err, "the archive lacks %.200s", path);
    *ret = node->inode->content;
    return 0;
}

static int find_blob(const struct tree *files, const struct oci_blob *blob, struct span *ret,
                     struct error *err)
{
    struct digest digest;
    if (find_file(files, PATH("blobs/sha256/%s", blob->digest.hex), ret, err) < 0 ||
        digest_of_span(*ret, &digest, err) < 0)
        return -1;
    if (ret->size != blob->size || !text_equal(digest.hex, blob->digest.hex))
        return fail_input(err, "the archive's blob sha256:%s does not match its digest or size",
                          blob->digest.hex);
    return 0;
}

static json_t *read_document(const struct tree *files, const char *path, struct digest *ret_digest,
                             struct error *err)
{
    auto_buf text = {0};
    struct span span;
    if (find_file(files, path, &span, err) < 0 ||
        tree_read_file(files, path, OCI_DOCUMENT_MAX, &text, err) < 0)
        return NULL;
    json_t *document = json_loadb(buf_text(&text), text.len, 0, NULL);
    if (!document)
        error_set(err, 400, "bad_request", "the archive's %.200s is not JSON", path);
    if (ret_digest)
        *ret_digest = digest_of(buf_bytes(&text));
    return document;
}

static json_t *read_blob(const struct tree *files, const struct oci_blob *blob, struct error *err)
{
    struct span span;
    return find_blob(files, blob, &span, err) < 0
               ? NULL
               : read_document(files, PATH("blobs/sha256/%s", blob->digest.hex), NULL, err);
}

static const char *name_of(const json_t *entry)
{
    const json_t *notes = json_object_get(entry, "annotations");
    return json_text_at(notes, *json_text_at(notes, FULL_NAME) ? FULL_NAME : REF_NAME);
}

/* Without the parts that Docker and Podman add or leave out as they like. */
static void shorten(const char *name, char ret[PATH_MAX])
{
    name = text_after(name, PUBLIC_REGISTRY "/") ?: text_after(name, "localhost/") ?: name;
    name = text_after(name, "library/") ?: name;
    path_format(ret, "%s%s", name, strchr(strrchr(name, '/') ?: name, ':') ? "" : ":latest");
}

static bool is_called(const json_t *entry, const char *wanted)
{
    char ours[PATH_MAX], theirs[PATH_MAX];
    const char *name = name_of(entry), *tag;
    shorten(wanted, ours);
    shorten(name, theirs);
    return *wanted &&
           (text_equal(ours, theirs) || ((tag = strrchr(ours, ':')) && text_equal(tag + 1, name)));
}

static int choose_among(const json_t *entries, struct oci_blob *ret, struct error *err)
{
    auto_json *index = JSON("{sO}", "manifests", entries);
    return oci_index_choose(index, ret, err);
}

static bool is_usable(const json_t *entry)
{
    auto_json *alone = JSON("[O]", entry);
    return choose_among(alone, &(struct oci_blob){0}, &(struct error){0}) == 0;
}

/* Variants of one image share a name, and differ in their platform. */
static bool are_rivals(const json_t *a, const json_t *b)
{
    const json_t *first = json_object_get(a, "platform"), *second = json_object_get(b, "platform");
    return !text_equal(json_text_at(a, "digest"), json_text_at(b, "digest")) && is_usable(b) &&
           (!text_equal(name_of(a), name_of(b)) || first == second || json_equal(first, second));
}

static int fail_ambiguous(const json_t *entries, struct error *err)
{
    auto_buf names = {0};
    for (size_t i = 0; i < MIN(json_array_size(entries), NAMES_QUOTED); i++) {
        const char *name = name_of(json_array_get(entries, i));
        buf_printf(&names, "%s%.70s", i ? ", " : "", *name ? name : "(no name)");
    }
    return fail_input(err, "the archive holds several images, so name one of them: %s",
                      buf_text(&names));
}

static const json_t *choose(const json_t *entries, const char *wanted, struct error *err)
{
    auto_json *named = json_array();
    json_t *entry;
    size_t i;
    json_array_foreach (entries, i, entry)
        if (is_called(entry, wanted))
            json_array_append(named, entry);
    const json_t *candidates = json_array_size(named) > 0 ? named : entries, *chosen = NULL;
    struct oci_blob blob;
    if (choose_among(candidates, &blob, err) < 0)
        return NULL;
    json_array_foreach (candidates, i, entry)
        if (!chosen &&
            text_equal(json_text_at(entry, "digest"), PATH("sha256:%s", blob.digest.hex)))
            chosen = entry;
    json_array_foreach (candidates, i, entry)
        if (are_rivals(chosen, entry) && fail_ambiguous(entries, err) < 0)
            return NULL;
    return chosen;
}

static int add_old_entries(const struct tree *files, const json_t *image, json_t *entries,
                           struct error *err)
{
    const char *path = json_text_at(image, "Config"), *base = basename(path);
    struct digest digest;
    auto_json *config = read_document(files, path, &digest, err);
    if (!config)
        return -1;
    base = text_after(base, "sha256:") ?: base;
    if (strspn(base, "0123456789abcdef") == strlen(digest.hex) && !text_after(base, digest.hex))
        return fail_input(err, "the archive's %.200s does not match its digest", path);
    auto_json *platform = JSON("{ss ss}", "os", PATH("%s", json_text_at(config, "os")),
                               "architecture", PATH("%s", json_text_at(config, "architecture")));
    const json_t *tags = json_object_get(image, "RepoTags");
    for (size_t i = 0; i < MAX(json_array_size(tags), 1); i++) {
        if (json_array_size(entries) >= ENTRIES_MAX)
            return fail_input(err, "the archive has more than %d images", ENTRIES_MAX);
        const char *name = json_string_value(json_array_get(tags, i)) ?: "";
        json_array_append_new(entries, JSON("{ss+ si sO s{ss} sO}", "digest", "sha256:", digest.hex,
                                            "size", 0, "platform", platform, "annotations",
                                            FULL_NAME, name, "image", image));
    }
    return 0;
}

static int read_old_format(const struct tree *files, const char *wanted, struct image_parts *ret,
                           json_t *origin, struct error *err)
{
    auto_json *images = read_document(files, "manifest.json", NULL, err);
    auto_json *entries = json_array();
    if (!images)
        return -1;
    const json_t *item;
    size_t i;
    json_array_foreach (images, i, item)
        if (add_old_entries(files, item, entries, err) < 0)
            return -1;
    if (json_array_size(entries) == 0)
        return fail_input(err, "the archive holds no image");
    const json_t *entry = choose(entries, wanted, err);
    if (!entry)
        return -1;
    const json_t *image = json_object_get(entry, "image");
    const json_t *layers = json_object_get(image, "Layers");
    ret->config = read_document(files, json_text_at(image, "Config"), NULL, err);
    if (!ret->config || oci_config_check(ret->config, json_array_size(layers), err) < 0)
        return -1;
    json_array_foreach (layers, i, item)
        if (find_file(files, json_string_value(item) ?: "", &ret->layers[i], err) < 0)
            return -1;
    ret->layer_count = json_array_size(layers);
    json_put_text(origin, "name", name_of(entry));
    json_put_text(origin, "digest", json_text_at(entry, "digest"));
    return 0;
}

/* Follows indexes, and leaves `blob` at the manifest. */
static int read_manifest(const struct tree *files, struct oci_blob *blob, struct oci_manifest *ret,
                         struct error *err)
{
    for (int depth = 0; depth < OCI_NESTING_MAX; depth++) {
        auto_json *document = read_blob(files, blob, err);
        if (!document)
            return -1;
        if (!oci_is_index(document))
            return oci_manifest_read(document, ret, err);
        if (oci_index_choose(document, blob, err) < 0)
            return -1;
    }
    return fail_input(err, "the archive's indexes are nested too deeply");
}

static int read_layout(const struct tree *files, const json_t *entries, const char *wanted,
                       struct image_parts *ret, json_t *origin, struct error *err)
{
    if (json_array_size(entries) > ENTRIES_MAX)
        return fail_input(err, "the archive has more than %d images", ENTRIES_MAX);
    const json_t *entry = choose(entries, wanted, err);
    struct oci_blob blob;
    struct oci_manifest manifest;
    if (!entry || oci_blob_read(entry, &blob, err) < 0 ||
        read_manifest(files, &blob, &manifest, err) < 0 ||
        !(ret->config = read_blob(files, &manifest.config, err)) ||
        oci_config_check(ret->config, manifest.layer_count, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest.layer_count; i++) {
        /* A layer that is listed again is not hashed again. */
        size_t first = 0;
        while (!text_equal(manifest.layers[first].digest.hex, manifest.layers[i].digest.hex))
            first++;
        if (first < i)
            ret->layers[i] = ret->layers[first];
        else if (find_blob(files, &manifest.layers[i], &ret->layers[i], err) < 0)
            return -1;
    }
    ret->layer_count = manifest.layer_count;
    json_put_text(origin, "name", name_of(entry));
    json_put_text(origin, "digest", PATH("sha256:%s", blob.digest.hex));
    return 0;
}

int archive_find_image(const struct tree *files, const char *wanted, struct image_parts *ret,
                       json_t *ret_origin, struct error *err)
{
    auto_json *index = NULL;
    if (tree_find(files, "index.json", FOLLOW_ALL) &&
        !(index = read_document(files, "index.json", NULL, err)))
        return -1;
    const json_t *entries = json_object_get(index, "manifests");
    if (json_array_size(entries) > 0)
        return read_layout(files, entries, wanted, ret, ret_origin, err);
    if (tree_find(files, "manifest.json", FOLLOW_ALL))
        return read_old_format(files, wanted, ret, ret_origin, err);
    return fail_input(err,
                      "the archive lists no image in index.json or manifest.json; make it with "
                      "`docker save`, or as an OCI archive");
}
