#include "cli/args.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/suggest.h"

void args_free(struct args *args)
{
    free(args->flags);
    free(args->words);
    *args = (struct args){0};
}

const struct flag *args_find_flag(const struct flag *const *tables, const char *spelling)
{
    const char *name = text_after(spelling, "--");
    for (; *tables; tables++)
        for (const struct flag *flag = *tables; flag->name; flag++)
            if (name ? text_equal(flag->name, name)
                     : strlen(spelling) == 2 && spelling[1] == flag->letter)
                return flag;
    return NULL;
}

static int fail_unknown(const struct flag *const *tables, const char *spelling, struct error *err)
{
    struct suggestion nearest = {.typed = spelling + strspn(spelling, "-")};
    for (; *tables; tables++)
        for (const struct flag *flag = *tables; flag->name; flag++)
            suggestion_offer(&nearest, flag->name);
    return fail_usage(err, "unknown flag %s%s", spelling, suggestion_text(&nearest, "--"));
}

static void add_flag(struct args *args, const struct flag *flag, const char *value)
{
    args->flags = must(reallocarray(args->flags, args->flag_count + 1, sizeof *args->flags));
    args->flags[args->flag_count++] = (struct given_flag){flag, value};
}

/* Letters that take no value may share a dash, as in -it. */
static bool parse_letters(const char *text, const struct flag *const *tables, struct args *args)
{
    for (const char *letter = text + 1; *letter; letter++) {
        const struct flag *flag = args_find_flag(tables, (char[]){'-', *letter, '\0'});
        if (!flag || flag->value)
            return false;
        add_flag(args, flag, "");
    }
    return true;
}

/* Moves `*argv` on if the value is the next argument. */
static int parse_flag(char ***argv, const struct flag *const *tables, struct args *args,
                      struct error *err)
{
    const char *text = **argv;
    int len = (int)strcspn(text, "=");
    const char *spelling = PATH("%.*s", MIN(len, 100), text);
    const struct flag *flag = args_find_flag(tables, spelling);
    const char *value = text[len] ? text + len + 1 : NULL;
    if (!flag)
        return parse_letters(text, tables, args) ? 0 : fail_unknown(tables, spelling, err);
    if (!flag->value && value)
        return fail_usage(err, "%s takes no value", spelling);
    if (flag->value && !value) {
        if (!(*argv)[1] || text_equal((*argv)[1], "--"))
            return fail_usage(err, "%s needs a value: %s", text, flag->value);
        value = *++*argv;
    }
    add_flag(args, flag, value ? value : "");
    return 0;
}

int args_parse(char **argv, const struct flag *const *tables, size_t last_own_word,
               struct args *ret, struct error *err)
{
    size_t count = 0;
    while (argv[count])
        count++;
    *ret = (struct args){.words = must(calloc(count + 1, sizeof *ret->words))};
    for (bool ours = true; *argv; argv++) {
        if (ours && text_equal(*argv, "--")) {
            ours = false;
        } else if (ours && (*argv)[0] == '-' && (*argv)[1]) {
            if (parse_flag(&argv, tables, ret, err) < 0)
                return -1;
        } else {
            ret->words[ret->word_count++] = *argv;
            ours &= ret->word_count != last_own_word;
        }
    }
    return 0;
}

const char *args_value(const struct args *args, const char *name)
{
    for (size_t i = args->flag_count; i-- > 0;)
        if (text_equal(args->flags[i].flag->name, name))
            return args->flags[i].value;
    return NULL;
}
