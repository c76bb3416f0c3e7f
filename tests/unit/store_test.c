#include "unit.h"

#include <sqlite3.h>

#include "store/migrations.h"
#include "store/page.h"
#include "store/rows.h"

#define auto_store CLEANUP(store_close) struct store *

static struct error err;

static struct store *open_store(void)
{
    struct store *store = store_open("store.db", &err);
    check(store != NULL, "%s", err.message);
    return store;
}

static int find_project(struct store *store, const char *id)
{
    auto_db db = store_read(store);
    auto_project project = {0};
    return db_get_by_key(db, &project_table, id, &project, &err);
}

static void the_schema_has_every_column(void **state)
{
    const struct db_table *tables[] = {
        &team_table,   &delivery_table, &usage_table,      &project_table, &token_table,
        &image_table,  &sandbox_table,  &session_table,    &layer_table,   &snapshot_table,
        &secret_table, &network_table,  &signing_key_table};
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    for (EACH(table, tables)) {
        auto_free void *row = must(calloc(1, (*table)->row_size));
        auto_rows rows = {0};
        assert_ok(db_insert(db, *table, row, &err));
        assert_ok(db_list(db, *table, "", DB_NO_ARGS, &rows, &err));
        assert_int_equal(rows.count, 1);
    }
}

static void rows_survive_reopening(void **state)
{
    char config[] = "'); DROP TABLE images; -- $1 é";
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    assert_ok(db_insert(db, &image_table, &(struct image){"a", "old", .created_at = 1}, &err));
    assert_ok(db_insert(db, &image_table, &(struct image){"b", "other", .created_at = 2}, &err));
    assert_int_equal(db_insert(db, &image_table, &(struct image){"a"}, &err), -1);
    assert_ok(db_update(db, &image_table,
                        &(struct image){"a", "b", config, .created_at = INT64_MAX}, &err));
    assert_ok(db_commit(db, &err));
    db_release(&db);
    store_close(&store);

    store = open_store();
    db = store_read(store);
    auto_image image = {0};
    assert_int_equal(db_get_by_key(db, &image_table, "a", &image, &err), 1);
    assert_string_equal(image.config, config);
    assert_int_equal(image.created_at, INT64_MAX);
    /* The key lies in the row that is replaced. */
    assert_int_equal(db_get_by_key(db, &image_table, image.name, &image, &err), 1);
    assert_string_equal(image.name, "other");
    assert_string_equal(image.config, "");
    const char *reordered = "WHERE created_at = $2 AND name = $1";
    assert_int_equal(
        db_get(db, &image_table, reordered, DB_ARGS(DB_TEXT("other"), DB_INT(2)), &image, &err), 1);
}

static void a_later_version_is_refused(void **state)
{
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    assert_ok(db_run(db, "INSERT INTO migrations VALUES ($1)",
                     DB_ARGS(DB_INT((int64_t)migration_count + 1)), &err));
    assert_ok(db_commit(db, &err));
    db_release(&db);
    store_close(&store);
    assert_null(store_open("store.db", &err));
    assert_contains(err.message, "later Sandlot");
}

