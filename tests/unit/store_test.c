#include "unit.h"

#include <stdatomic.h>

#include "base/thread.h"
#include "postgres_server.h"
#include "store/driver.h"
#include "store/migrations.h"
#include "store/page.h"
#include "store/rows.h"

#define auto_store CLEANUP(store_close) struct store *

static struct error err;
/* Of the empty store that each test begins with. */
static const char *location;
static const struct db_driver *driver;

static struct store *open_store(void)
{
    struct store *store = store_open(location, &err);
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
        &team_table,       &delivery_table, &usage_table,       &project_table,    &token_table,
        &image_table,      &sandbox_table,  &session_table,     &layer_table,      &snapshot_table,
        &secret_table,     &network_table,  &signing_key_table, &image_name_table, &drive_table,
        &attachment_table, &node_table,     &object_table};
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
    assert_null(store_open(location, &err));
    assert_contains(err.message, "later Sandlot");
}

static void write_store_of_version(size_t version, const char *rows)
{
    auto_buf script = {0};
    buf_add_text(&script, "CREATE TABLE migrations (version BIGINT PRIMARY KEY);");
    for (size_t i = 0; i < version; i++)
        buf_printf(&script, "%s; INSERT INTO migrations VALUES (%zu);", migrations[i], i + 1);
    buf_add_text(&script, rows);
    auto_store store = store_inspect(location, &err);
    auto_db db = store_begin(store, &err);
    check(driver->script(db, script.data, &err) == 0, "%s", err.message);
    assert_ok(db_commit(db, &err));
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

static int64_t number_of(struct db *db, const char *sql, struct db_values args)
{
    int64_t number;
    check(db_number(db, sql, args, &number, &err) == 0, "%s", err.message);
    return number;
}

static void add_team(struct store *store, const char *name)
{
    auto_db db = store_begin(store, &err);
    check(db != NULL, "%s", err.message);
    assert_ok(db_run(db, "INSERT INTO teams VALUES ($1, $1, 0)", DB_ARGS(DB_TEXT(name)), &err));
    assert_ok(db_commit(db, &err));
}

static int64_t count_teams(struct store *store)
{
    auto_db db = store_read(store);
    return number_of(db, "SELECT COUNT(*) FROM teams", DB_NO_ARGS);
}

static void a_key_is_unique(void **state)
{
    auto_store store = open_store();
    add_team(store, "a");
    auto_db db = store_begin(store, &err);
    assert_int_equal(db_insert(db, &team_table, &(struct team){"a", "other"}, &err), -1);
    assert_int_equal(err.status, 500);
    db_release(&db);
    add_team(store, "b");
}

static void text_compares_by_bytes(void **state)
{
    static const char *const names[] = {"B", "Z", "_", "a", "a-c", "a_a", "ab", "é"};
    auto_store store = open_store();
    for (size_t i = ARRAY_LEN(names); i > 0; i--)
        add_team(store, names[i - 1]);
    auto_db db = store_read(store);
    auto_rows rows = {0};
    assert_ok(db_list(db, &team_table, "ORDER BY name", DB_NO_ARGS, &rows, &err));
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        assert_string_equal(((struct team *)db_rows_at(&rows, i))->name, names[i]);
    assert_int_equal(number_of(db, "SELECT COUNT(*) FROM teams WHERE name >= $1 AND name < $2",
                               DB_ARGS(DB_TEXT("a"), DB_TEXT("a~"))),
                     4);
    assert_int_equal(number_of(db, "SELECT $1 < $2", DB_ARGS(DB_TEXT("Z"), DB_TEXT("a"))), 1);
}

static void values_need_no_column_to_have_a_type(void **state)
{
    auto_store store = open_store();
    auto_db db = with_tokens(store);
    assert_int_equal(
        number_of(db, "SELECT $2 + 1", DB_ARGS(DB_TEXT("unused"), DB_INT(GIB * 8), DB_INT(0))),
        GIB * 8 + 1);
    assert_int_equal(number_of(db, "SELECT $2 + 1", DB_ARGS(DB_INT(0), DB_INT(-3), DB_INT(0))), -2);
    assert_int_equal(number_of(db, "SELECT '$1' = $1", DB_ARGS(DB_TEXT("$1"))), 1);
    assert_int_equal(number_of(db,
                               "WITH RECURSIVE up (id) AS (SELECT $1 UNION SELECT name FROM tokens"
                               " JOIN up USING (id)) SELECT COUNT(*) FROM up",
                               DB_ARGS(DB_TEXT("f"))),
                     2);
    assert_int_equal(number_of(db, "SELECT SUM(created_at) FROM tokens", DB_NO_ARGS), 189);
    assert_int_equal(number_of(db, "SELECT SUM(created_at) FROM teams", DB_NO_ARGS), 0);
}

static void text_that_is_not_utf8_matches_nothing_else(void **state)
{
    static const char *const texts[] = {"a\xff", "a\xc3", "\xed\xa0\x80z", "\xc0\xa1",
                                        "a\xf4\x90\x80\x80"};
    auto_store store = open_store();
    add_team(store, "a");
    for (EACH(it, texts)) {
        auto_db db = store_read(store);
        struct team team;
        assert_int_equal(db_get_by_key(db, &team_table, *it, &team, &err), 0);
    }
    /* As when a text was cut to fit. */
    add_team(store, "caf\xc3");
    assert_int_equal(count_teams(store), 2);
}

static void a_reader_that_begins_sees_one_moment(void **state)
{
    auto_store store = open_store();
    auto_db db = store_read(store);
    assert_ok(db_run(db, "BEGIN", DB_NO_ARGS, &err));
    assert_int_equal(number_of(db, "SELECT COUNT(*) FROM teams", DB_NO_ARGS), 0);
    add_team(store, "a");
    assert_int_equal(number_of(db, "SELECT COUNT(*) FROM teams", DB_NO_ARGS), 0);
    db_release(&db);
    assert_int_equal(count_teams(store), 1);
}

static int refuse_with_a_team(struct db *db, void *context, struct error *failure)
{
    int found = db_run(db, "SELECT 1 FROM teams WHERE id = $1", DB_ARGS(DB_TEXT(context)), failure);
    return found > 0 ? fail(failure, 503, "fenced", "it is there") : found;
}

static void a_guard_stops_writers_but_not_those_aside(void **state)
{
    char fence[] = "fence";
    auto_store store = open_store();
    store_set_guard(store, refuse_with_a_team, fence);
    add_team(store, fence);
    assert_null(store_begin(store, &err));
    assert_string_equal(err.code, "fenced");

    auto_db db = store_reserved(store);
    assert_ok(db_insert(db, &team_table, &(struct team){"a", "a"}, &err));
    db_release(&db);
    assert_int_equal(count_teams(store), 2);
    db = store_aside(store);
    assert_ok(db_run(db, "DELETE FROM teams", DB_NO_ARGS, &err));
    db_release(&db);
    add_team(store, "b");
    assert_int_equal(count_teams(store), 1);
}

#define RACERS 4
#define ROUNDS 20

static atomic_int racers_failed;

/* Names each team after the count, so two that read the same count collide. */
static void *race(void *shared)
{
    struct error failure;
    auto_store own = shared ? NULL : store_open(location, &failure);
    struct store *store = shared ? shared : own;
    int result = store ? 0 : -1;
    for (int i = 0; i < ROUNDS && result == 0; i++) {
        auto_db db = store_begin(store, &failure);
        int64_t count;
        if (!db || db_number(db, "SELECT COUNT(*) FROM teams", DB_NO_ARGS, &count, &failure) < 0 ||
            db_run(db, "INSERT INTO teams VALUES ($1, $1, 0)",
                   DB_ARGS(DB_TEXT(PATH("%d", (int)count))), &failure) < 0 ||
            db_commit(db, &failure) < 0)
            result = -1;
    }
    racers_failed += result < 0;
    return NULL;
}

/* Returns how many failed. Without a store to share, each opens its own, as a node does. */
static int run_racers(struct store *shared)
{
    pthread_t threads[RACERS];
    racers_failed = 0;
    for (EACH(it, threads))
        assert_ok(thread_start(race, shared, it));
    for (EACH(it, threads))
        pthread_join(*it, NULL);
    return racers_failed;
}

static void writers_take_turns(void **state)
{
    auto_store store = open_store();
    assert_int_equal(run_racers(store), 0);
    assert_int_equal(count_teams(store), RACERS * ROUNDS);
}

static void nodes_migrate_and_write_at_once(void **state)
{
    assert_int_equal(run_racers(NULL), 0);
    auto_store store = open_store();
    assert_int_equal(count_teams(store), RACERS * ROUNDS);
}

static void a_failed_statement_fails_the_commit(void **state)
{
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    assert_ok(db_insert(db, &team_table, &(struct team){"a"}, &err));
    assert_int_equal(db_insert(db, &team_table, &(struct team){"a"}, &err), -1);
    assert_int_equal(db_commit(db, &err), -1);
    db_release(&db);
    assert_int_equal(count_teams(store), 0);
}

static void commits_are_synchronous_whatever_the_default(void **state)
{
    auto_store store = open_store();
    auto_db db = store_begin(store, &err);
    assert_true(number_of(db,
                          "SELECT setting = 'on' AND reset_val = 'off' FROM pg_settings"
                          " WHERE name = 'synchronous_commit'",
                          DB_NO_ARGS));
}

static void a_restart_is_noticed_only_while_it_lasts(void **state)
{
    auto_store store = open_store();
    assert_int_equal(count_teams(store), 0);
    postgres_stop();
    postgres_start();
    add_team(store, "a");
    assert_int_equal(count_teams(store), 1);

    auto_db db = store_begin(store, &err);
    assert_ok(db_insert(db, &team_table, &(struct team){"b", "b"}, &err));
    postgres_stop();
    assert_int_equal(db_insert(db, &team_table, &(struct team){"c", "c"}, &err), -1);
    assert_string_equal(err.code, DB_UNAVAILABLE);
    assert_int_equal(find_project(store, "any"), -1);
    assert_int_equal(err.status, 503);
    postgres_start();
    /* The rest of a transaction must not run on a new connection. */
    assert_int_equal(db_insert(db, &team_table, &(struct team){"d", "d"}, &err), -1);
    assert_int_equal(db_commit(db, &err), -1);
    db_release(&db);

    postgres_stop();
    assert_int_equal(run_racers(store), RACERS);
    postgres_start();
    assert_int_equal(store_outages(store), 1);
    assert_int_equal(count_teams(store), 1);
}

static void a_silent_writer_loses_its_turn(void **state)
{
    auto_store silent = open_store();
    auto_store other = open_store();
    auto_db db = store_begin(silent, &err);
    assert_ok(db_insert(db, &team_table, &(struct team){"a", "a"}, &err));
    add_team(other, "b");
    assert_int_equal(db_commit(db, &err), -1);
    assert_string_equal(err.code, DB_UNAVAILABLE);
    assert_int_equal(count_teams(other), 1);
}

static void no_message_has_the_password(void **state)
{
    static const char *const passwords[] = {"hunter2", "x@hunter2", "hunter2/x", "hunter2%zz",
                                            "hunter2?x"};
    for (EACH(it, passwords)) {
        assert_null(
            store_open(PATH("postgres://user:%s@/name?host=%s", *it, (char *)*state), &err));
        check(!strstr(err.message, "hunter2"), "%s", err.message);
    }
}

static int use_sqlite(void **state)
{
    driver = &sqlite_driver;
    location = "store.db";
    return scratch_enter(state);
}

static int use_postgres(void **state)
{
    driver = &postgres_driver;
    location = postgres_empty_database();
    return scratch_enter(state);
}

static void skipped_without_postgres(void **state)
{
    check(!getenv("CI"), "PostgreSQL is not installed");
    skip();
}

#define ON(database, test)                                                                         \
    {                                                                                              \
#database ": " #test, test, use_##database, scratch_leave                                  \
    }
#define TESTS_FOR_BOTH(database)                                                                   \
    ON(database, the_schema_has_every_column), ON(database, rows_survive_reopening),               \
        ON(database, a_later_version_is_refused),                                                  \
        ON(database, version_4_trusts_no_earlier_disk_but_images_that_were_made_here),             \
        ON(database, only_committed_rows_are_seen),                                                \
        ON(database, pages_hold_each_row_once_despite_ties),                                       \
        ON(database, a_cursor_outlives_its_row), ON(database, bad_cursors_are_refused),            \
        ON(database, a_key_is_unique), ON(database, text_compares_by_bytes),                       \
        ON(database, values_need_no_column_to_have_a_type),                                        \
        ON(database, text_that_is_not_utf8_matches_nothing_else),                                  \
        ON(database, a_reader_that_begins_sees_one_moment),                                        \
        ON(database, a_guard_stops_writers_but_not_those_aside), ON(database, writers_take_turns)

int main(void)
{
    const struct CMUnitTest on_sqlite[] = {TESTS_FOR_BOTH(sqlite),
                                           ON(sqlite, another_kind_of_file_is_left_alone)};
    const struct CMUnitTest on_postgres[] = {
        TESTS_FOR_BOTH(postgres),
        ON(postgres, nodes_migrate_and_write_at_once),
        ON(postgres, a_failed_statement_fails_the_commit),
        ON(postgres, commits_are_synchronous_whatever_the_default),
        ON(postgres, a_restart_is_noticed_only_while_it_lasts),
        ON(postgres, a_silent_writer_loses_its_turn),
        ON(postgres, no_message_has_the_password),
    };
    const struct CMUnitTest without[] = {TEST(skipped_without_postgres)};
    int failed = cmocka_run_group_tests(on_sqlite, NULL, NULL);
    if (!postgres_find())
        return failed + cmocka_run_group_tests(without, NULL, NULL);
    return failed + cmocka_run_group_tests(on_postgres, postgres_set_up, postgres_tear_down);
}
