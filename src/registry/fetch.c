#include "registry/fetch.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"

#define ANY_SIZE (-1)

/* By the tag if there is one, and then the blob's digest is filled in. */
static json_t *read_document(struct fetch *fetch, const char *kind, const char *tag,
                             struct oci_blob *blob, struct error *err)
{
    const char *key = *tag ? tag : PATH("sha256:%s", blob->digest.hex);
    auto_buf text = {0};
    if (repository_read(&fetch->repository, kind, key, &text, err) < 0)
        return NULL;
    struct digest digest = digest_of(buf_bytes(&text));
    if (!*tag && (!text_equal(digest.hex, blob->digest.hex) ||
                  (blob->size != ANY_SIZE && blob->size != (int64_t)text.len))) {
        error_set(err, 400, PULL_ERROR, "what came for %s does not match its digest and size", key);
        return NULL;
    }
    blob->digest = digest;
    json_t *document = json_parse_object(buf_bytes(&text));
    if (!document)
        error_set(err, 400, PULL_ERROR, "what came for %s is not a JSON object", key);
    return document;
}

static json_t *read_top(struct fetch *fetch, const struct reference *reference, const char *folder,
                        struct error *err)
{
    const char *prefix = *reference->host ? "" : fetch->usual->prefix;
    if (repository_open(&fetch->repository, reference_host(reference, fetch->usual),
                        PATH("%s%s%s", prefix, folder, reference->path), err) < 0)
        return NULL;
    struct oci_blob blob = {reference->digest, ANY_SIZE};
    json_t *document = read_document(fetch, "manifests", reference->tag, &blob, err);
    fetch->digest = blob.digest;
    return document;
}

/* The public registry keeps names of one part in library/, and so do mirrors of it. */
static json_t *find_top(struct fetch *fetch, const struct reference *reference, struct error *err)
{
    bool is_bare = !strchr(reference->path, '/');
    if (is_bare && registry_is_public(reference_host(reference, fetch->usual)))
        return read_top(fetch, reference, "library/", err);
    json_t *document = read_top(fetch, reference, "", err);
    if (document || err->status != 404 || !is_bare || *reference->host)
        return document;
    return read_top(fetch, reference, "library/", err);
}

int fetch_manifest(struct fetch *fetch, const struct reference *reference, struct error *err)
{
    fetch->repository.transport = &fetch->transport;
    fetch->repository.credentials = fetch->credentials;
    auto_json *document = find_top(fetch, reference, err);
    for (int depth = 0; document && oci_is_index(document); depth++) {
        struct oci_blob entry;
        if (depth == OCI_NESTING_MAX)
            return fail_pull(err, "its indexes are nested over %d deep", OCI_NESTING_MAX);
        if (oci_index_choose(document, &entry, err) < 0)
            return -1;
        json_decref(document);
        document = read_document(fetch, "manifests", "", &entry, err);
    }
    if (!document || oci_manifest_read(document, &fetch->manifest, err) < 0)
        return -1;
    for (size_t i = 0; i < fetch->manifest.layer_count; i++) {
        if (fetch->manifest.layers[i].size > fetch->size_limit - fetch->total)
            return fail_pull(err, "its layers are over %" PRId64 " bytes (image-size-limit)",
                             fetch->size_limit);
        fetch->total += fetch->manifest.layers[i].size;
    }
    return 0;
}

static int count(void *context, int64_t more_bytes, struct error *err)
{
    struct fetch *fetch = context;
    fetch->done += more_bytes;
    return fetch->on_progress(fetch->context, fetch->done, fetch->total, err);
}

int fetch_content(struct fetch *fetch, struct error *err)
{
    struct oci_manifest *manifest = &fetch->manifest;
    if (!(fetch->config = read_document(fetch, "blobs", "", &manifest->config, err)) ||
        oci_config_check(fetch->config, manifest->layer_count, err) < 0 || count(fetch, 0, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest->layer_count; i++) {
        int fd = open(fetch->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        if (fd < 0)
            return fail_internal(err, "create a file in %s: %m", fetch->folder);
        fetch->layers[fetch->layer_count++] = fd;
        if (repository_download(&fetch->repository, &manifest->layers[i], fd, count, fetch, err) <
            0)
            return fail_context(err, "layer sha256:%.12s", manifest->layers[i].digest.hex);
    }
    return 0;
}

void fetch_free(struct fetch *fetch)
{
    repository_close(&fetch->repository);
    json_decref(TAKE(fetch->config));
    while (fetch->layer_count > 0)
        fd_drop(&fetch->layers[--fetch->layer_count]);
}
