#include "sandbox/tags.h"

#include "base/file.h"
#include "base/text.h"

int tags_forget(struct db *db, const char *sandbox_id, struct error *err)
{
    return db_run(db, "DELETE FROM tags WHERE tag_sandbox_id = $1", DB_ARGS(DB_TEXT(sandbox_id)),
                  err);
}

int tags_index(struct db *db, const struct sandbox *sandbox, struct error *err)
{
    if (tags_forget(db, sandbox->id, err) < 0)
        return -1;
    auto_json *tags = json_parse_object(bytes_of_text(sandbox->tags));
    const char *key;
    json_t *value;
    json_object_foreach (tags, key, value) {
        const char *pair = PATH("%s:%s", key, json_string_value(value));
        if (db_run(db, "INSERT INTO tags VALUES ($1, $2, $3, $4, $5)",
                   DB_ARGS(DB_TEXT(sandbox->id), DB_TEXT(sandbox->project_id), DB_TEXT(pair),
                           DB_TEXT(sandbox->name), DB_INT(sandbox->created_at)),
                   err) < 0)
            return -1;
    }
    return 0;
}

void tags_filter(struct page *page, const char *project_id, const char *pair)
{
    page->join = "JOIN tags ON tag_sandbox_id = id";
    page->joined_key = "tag_sandbox_id";
    if (text_equal(page->order_by, "created_at"))
        page->joined_order = "tag_created_at";
    else if (text_equal(page->order_by, "name"))
        page->joined_order = "tag_name";
    page_filter(page, "tag_project_id = ?", DB_TEXT(project_id));
    page_filter(page, "tag_pair = ?", DB_TEXT(pair));
}
