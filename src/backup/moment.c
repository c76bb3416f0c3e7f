#include "backup/moment.h"

#include <sys/stat.h>

#include "backup/format.h"
#include "backup/running.h"
#include "base/text.h"
#include "storage/images.h"
#include "storage/layers_pins.h"
#include "store/copy.h"

#define FOLDER_PREFIX "backup_"

/* Of all rows at once, so only the column that is needed. */
static const struct db_column file_column = {"file", DB_SHORT_TEXT, 0, ID_SIZE};
static const struct db_table layer_file_table = {"layers", ID_SIZE, &file_column, 1};

static int hold_layers(struct moment *moment, struct db *db, struct error *err)
{
    int result = db_list(db, &layer_file_table, "", DB_NO_ARGS, &moment->layer_files, err);
    HOLD(&pins_lock);
    for (size_t i = 0; i < moment->layer_files.count; i++)
        pin_add(db_rows_at(&moment->layer_files, i));
    return result;
}

static int hold_images(struct moment *moment, struct db *db, struct error *err)
{
    auto_rows rows = {0};
    if (db_list(db, &image_table, "", DB_NO_ARGS, &rows, err) < 0)
        return -1;
    moment->images = must(calloc(rows.count + 1, sizeof *moment->images));
    for (size_t i = 0; i < rows.count; i++) {
        const struct image *row = db_rows_at(&rows, i);
        if (image_use_begin(moment->core, row->digest, &moment->images[moment->image_count++],
                            err) < 0)
            return -1;
    }
    return 0;
}

/*
 * A file goes only after the commit that deletes its row. So while no commit can happen, every row
 * has its file, and the holds are in time. The copying itself holds up no writer.
 */
static int copy_store(struct moment *moment, const char *path, struct error *err)
{
    struct core *core = moment->core;
    auto_db db = store_begin(core->store, err);
    auto_store_view view =
        db ? store_view_open(PATH("%s/" STORE_FILE, core->host.home.state), err) : NULL;
    if (!view || hold_layers(moment, db, err) < 0 || hold_images(moment, db, err) < 0)
        return -1;
    moment->time = epoch_ms();
    db_release(&db);
    return store_view_save(view, path, err);
}

int moment_take(struct core *core, json_t *warnings, struct moment *ret, struct error *err)
{
    auto_json *seen = must(json_object());
    if (running_seal(core, seen, warnings, err) < 0)
        return -1;

    char name[ID_SIZE];
    id_generate(FOLDER_PREFIX, name);
    ret->core = core;
    path_format(ret->folder, "%s/%s", core->host.home.state, name);
    if (mkdir(ret->folder, 0700) < 0)
        return fail_internal(err, "create %s: %m", ret->folder);
    const char *path = PATH("%s/" STORE_FILE, ret->folder);
    if (copy_store(ret, path, err) < 0 || !(ret->store = store_open(path, err)) ||
        running_end_in_copy(core, ret->store, seen, ret->time, err) < 0)
        return -1;

    /* Only the main file goes into the backup. */
    int64_t is_busy;
    auto_db db = store_read(ret->store);
    if (db_number(db, "PRAGMA wal_checkpoint(TRUNCATE)", DB_NO_ARGS, &is_busy, err) < 0)
        return -1;
    return is_busy ? fail_internal(err, "another program is using %s", path) : 0;
}

void moment_release(struct moment *moment)
{
    if (!moment->core)
        return;
    store_close(&moment->store);
    dir_remove(moment->folder);
    for (size_t i = 0; i < moment->layer_files.count; i++)
        pin_drop(moment->core, db_rows_at(&moment->layer_files, i));
    db_rows_free(&moment->layer_files);
    for (size_t i = 0; i < moment->image_count; i++)
        image_use_end(&moment->images[i]);
    free(moment->images);
}

void moments_sweep(const struct home *home)
{
    auto_strings names = {0};
    dir_list(home->state, &names);
    for (size_t i = 0; i < names.count; i++)
        if (id_is_valid(FOLDER_PREFIX, names.items[i]))
            dir_remove(PATH("%s/%s", home->state, names.items[i]));
}
