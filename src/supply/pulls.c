#include "supply/pulls.h"

#include <strings.h>

#include "base/text.h"
#include "firewall/vault.h"
#include "registry/credentials.h"
#include "registry/fetch.h"
#include "supply/blueprints.h"
#include "supply/pool.h"

struct pull {
    struct core *core;
    struct job *job;
    struct pull_wish wish;
    json_t *credentials, *root_config; /* the wish's own */
    int archive_fd;
    struct image_name name;
};

int pull_check_space(const struct core *core, int64_t bytes, struct error *err)
{
    struct disk_space space;
    if (dir_space(core->host.home.state, &space) < 0)
        return fail_internal(err, "measure the free disk: %m");
    if (space.available - bytes < core->host.settings.disk_reserve)
        return fail(err, 429, "no_capacity",
                    "the host's disk has no room for it beside disk-reserve");
    return 0;
}

static int on_download(void *context, int64_t done, int64_t total, struct error *err)
{
    struct pull *pull = context;
    job_report(pull->job, (struct progress){"downloading", done, total});
    return pull_check_space(pull->core, total - done, err);
}

static int on_build(void *context, const struct oci_progress *progress, struct error *err)
{
    struct pull *pull = context;
    const char *stage = text_equal(progress->step, "unpacking") ? "unpacking" : "building";
    job_report(pull->job, (struct progress){stage, progress->done, progress->total});
    return pull_check_space(pull->core, 0, err);
}

static void begin_output(struct pull *pull, struct image_output *output)
{
    job_report(pull->job, (struct progress){"unpacking"});
    image_output_begin(pull->core, output);
    output->options.on_progress = on_build;
    output->options.context = pull;
    if (pull->wish.target.kind == TARGET_MANAGED) {
        struct managed_layout layout = managed_layout(&pull->wish.target.name);
        output->options.managed_user = layout.user;
        output->options.managed_cwd = layout.cwd;
    }
}

/* The template is begun here, so that it is made even if whoever asked has stopped waiting. */
static int conclude(struct pull *pull, const char *source_digest, const struct image_use *image,
                    struct error *err)
{
    if (image_name_store(pull->core, &pull->wish.target, pull->wish.by_operator, source_digest,
                         image, &pull->name, err) < 0)
        return -1;
    struct error ignored;
    struct shape shape =
        shape_for(pull->core, image->row.digest, pull->wish.vcpus, pull->wish.isolation);
    struct job *template = blueprint_begin(pull->core, &shape, &ignored);
    job_leave(&template);
    return 0;
}

static json_t *find_secret(struct core *core, const char *project_id, const char *host,
                           struct error *err)
{
    auto_json *secrets = vault_open(core, project_id, err);
    const char *domain = PATH("%.*s", (int)strcspn(host, ":"), host), *name;
    json_t *secret;
    json_object_foreach (secrets, name, secret) {
        const json_t *domains = json_object_get(secret, "domains");
        for (size_t i = 0; i < json_array_size(domains); i++)
            if (strcasecmp(json_text_at(secret, "header"), "authorization") == 0 &&
                pattern_matches(json_string_value(json_array_get(domains, i)), domain))
                return JSON("{ss+}", "authorization", json_text_at(secret, "prefix"),
                            json_text_at(secret, "value"));
    }
    return secrets ? json_null() : NULL;
}

/* The logins of the daemon's user are the operator's, and never serve a project's own pull. */
static json_t *choose_credentials(const struct pull *pull, const char *host, struct error *err)
{
    const char *project_id = pull->wish.target.project_id;
    bool by_operator = pull->wish.by_operator;
    if (pull->credentials && (*project_id || by_operator))
        return json_incref(pull->credentials);
    json_t *found = *project_id ? find_secret(pull->core, project_id, host, err) : json_null();
    return json_is_null(found) && (!*project_id || by_operator) ? credentials_for_host(host, err)
                                                                : found;
}

