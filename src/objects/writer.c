#include "objects/writer.h"

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "objects/s3.h"
#include "objects/signature.h"
#include "objects/xml.h"

#define PARTS_MAX 10000
#define PART_SIZE_MIN (8 * MIB)
/* One is filled while the others are sent. Large parts get only two, to save memory. */
#define SLOTS_MAX 5
#define SLOTS_BYTES (128 * MIB)
#define COMPLETION_PATIENCE_MS 60000
#define COMPLETION_MS_PER_GIB 1000
/* AWS may take several minutes, and sends a blank now and then. */
#define COMPLETION_WORKING_MS 900000

struct slot {
    struct object_writer *writer;
    struct buf data;
    int number; /* of its part */
    bool is_sending;
    pthread_t thread;
    int result;
    struct error err;
    char tag[S3_TAG_SIZE];
};

struct object_writer {
    struct bucket *bucket;
    const char *key;
    size_t part_size;
    char id[S3_TOKEN_SIZE]; /* "" unless the store has an unfinished upload */
    int started;            /* parts */
    struct buf parts;       /* the XML of those that have arrived */
    int slot_count;
    struct slot slots[SLOTS_MAX];
};

int64_t object_part_size(int64_t max_bytes)
{
    return MAX(PART_SIZE_MIN, roundup(howmany(max_bytes, PARTS_MAX), MIB));
}

struct object_writer *object_writer_new(struct bucket *bucket, const char *key, int64_t max_bytes)
{
    struct object_writer *writer = NEW(struct object_writer);
    int64_t part_size = object_part_size(max_bytes);
    writer->bucket = bucket;
    writer->key = key;
    writer->part_size = (size_t)part_size;
    writer->slot_count = (int)MAX(2, MIN(SLOTS_BYTES / part_size, SLOTS_MAX));
    return writer;
}

int object_upload_abort(struct bucket *bucket, const char *key, const char *id, struct error *err)
{
    auto_buf query = {0};
    query_add(&query, "uploadId", id);
    struct s3_request request = {"DELETE", key, query.data, .patience_ms = S3_READ_PATIENCE_MS};
    return s3_call(bucket, &request, err) < 0 && err->status != 404 ? -1 : 0;
}

void object_writer_free(struct object_writer **pointer)
{
    struct object_writer *writer = TAKE(*pointer);
    if (!writer)
        return;
    for (struct slot *slot = writer->slots; slot < writer->slots + writer->slot_count; slot++) {
        if (slot->is_sending)
            pthread_join(slot->thread, NULL);
        buf_free(&slot->data);
    }
    struct error ignored;
    if (*writer->id)
        object_upload_abort(writer->bucket, writer->key, writer->id, &ignored);
    buf_free(&writer->parts);
    free(writer);
}

/* To a writer, even a 404 only means that it has to begin again. */
static int call(struct object_writer *writer, const struct s3_request *request, struct error *err)
{
    if (s3_call(writer->bucket, request, err) == 0)
        return 0;
    return err->status < 500 ? fail_store(err, "the object store dropped the upload") : -1;
}

static int receive_tag(void *context, struct s3_answer *answer, struct error *err)
{
    struct slot *slot = context;
    const char *tag = http_header(answer->conn, "etag");
    if (!tag || !*tag || strpbrk(tag, "<>&") || !TEXT_COPY(slot->tag, tag))
        return fail_store(err, "it acknowledged a write with no proper ETag");
    return 0;
}

static void *send_part(void *argument)
{
    struct slot *slot = argument;
    auto_buf query = {0};
    query_add(&query, "partNumber", PATH("%d", slot->number));
    query_add(&query, "uploadId", slot->writer->id);
    struct s3_request request = {
        .method = "PUT",
        .key = slot->writer->key,
        .query = query.data,
        .body = buf_bytes(&slot->data),
        .receive = receive_tag,
        .context = slot,
    };
    slot->result = call(slot->writer, &request, &slot->err);
    return NULL;
}

static int begin_upload(struct object_writer *writer, struct error *err)
{
    auto_buf answer = {0};
    struct s3_request request = {"POST", writer->key,
                                 "uploads=", .document = "InitiateMultipartUploadResult",
                                 .ret_document = &answer};
    if (call(writer, &request, err) < 0)
        return -1;
    if (!XML_TEXT(buf_bytes(&answer), "UploadId", writer->id) || !*writer->id)
        return fail_store(err, "the object store gave the upload no proper id");
    return 0;
}

/* Slots take turns, so parts are awaited in their order. */
static struct slot *slot_after(struct object_writer *writer, int turns)
{
    return &writer->slots[(writer->started + turns) % writer->slot_count];
}

static int await_part(struct slot *slot, struct error *err)
{
    if (!slot->is_sending)
        return 0;
    pthread_join(slot->thread, NULL);
    slot->is_sending = false;
    buf_clear(&slot->data);
    if (slot->result < 0) {
        *err = slot->err;
        return -1;
    }
    buf_printf(&slot->writer->parts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>",
               slot->number, slot->tag);
    return 0;
}

/* Sends the slot that was being filled, and frees the next. */
static int start_part(struct object_writer *writer, struct error *err)
{
    if (writer->started == 0 && begin_upload(writer, err) < 0)
        return -1;
    struct slot *slot = slot_after(writer, 0);
    slot->writer = writer;
    slot->number = ++writer->started;
    if (thread_start(send_part, slot, &slot->thread) < 0)
        return fail_internal(err, "start a thread: %m");
    slot->is_sending = true;
    return await_part(slot_after(writer, 0), err);
}

int object_writer_add(struct object_writer *writer, struct bytes data, struct error *err)
{
    while (data.len > 0) {
        if (slot_after(writer, 0)->data.len == writer->part_size && start_part(writer, err) < 0)
            return -1;
        struct buf *part = &slot_after(writer, 0)->data;
        struct bytes taken = {0};
        bytes_take(&data, MIN(data.len, writer->part_size - part->len), &taken);
        buf_add(part, taken.at, taken.len);
    }
    return 0;
}

static int complete_upload(struct object_writer *writer, struct error *err)
{
    auto_buf query = {0};
    auto_buf body = {0};
    query_add(&query, "uploadId", writer->id);
    buf_printf(&body,
               "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">%s"
               "</CompleteMultipartUpload>",
               buf_text(&writer->parts));
    int64_t gibibytes = writer->started * (int64_t)writer->part_size / GIB;
    struct s3_request request = {
        .method = "POST",
        .key = writer->key,
        .query = query.data,
        .body = buf_bytes(&body),
        .patience_ms = COMPLETION_PATIENCE_MS + gibibytes * COMPLETION_MS_PER_GIB,
        .working_ms = COMPLETION_WORKING_MS,
        .document = "CompleteMultipartUploadResult",
    };
    if (call(writer, &request, err) < 0)
        return -1;
    *writer->id = '\0';
    return 0;
}

int object_writer_finish(struct object_writer *writer, struct error *err)
{
    if (writer->started == 0) {
        struct s3_request request = {"PUT", writer->key, .body = buf_bytes(&writer->slots->data),
                                     .receive = receive_tag, .context = writer->slots};
        return call(writer, &request, err);
    }
    if (start_part(writer, err) < 0)
        return -1;
    for (int turns = 1; turns < writer->slot_count; turns++)
        if (await_part(slot_after(writer, turns), err) < 0)
            return -1;
    return complete_upload(writer, err);
}
