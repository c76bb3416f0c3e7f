/*
 * Drives src/objects for objects.test.mjs. Each line of stdin is a request in JSON, and gets one
 * line of JSON back.
 *
 *   bucket_client URL CREDENTIALS_FILE EXTRA_CA FOLDER
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "objects/packed.h"

static int add_entry(void *context, const char *key, int64_t bytes, struct error *err)
{
    return json_array_append_new(context, json_pack("[sI]", key, (json_int_t)bytes));
}

static int upload(struct bucket *bucket, const json_t *request, json_t *reply, struct error *err)
{
    auto_fd fd = open(json_text_at(request, "path"), O_RDONLY | O_CLOEXEC);
    int64_t bytes;
    struct digest checksum;
    if (packed_upload(bucket, json_text_at(request, "key"), fd, &bytes, &checksum, err) < 0)
        return -1;
    return json_object_update_new(
        reply, json_pack("{sIss}", "bytes", (json_int_t)bytes, "checksum", checksum.hex));
}

static int download(struct bucket *bucket, const json_t *request, struct error *err)
{
    auto_fd fd = open(json_text_at(request, "path"), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const json_t *max = json_object_get(request, "max");
    return packed_download(bucket, json_text_at(request, "key"), json_text_at(request, "checksum"),
                           fd, max ? json_integer_value(max) : INT64_MAX, err);
}

static int perform(struct bucket *bucket, const json_t *request, json_t *reply, struct error *err)
{
    const char *verb = json_text_at(request, "verb");
    if (text_equal(verb, "upload"))
        return upload(bucket, request, reply, err);
    if (text_equal(verb, "download"))
        return download(bucket, request, err);
    if (text_equal(verb, "delete"))
        return bucket_delete(bucket, json_text_at(request, "key"), err);
    if (text_equal(verb, "check"))
        return bucket_check(bucket, err);
    json_t *entries = json_array();
    json_object_set_new(reply, "entries", entries);
    return bucket_list(bucket, add_entry, entries, err);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    signal(SIGPIPE, SIG_IGN);
    struct error err;
    struct bucket_options options = {argv[1], argv[2], argv[3], argv[4]};
    auto_bucket bucket = bucket_open(&options, &err);
    if (!bucket) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        auto_json *request = json_parse_object(bytes_of_text(line));
        auto_json *reply = json_object();
        if (perform(bucket, request, reply, &err) < 0)
            json_object_set_new(reply, "error",
                                json_pack("{sissss}", "status", err.status, "code", err.code,
                                          "message", err.message));
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