/* Returns 1 if the name has that manifest's image already. */
static int use_if_current(struct pull *pull, const struct digest *digest, struct image_use *ret,
                          struct error *err)
{
    struct image_name name;
    int found = image_name_find(pull->core, &pull->wish.target, &name, err);
    if (found <= 0 || !text_equal(name.source_digest, digest->hex))
        return MIN(found, 0);
    return image_use_begin(pull->core, name.digest, ret, err) == 0 &&
           image_check_file(ret, err) == 0;
}

static int build_from(struct pull *pull, struct fetch *fetch, struct image_use *ret,
                      struct error *err)
{
    if (fetch_content(fetch, err) < 0)
        return -1;
    auto_image_output output = {0};
    begin_output(pull, &output);
    auto_json *config =
        oci_build(fetch->layers, fetch->layer_count, fetch->config, &output.options, err);
    return config ? image_install_output(pull->core, &output, config, ret, err) : -1;
}

static int pull_from_registry(struct pull *pull, struct error *err)
{
    struct core *core = pull->core;
    const struct image_target *target = &pull->wish.target;
    const char *host = reference_host(&target->source, &core->image_rules->usual);
    job_report(pull->job, (struct progress){"resolving"});
    auto_json *credentials = choose_credentials(pull, host, err);
    auto_fetch fetch = {
        .transport = image_transport(core, host, pull->wish.by_operator || !*target->project_id),
        .credentials = credentials,
        .usual = &core->image_rules->usual,
        .folder = HOME_IMAGES(&core->host.home),
        .size_limit = core->host.settings.image_size_limit,
        .on_progress = on_download,
        .context = pull,
    };
    if (!credentials || fetch_manifest(&fetch, &target->source, err) < 0)
        return -1;
    auto_image_use image = {0};
    int is_current = use_if_current(pull, &fetch.digest, &image, err);
    if (is_current < 0 || (!is_current && build_from(pull, &fetch, &image, err) < 0))
        return -1;
    return conclude(pull, fetch.digest.hex, &image, err);
}

/* Only an update replaces it. */
static int ensure_built_in(struct pull *pull, struct error *err)
{
    struct host *host = &pull->core->host;
    int found = image_name_find(pull->core, &pull->wish.target, &pull->name, err);
    if (found != 0)
        return MIN(found, 0);
    job_report(pull->job, (struct progress){"building"});
    struct asset built;
    auto_image_use image = {0};
    if (asset_default_image(&host->home, &host->settings, &built, err) < 0)
        return -1;
    /* Another node may have been quicker. */
    found = image_name_find(pull->core, &pull->wish.target, &pull->name, err);
    if (found != 0)
        return MIN(found, 0);
    if (image_install_asset(pull->core, &built, &image, err) < 0)
        return -1;
    return conclude(pull, "", &image, err);
}

static int run_pull(struct job *job, void *context, struct error *err)
{
    struct pull *pull = context;
    const struct image_target *target = &pull->wish.target;
    const char *name = REFERENCE_TEXT(&target->name);
    pull->job = job;
    if (target->kind == TARGET_BUILT_IN)
        return ensure_built_in(pull, err);
    if (target->kind == TARGET_PAST)
        return fail_missing(err, "the image %s is not here, and cannot be pulled", name);
    if (pull_from_registry(pull, err) == 0)
        return 0;
    if (err->status == 400)
        TEXT_COPY(err->code, PULL_ERROR);
    if (target->kind == TARGET_MANAGED)
        return fail_context(err, "pull %s, which stands for %s (managed-images)",
                            REFERENCE_TEXT(&target->source), name);
    return fail_context(err, "pull %s", name);
}

static int run_import(struct job *job, void *context, struct error *err)
{
    struct pull *pull = context;
    pull->job = job;
    auto_image_output output = {0};
    begin_output(pull, &output);
    struct oci_origin origin;
    auto_json *config =
        pull->root_config
            ? oci_build_root(pull->archive_fd, pull->root_config, &output.options, err)
            : oci_build_archive(pull->archive_fd, REFERENCE_TEXT(&pull->wish.target.name),
                                &output.options, &origin, err);
    fd_drop(&pull->archive_fd);
    auto_image_use image = {0};
    if (!config || image_install_output(pull->core, &output, config, &image, err) < 0)
        return fail_context(err, pull->root_config ? "build the image" : "import the archive");
    return conclude(pull, "", &image, err);
}

