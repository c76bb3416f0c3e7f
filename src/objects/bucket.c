#include "objects/bucket.h"

#include "base/file.h"
#include "base/text.h"
#include "objects/s3.h"
#include "objects/signature.h"
#include "objects/writer.h"
#include "objects/xml.h"

/* Of up to a thousand entries each. It ends a listing that would not end by itself. */
#define PAGES_MAX 100000

struct bucket *bucket_open(const struct bucket_options *options, struct error *err)
{
    struct bucket_place place;
    struct s3_credentials credentials;
    if (bucket_place_parse(options->url, options->folder ? options->folder : "", &place, err) < 0) {
        error_prefix(err, "object-store");
        return NULL;
    }
    if (s3_credentials_read(options->credentials_file, &credentials, err) < 0)
        return NULL;
    struct bucket *bucket = NEW(struct bucket);
    bucket->place = place;
    bucket->credentials_file = must(strdup(options->credentials_file));
    bucket->extra_ca = must(strdup(options->extra_ca ? options->extra_ca : ""));
    pthread_mutex_init(&bucket->mutex, NULL);
    return bucket;
}

void bucket_close(struct bucket **pointer)
{
    struct bucket *bucket = TAKE(*pointer);
    if (!bucket)
        return;
    s3_close_idle(bucket);
    pthread_mutex_destroy(&bucket->mutex);
    free(bucket->credentials_file);
    free(bucket->extra_ca);
    free(bucket);
}

/* Where a page begins. Objects need only the token. */
struct marker {
    char token[S3_TOKEN_SIZE], key[S3_TOKEN_SIZE];
};

/* One of the two things that a bucket lists, with the names of its elements. */
struct listing {
    const char *document, *entry, *next_token, *next_key;
    void (*add_query)(struct buf *query, const char *prefix, const struct marker *marker);
};

static void add_objects_query(struct buf *query, const char *prefix, const struct marker *marker)
{
    if (*marker->token)
        query_add(query, "continuation-token", marker->token);
    query_add(query, "list-type", "2");
    query_add(query, "prefix", prefix);
}

static void add_uploads_query(struct buf *query, const char *prefix, const struct marker *marker)
{
    if (*marker->key)
        query_add(query, "key-marker", marker->key);
    query_add(query, "prefix", prefix);
    if (*marker->token)
        query_add(query, "upload-id-marker", marker->token);
    query_add(query, "uploads", "");
}

static const struct listing objects = {"ListBucketResult", "Contents", "NextContinuationToken",
                                       NULL, add_objects_query};
static const struct listing uploads = {"ListMultipartUploadsResult", "Upload", "NextUploadIdMarker",
                                       "NextKeyMarker", add_uploads_query};

/* Returns 1 if there is another page. */
static int turn_page(const struct listing *listing, struct bytes page, struct marker *marker,
                     struct error *err)
{
    char truncated[8];
    if (!XML_TEXT(page, "IsTruncated", truncated) || !text_equal(truncated, "true"))
        return 0;
    struct marker next = {0};
    XML_TEXT(page, listing->next_token, next.token);
    if (listing->next_key)
        XML_TEXT(page, listing->next_key, next.key);
    if ((!*next.token && !*next.key) ||
        (text_equal(next.token, marker->token) && text_equal(next.key, marker->key)))
        return fail_store(err, "the object store's listing does not advance");
    *marker = next;
    return 1;
}

typedef int entry_visitor(void *context, const char *key, struct bytes entry, struct error *err);

/* Keys that we could not have written are passed over. */
static int walk(struct bucket *bucket, const struct listing *listing, const char *start,
                entry_visitor *visit, void *context, struct error *err)
{
    struct marker marker = {0};
    for (int pages = 0; pages < PAGES_MAX; pages++) {
        auto_buf query = {0};
        auto_buf page = {0};
        listing->add_query(&query, PATH("%s%s", bucket->place.prefix, start), &marker);
        struct s3_request request = {"GET", .query = query.data, .document = listing->document,
                                     .ret_document = &page};
        if (s3_call(bucket, &request, err) < 0)
            return fail_store(err, "%s", err->message);
        for (struct bytes rest = buf_bytes(&page), entry;
             xml_take(&rest, listing->entry, &entry);) {
            char whole[S3_TOKEN_SIZE];
            XML_TEXT(entry, "Key", whole);
            const char *key = text_after(whole, bucket->place.prefix);
            if (key && object_key_is_valid(key) && visit(context, key, entry, err) < 0)
                return -1;
        }
        int more = turn_page(listing, buf_bytes(&page), &marker, err);
        if (more <= 0)
            return more;
    }
    return fail_store(err, "the object store's listing has over %d pages", PAGES_MAX);
}

int bucket_check(struct bucket *bucket, struct error *err)
{
    auto_buf query = {0};
    query_add(&query, "list-type", "2");
    query_add(&query, "max-keys", "1");
    query_add(&query, "prefix", bucket->place.prefix);
    struct s3_request request = {"GET", .query = query.data, .patience_ms = S3_READ_PATIENCE_MS,
                                 .document = objects.document};
    return s3_call(bucket, &request, err) < 0 ? fail_store(err, "%s", err->message) : 0;
}

struct deletion {
    struct bucket *bucket;
    const char *key;
};

static int abort_upload(void *context, const char *key, struct bytes entry, struct error *err)
{
    const struct deletion *deletion = context;
    char id[S3_TOKEN_SIZE];
    if (!text_equal(key, deletion->key))
        return 0;
    if (!XML_TEXT(entry, "UploadId", id) || !*id)
        return fail_store(err, "the object store lists an upload of %s with no id", key);
    return object_upload_abort(deletion->bucket, key, id, err);
}

int bucket_delete(struct bucket *bucket, const char *key, struct error *err)
{
    /* In this order, no upload that is under way can bring the object back. */
    if (walk(bucket, &uploads, key, abort_upload, &(struct deletion){bucket, key}, err) < 0)
        return -1;
    return s3_call(bucket, &(struct s3_request){"DELETE", key}, err) < 0 && err->status != 404 ? -1
                                                                                               : 0;
}

struct visit {
    bucket_visitor *visit;
    void *context;
};

static int visit_entry(void *context, const char *key, struct bytes entry, struct error *err)
{
    const struct visit *visit = context;
    char size[24];
    int64_t bytes = 0;
    if (XML_TEXT(entry, "Size", size) && !text_to_int(size, 0, OBJECT_SIZE_MAX, &bytes))
        return fail_store(err, "the object store lists %s with a malformed size", key);
    return visit->visit(visit->context, key, bytes, err);
}

int bucket_list(struct bucket *bucket, bucket_visitor *visit, void *context, struct error *err)
{
    /* An upload that ends between the two is then seen twice, and not missed. */
    struct visit both = {visit, context};
    if (walk(bucket, &uploads, "", visit_entry, &both, err) < 0)
        return -1;
    return walk(bucket, &objects, "", visit_entry, &both, err);
}
