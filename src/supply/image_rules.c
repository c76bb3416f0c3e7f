#include "supply/image_rules.h"

#include "access/access.h"
#include "base/text.h"
#include "http/tcp.h"
#include "supply/image_guard.h"

static void trust(struct image_rules *rules, const char *host, bool is_plain)
{
    if (*host && !json_bool_at(rules->trusted, host))
        json_object_set_new(rules->trusted, host, json_boolean(is_plain));
}

static int load_trusted(struct image_rules *rules, const char *list, struct error *err)
{
    rules->trusted = json_object();
    trust(rules, rules->usual.host, rules->usual.is_plain);
    const char *name;
    json_t *value;
    json_object_foreach (rules->managed, name, value) {
        struct reference source;
        if (reference_parse(json_string_value(value), &rules->usual, &source, err) < 0)
            return -1;
        trust(rules, source.host, false);
    }
    auto_free char *words = must(strdup(list));
    for (char *rest = words, *word; (word = strsep(&rest, ", \t"));) {
        struct registry registry = {0};
        if (*word && (registry_parse(word, &registry, err) < 0 || *registry.prefix))
            return fail_input(err, "trusted-registries: each must be like [http://]host[:port]");
        trust(rules, registry.host, registry.is_plain);
    }
    return 0;
}

static bool is_single_user(const struct settings *settings)
{
    struct tcp_address address;
    struct error ignored;
    return !*settings->public_url && tcp_resolve(settings->listen, &address, &ignored) == 0 &&
           tcp_is_loopback(&address);
}

int image_rules_load(struct core *core, struct error *err)
{
    const struct settings *settings = &core->host.settings;
    struct image_rules *rules = core->image_rules = NEW(struct image_rules);
    if (registry_parse(settings->image_registry, &rules->usual, err) < 0)
        return fail_context(err, "image-registry");
    if (!(rules->managed = managed_load(settings->managed_images, &rules->usual, err)) ||
        load_trusted(rules, settings->trusted_registries, err) < 0)
        return -1;
    struct image_target target;
    if (reference_parse(*settings->default_image ? settings->default_image : DEFAULT_IMAGE_NAME,
                        &rules->usual, &rules->default_name, err) < 0 ||
        image_target_of(core, "", &rules->default_name, &target, err) < 0)
        return fail_context(err, "default-image");
    rules->is_single_user = is_single_user(settings);
    return (rules->guard = image_guard_new(core->uplink, err)) ? 0 : -1;
}

bool image_caller_is_operator(const struct core *core, const struct token *caller)
{
    return token_is_admin(caller) || (*caller->file && core->image_rules->is_single_user);
}

int image_target_of(const struct core *core, const char *project_id, const struct reference *name,
                    struct image_target *ret, struct error *err)
{
    const struct image_rules *rules = core->image_rules;
    *ret = (struct image_target){.name = *name, .kind = TARGET_PULLED, .source = *name};
    if (!managed_reserves(name)) {
        TEXT_COPY(ret->project_id, project_id);
        return 0;
    }
    const char *text = REFERENCE_TEXT(name), *source = json_text_at(rules->managed, text);
    if (!*name->tag) {
        ret->kind = TARGET_PAST;
        return 0;
    }
    if (text_equal(text, DEFAULT_IMAGE_TAGGED) || text_equal(source, DEFAULT_IMAGE_TAGGED)) {
        ret->kind = TARGET_BUILT_IN;
        return reference_parse(DEFAULT_IMAGE_TAGGED, &rules->usual, &ret->name, err);
    }
    if (!*source)
        return fail_missing(err, "this server has no image for %s; managed-images can add one",
                            text);
    ret->kind = TARGET_MANAGED;
    return reference_parse(source, &rules->usual, &ret->source, err);
}

int image_target_parse(const struct core *core, const char *project_id, const char *text,
                       struct image_target *ret, struct error *err)
{
    struct reference name;
    if (reference_parse(text, &core->image_rules->usual, &name, err) < 0)
        return -1;
    return image_target_of(core, project_id, &name, ret, err);
}

struct transport image_transport(const struct core *core, const char *host, bool for_operator)
{
    const json_t *trusted = json_object_get(core->image_rules->trusted, host);
    return (struct transport){
        .proxy = &core->proxy,
        .extra_ca = core->host.settings.extra_ca,
        .allows_plain = json_is_true(trusted),
        .dial = trusted || for_operator ? NULL : image_guard_dial,
        .dial_context = core->image_rules->guard,
    };
}