/* Neither becomes current until the two have booted together. */
static int try_edition(struct pull *pull, const struct edition *edition, struct image_use *image,
                       struct error *err)
{
    struct core *core = pull->core;
    if (image_install_asset(core, &edition->image, image, err) < 0)
        return -1;
    job_report(pull->job, (struct progress){"warming"});
    auto_json *config = row_json(image->row.config);
    struct machine_parts parts = {HOME_IMAGE(&core->host.home, image->row.digest), config,
                                  &edition->kernel};
    struct shape shape = shape_for(core, image->row.digest, 0, ISOLATION_MICROVM);
    auto_blueprint blueprint = {0};
    return host_blueprint(&core->host, &shape, &parts, &blueprint, err);
}

static int run_update(struct job *job, void *context, struct error *err)
{
    struct pull *pull = context;
    struct host *host = &pull->core->host;
    pull->job = job;
    job_report(job, (struct progress){"building"});
    struct edition edition;
    auto_image_use image = {0};
    if (edition_build(&host->home, &host->settings, &edition, err) < 0 ||
        try_edition(pull, &edition, &image, err) < 0 ||
        edition_adopt(&host->home, &edition, err) < 0) {
        edition_discard(&host->home, &edition);
        return fail_context(err, "nothing has changed");
    }
    int result = conclude(pull, "", &image, err);
    /* For the kernel's sake, whichever image it holds. */
    pool_renew(pull->core);
    return result;
}

static void free_pull(void *context)
{
    struct pull *pull = context;
    json_decref(pull->credentials);
    json_decref(pull->root_config);
    fd_drop(&pull->archive_fd);
    free(pull);
}

static struct job *begin(struct core *core, const struct pull_wish *wish, int archive_fd,
                         const char *key, int (*run)(struct job *, void *, struct error *),
                         struct error *err)
{
    struct pull *pull = NEW(struct pull);
    *pull = (struct pull){core,
                          NULL,
                          *wish,
                          json_deep_copy(wish->credentials),
                          json_deep_copy(wish->root_config),
                          archive_fd};
    struct job_spec spec = {
        .kind = JOB_IMAGE,
        .key = key,
        .project_id = wish->target.project_id,
        .ignores_old_failure = wish->is_explicit,
        .run = wish->only_follows ? NULL : run,
        .free_context = free_pull,
        .context = pull,
    };
    return job_join(core, &spec, err);
}

struct job *pull_begin(struct core *core, const struct pull_wish *wish, struct error *err)
{
    const char *key =
        PATH("pull %s %s", wish->target.project_id, REFERENCE_TEXT(&wish->target.name));
    return begin(core, wish, -1, key, run_pull, err);
}

bool pull_had_rights_of(const struct job *job, const struct pull_wish *wish)
{
    const struct pull *pull = job_context(job);
    return pull->wish.by_operator >= wish->by_operator &&
           (!wish->credentials || json_equal(wish->credentials, pull->credentials));
}

struct job *import_begin(struct core *core, const struct pull_wish *wish, int archive_fd,
                         struct error *err)
{
    char key[ID_SIZE];
    id_generate("import_", key);
    return begin(core, wish, archive_fd, key, run_import, err);
}

struct job *update_begin(struct core *core, struct error *err)
{
    struct pull_wish wish = {.by_operator = true, .is_explicit = true};
    if (image_target_parse(core, "", DEFAULT_IMAGE_NAME, &wish.target, err) < 0)
        return NULL;
    return begin(core, &wish, -1, "update", run_update, err);
}

const struct image_name *pull_result(const struct job *job, struct shape *ret_shape)
{
    const struct pull *pull = job_context(job);
    *ret_shape = shape_for(pull->core, pull->name.digest, pull->wish.vcpus, pull->wish.isolation);
    return &pull->name;
}
