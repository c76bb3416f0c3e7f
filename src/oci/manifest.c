#include "oci/manifest.h"

#include "base/text.h"

#define PLATFORMS_QUOTED 8

bool oci_digest_parse(const char *text, struct digest *ret)
{
    const char *hex = text_after(text, "sha256:");
    size_t digits = sizeof ret->hex - 1;
    return hex && strspn(hex, "0123456789abcdef") == digits && TEXT_COPY(ret->hex, hex);
}

int oci_blob_read(const json_t *descriptor, struct oci_blob *ret, struct error *err)
{
    const char *digest = json_text_at(descriptor, "digest");
    const json_t *size = json_object_get(descriptor, "size");
    if (!oci_digest_parse(digest, &ret->digest))
        return fail_input(err, "the image has a digest that is not SHA-256: \"%.80s\"", digest);
    if (!json_is_integer(size) || json_integer_value(size) < 0)
        return fail_input(err, "the image gives no size for %s", digest);
    ret->size = json_integer_value(size);
    return 0;
}

bool oci_is_index(const json_t *document)
{
    return json_is_array(json_object_get(document, "manifests"));
}

static bool is_index_type(const char *type)
{
    return text_equal(type, OCI_INDEX) || text_equal(type, DOCKER_INDEX);
}

static bool is_manifest_type(const char *type)
{
    return text_equal(type, OCI_MANIFEST) || text_equal(type, DOCKER_MANIFEST);
}

static bool is_config_type(const char *type)
{
    return !*type || text_equal(type, "application/vnd.oci.image.config.v1+json") ||
           text_equal(type, "application/vnd.docker.container.image.v1+json") ||
           text_equal(type, "application/octet-stream");
}

/* Under one digest, such a document would be one image to us and another to a scanner. */
static int fail_two_faced(struct error *err)
{
    return fail_input(err, "the image has a document that is part index and part manifest");
}

/* An image's artifactType, if it is given, is the type of its config. */
static bool may_be_image(const json_t *entry)
{
    const char *type = json_text_at(entry, "mediaType");
    return (!*type || is_index_type(type) || is_manifest_type(type)) &&
           is_config_type(json_text_at(entry, "artifactType"));
}

static bool is_ours(const json_t *platform)
{
    return text_equal(json_text_at(platform, "os"), "linux") &&
           text_equal(json_text_at(platform, "architecture"), "amd64");
}

/* 0 if it is of no use. Later variants of amd64 need instructions that a guest may lack. */
static int rank_of(const json_t *entry)
{
    const json_t *platform = json_object_get(entry, "platform");
    if (!may_be_image(entry))
        return 0;
    if (!json_is_object(platform))
        return 1;
    if (!is_ours(platform))
        return 0;
    const char *variant = json_text_at(platform, "variant");
    return !*variant || text_equal(variant, "v1") ? 4 : text_equal(variant, "v2") ? 3 : 2;
}

int oci_index_choose(const json_t *index, struct oci_blob *ret, struct error *err)
{
    if (is_manifest_type(json_text_at(index, "mediaType")) ||
        json_is_array(json_object_get(index, "layers")))
        return fail_two_faced(err);
    const json_t *best = NULL, *entry;
    auto_buf others = {0};
    size_t i;
    json_array_foreach (json_object_get(index, "manifests"), i, entry) {
        if (rank_of(entry) > (best ? rank_of(best) : 0))
            best = entry;
        const json_t *platform = json_object_get(entry, "platform");
        const char *os = json_text_at(platform, "os");
        if (i < PLATFORMS_QUOTED && may_be_image(entry) && *os && !text_equal(os, "unknown"))
            buf_printf(&others, "%s%.20s/%.20s", others.len ? ", " : ", only for ", os,
                       json_text_at(platform, "architecture"));
    }
    if (!best)
        return fail_input(err, "the image is not built for linux/amd64%s", buf_text(&others));
    return oci_blob_read(best, ret, err);
}

static bool is_layer_type(const char *type)
{
    return !*type || ((text_after(type, "application/vnd.oci.image.layer.") ||
                       text_after(type, "application/vnd.docker.image.rootfs.")) &&
                      !strstr(type, "+encrypted"));
}

static int check_layer_count(size_t count, struct error *err)
{
    if (count > OCI_LAYERS_MAX)
        return fail_input(err, "the image has more than %d layers", OCI_LAYERS_MAX);
    return 0;
}

int oci_manifest_read(const json_t *document, struct oci_manifest *ret, struct error *err)
{
    const json_t *config = json_object_get(document, "config");
    const json_t *layers = json_object_get(document, "layers"), *layer;
    if (json_int_at(document, "schemaVersion") == 1)
        return fail_input(err, "the image has a schema 1 manifest, which is not supported");
    if (!json_is_object(config) || !(json_is_array(layers) || json_is_null(layers)))
        return fail_input(err, "the image's manifest lacks its config or layers");
    if (is_index_type(json_text_at(document, "mediaType")))
        return fail_two_faced(err);
    const char *type = json_text_at(config, "mediaType");
    if (!is_config_type(type))
        return fail_input(err, "this is not a container image: its config is %.100s", type);
    ret->layer_count = json_array_size(layers);
    if (check_layer_count(ret->layer_count, err) < 0)
        return -1;
    size_t i;
    json_array_foreach (layers, i, layer) {
        type = json_text_at(layer, "mediaType");
        if (!is_layer_type(type))
            return fail_input(err, "layer %zu is %.100s, which is not supported", i + 1, type);
        if (oci_blob_read(layer, &ret->layers[i], err) < 0)
            return -1;
    }
    if (oci_blob_read(config, &ret->config, err) < 0)
        return -1;
    return ret->config.size > OCI_DOCUMENT_MAX ? fail_input(err, "the image's config is too large")
                                               : 0;
}

static const json_t *diff_ids_of(const json_t *config)
{
    return json_object_get(json_object_get(config, "rootfs"), "diff_ids");
}

int oci_config_check(const json_t *config, size_t layer_count, struct error *err)
{
    if (!is_ours(config))
        return fail_input(err, "the image is built for %.20s/%.20s, not for linux/amd64",
                          json_text_at(config, "os"), json_text_at(config, "architecture"));
    const char *type = json_text_at(json_object_get(config, "rootfs"), "type");
    if (*type && !text_equal(type, "layers"))
        return fail_input(err, "the image's rootfs is of the unknown type \"%.40s\"", type);
    const json_t *ids = diff_ids_of(config), *id;
    if (check_layer_count(layer_count, err) < 0)
        return -1;
    if (json_array_size(ids) != layer_count)
        return fail_input(err, "the image has %zu layers, but its config lists %zu", layer_count,
                          json_array_size(ids));
    size_t i;
    struct digest digest;
    json_array_foreach (ids, i, id)
        if (!json_is_string(id) || !oci_digest_parse(json_string_value(id), &digest))
            return fail_input(err, "the diff_id of layer %zu is not a SHA-256 digest", i + 1);
    return 0;
}

struct digest oci_config_diff_id(const json_t *config, size_t layer)
{
    struct digest digest = {0};
    oci_digest_parse(json_string_value(json_array_get(diff_ids_of(config), layer)), &digest);
    return digest;
}
