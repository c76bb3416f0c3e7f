#include "cluster/identity.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/text.h"

struct founding {
    char id[ID_SIZE];
    char *key_check; /* a word, sealed with the key */
    int64_t created_at;
};

static const struct db_column columns[] = {
    {"id", DB_SHORT_TEXT, offsetof(struct founding, id), ID_SIZE},
    {"key_check", DB_LONG_TEXT, offsetof(struct founding, key_check), sizeof(char *)},
    {"created_at", DB_NUMBER, offsetof(struct founding, created_at), sizeof(int64_t)},
};
static const struct db_table founding_table = {"cluster", sizeof(struct founding), columns,
                                               ARRAY_LEN(columns)};

int node_identity_load(const struct home *home, char ret_id[ID_SIZE], struct error *err)
{
    const char *path = HOME_NODE_ID(home);
    if (!file_exists(path)) {
        id_generate(NODE_ID_PREFIX, ret_id);
        if (file_replace(path, bytes_of_text(PATH("%s\n", ret_id)), 0600) < 0)
            return fail_internal(err, "write %s: %m", path);
    }
    auto_buf text = {0};
    if (file_read(path, ID_SIZE, &text) < 0)
        return fail_internal(err, "read %s: %m", path);
    const char *id = text.len ? text_trim(text.data) : "";
    if (!id_is_valid(NODE_ID_PREFIX, id))
        return fail_internal(err, "%s is damaged; `sandlot node ls` on another node has the id",
                             path);
    text_copy(ret_id, ID_SIZE, id);
    return 0;
}

int cluster_exists(struct db *db, struct error *err)
{
    return db_run(db, "SELECT 1 FROM cluster", DB_NO_ARGS, err);
}

static int insert(struct db *db, const uint8_t key[KEY_SIZE], char ret_id[ID_SIZE],
                  struct error *err)
{
    struct founding row = {.created_at = epoch_ms()};
    auto_buf sealed = {0};
    auto_buf text = {0};
    id_generate("cluster_", row.id);
    secret_seal(key, row.id, bytes_of_text("sandlot"), &sealed);
    base64_encode(buf_bytes(&sealed), &text);
    row.key_check = text.data;
    text_copy(ret_id, ID_SIZE, row.id);
    return db_insert(db, &founding_table, &row, err);
}

int cluster_found(struct db *db, const uint8_t key[KEY_SIZE], char ret_id[ID_SIZE],
                  struct error *err)
{
    struct founding row = {0};
    int found = db_get(db, &founding_table, "", DB_NO_ARGS, &row, err);
    if (found <= 0)
        return found < 0 ? -1 : insert(db, key, ret_id, err);
    auto_free char *check = row.key_check;
    auto_buf sealed = {0};
    auto_buf plain = {0};
    if (!base64_decode(bytes_of_text(check), &sealed) ||
        !secret_open(key, row.id, buf_bytes(&sealed), &plain))
        return fail_internal(err,
                             "this is not the cluster's secret.key; copy it from another node");
    text_copy(ret_id, ID_SIZE, row.id);
    return 0;
}
