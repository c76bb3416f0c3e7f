#include "cli/args.h"

#include <stdio.h>

#include "base/text.h"

#define HELP_COLUMN 28

void args_free(struct args *args)
{
    free(args->flags);
    free(args->words);
    *args = (struct args){0};
}

/* `spelling` is "--name" or "-n", and `len` long. */
static const struct flag *find_flag(const struct flag *const *tables, const char *spelling,
                                    size_t len)
{
    for (; *tables; tables++)
        for (const struct flag *flag = *tables; flag->name; flag++)
            if (spelling[1] == '-'
                    ? strlen(flag->name) == len - 2 && !strncmp(flag->name, spelling + 2, len - 2)
                    : len == 2 && spelling[1] == flag->letter)
                return flag;
    return NULL;
}

/* Moves `*argv` on if the value is the next argument. */
static int parse_flag(char ***argv, const struct flag *const *tables, struct given_flag *ret,
                      struct error *err)
{
    const char *text = **argv;
    int len = (int)strcspn(text, "=");
    const struct flag *flag = find_flag(tables, text, (size_t)len);
    const char *value = text[len] ? text + len + 1 : NULL;
    if (!flag)
        return fail_usage(err, "unknown flag %.*s", len, text);
    if (!flag->value && value)
        return fail_usage(err, "%.*s takes no value", len, text);
    if (flag->value && !value) {
        if (!(*argv)[1] || text_equal((*argv)[1], "--"))
            return fail_usage(err, "%s needs a value: %s", text, flag->value);
        value = *++*argv;
    }
    *ret = (struct given_flag){flag, value ? value : ""};
    return 0;
}

int args_parse(char **argv, const struct flag *const *tables, size_t last_own_word,
               struct args *ret, struct error *err)
{
    size_t count = 0;
    while (argv[count])
        count++;
    *ret = (struct args){
        .flags = must(calloc(count + 1, sizeof *ret->flags)),
        .words = must(calloc(count + 1, sizeof *ret->words)),
    };
    for (bool ours = true; *argv; argv++) {
        if (ours && text_equal(*argv, "--")) {
            ours = false;
        } else if (ours && (*argv)[0] == '-' && (*argv)[1]) {
            if (parse_flag(&argv, tables, &ret->flags[ret->flag_count], err) < 0)
                return -1;
            ret->flag_count++;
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

void args_print_help(const struct flag *const *tables)
{
    for (; *tables; tables++) {
        for (const struct flag *flag = *tables; flag->name; flag++) {
            int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
            width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
            printf("%*s%s\n", MAX(HELP_COLUMN - width, 1), "", flag->help);
        }
    }
}