static void write_store_of_version(size_t version, const char *rows)
{
    auto_buf script = {0};
    buf_add_text(&script, "BEGIN; CREATE TABLE migrations (version BIGINT PRIMARY KEY);");
    for (size_t i = 0; i < version; i++)
        buf_printf(&script, "%s; INSERT INTO migrations VALUES (%zu);", migrations[i], i + 1);
    buf_printf(&script, "%s; COMMIT", rows);
    sqlite3 *db;
    assert_ok(sqlite3_open("store.db", &db));
    check(sqlite3_exec(db, script.data, NULL, NULL, NULL) == SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
}

static void version_4_trusts_no_earlier_disk_but_images_that_were_made_here(void **state)
{
    static const char *const images[] = {"default", "named", "nameless"};
    write_store_of_version(
        3, "INSERT INTO images (digest, name) VALUES"
           "  ('default', 'sandlot'), ('named', ''), ('nameless', '');"
           "INSERT INTO image_names (id, reference, digest) VALUES ('1', 'own:1', 'named');"
           "INSERT INTO layers (id) VALUES ('old');"
           "INSERT INTO sandboxes (id) VALUES ('old');"
           "INSERT INTO projects (id) VALUES ('old')");
    auto_store store = open_store();
    auto_db db = store_read(store);
    for (EACH(it, images)) {
        auto_image image = {0};
        assert_int_equal(db_get_by_key(db, &image_table, *it, &image, &err), 1);
        check(image.is_imported == text_equal(*it, "nameless"), "the %s image", *it);
    }
    struct layer layer;
    auto_sandbox sandbox = {0};
    auto_project project = {0};
    assert_int_equal(db_get_by_key(db, &layer_table, "old", &layer, &err), 1);
    assert_int_equal(db_get_by_key(db, &sandbox_table, "old", &sandbox, &err), 1);
    assert_int_equal(db_get_by_key(db, &project_table, "old", &project, &err), 1);
    assert_false(layer.by_container);
    assert_string_equal(sandbox.isolation, "microvm");
    assert_string_equal(project.isolation, "");
}

static void another_kind_of_file_is_left_alone(void **state)
{
    struct bytes text = bytes_of_text(PATH("%1000s", "not a database"));
    put_file("store.db", text);
    assert_null(store_open("store.db", &err));
    assert_contains(err.message, "store.db");
    assert_true(file_holds("store.db", text));
    assert_null(store_open("missing/store.db", &err));
}

static void only_committed_rows_are_seen(void **state)
{
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    assert_ok(db_insert(db, &project_table, &(struct project){"dropped"}, &err));
    assert_int_equal(find_project(store, "dropped"), 0);
    db_release(&db);

    db = store_begin(store, &err);
    assert_ok(db_insert(db, &project_table, &(struct project){"kept"}, &err));
    assert_ok(db_commit(db, &err));
    assert_int_equal(find_project(store, "kept"), 1);
    assert_int_equal(find_project(store, "dropped"), 0);
}

static struct db *with_tokens(struct store *store)
{
    static const struct token tokens[] = {
        {"d", "d", "x.1", .team_id = "ours", .created_at = 20},
        {"a", "a", "x.2", .team_id = "ours", .created_at = 20},
        {"e", "e", "", .team_id = "ours", .created_at = 9},
        {"c", "c", "x.1", .team_id = "theirs", .created_at = 20},
        {"b", "b", "x.1", .team_id = "ours", .created_at = 20},
        {"f", "f", "w", .team_id = "ours", .created_at = 100},
    };
    struct db *db = store_begin(store, &err);
    for (EACH(it, tokens))
        assert_ok(db_insert(db, &token_table, it, &err));
    return db;
}

static void check_pages(struct db *db, struct page page, const char *expected)
{
    page_filter(&page, "team_id = ?", DB_TEXT("ours"));
    auto_buf ids = {0};
    char cursor[256];
    do {
        auto_rows rows = {0};
        auto_buf next = {0};
        assert_ok(page_fetch(db, &token_table, &page, &rows, &next, &err));
        assert_true(rows.count > 0 && ids.len < strlen(expected));
        assert_int_equal(rows.count, MIN((size_t)page.limit, strlen(expected) - ids.len));
        for (size_t i = 0; i < rows.count; i++)
            buf_add_text(&ids, ((struct token *)db_rows_at(&rows, i))->id);
        TEXT_COPY(cursor, buf_text(&next));
        page.cursor = cursor;
    } while (*cursor);
    assert_string_equal(buf_text(&ids), expected);
}

static void pages_hold_each_row_once_despite_ties(void **state)
{
    auto_store store = open_store();
    auto_db db = with_tokens(store);
    for (int64_t limit = 1; limit <= 6; limit++) {
        check_pages(db, (struct page){"created_at", true, limit}, "eabdf");
        check_pages(db, (struct page){"created_at", false, limit}, "fdbae");
        check_pages(db, (struct page){"name", true, limit}, "efbda");
        check_pages(db, (struct page){"name", false, limit}, "adbfe");
    }
}

static void a_cursor_outlives_its_row(void **state)
{
    auto_store store = open_store();
    auto_db db = with_tokens(store);
    auto_rows rows = {0};
    auto_buf next = {0};
    assert_ok(
        page_fetch(db, &token_table, &(struct page){"created_at", true, 2}, &rows, &next, &err));
    assert_ok(db_run(db, "DELETE FROM tokens WHERE id = 'a'", DB_NO_ARGS, &err));
    check_pages(db, (struct page){"created_at", true, 2, next.data}, "bdf");
}

static void bad_cursors_are_refused(void **state)
{
    static const char *const cursors[] = {
        "",
        "..",
        "created_at",
        "created_at.a",
        "created_at.a.",
        "created_at.a.-1",
        "name.a.1",
        "created_at.a.1 OR 1",
        "created_at.a.99999999999999999999",
    };
    auto_store store = open_store();
    auto_db db = with_tokens(store);
    for (EACH(it, cursors)) {
        auto_rows rows = {0};
        auto_buf next = {0};
        struct page page = {"created_at", true, 2, *it};
        check(page_fetch(db, &token_table, &page, &rows, &next, &err) < 0, "took %s", *it);
        assert_int_equal(err.status, 400);
    }
}

RUN_TESTS(TEST_IN_SCRATCH(the_schema_has_every_column), TEST_IN_SCRATCH(rows_survive_reopening),
          TEST_IN_SCRATCH(a_later_version_is_refused),
          TEST_IN_SCRATCH(version_4_trusts_no_earlier_disk_but_images_that_were_made_here),
          TEST_IN_SCRATCH(another_kind_of_file_is_left_alone),
          TEST_IN_SCRATCH(only_committed_rows_are_seen),
          TEST_IN_SCRATCH(pages_hold_each_row_once_despite_ties),
          TEST_IN_SCRATCH(a_cursor_outlives_its_row), TEST_IN_SCRATCH(bad_cursors_are_refused))
