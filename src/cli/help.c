/* --help and the manual page: two renderings of the verbs' tables. */
#include "cli/help.h"

#include "base/text.h"
#include "cli/connection.h"
#include "config/service.h"

#define HELP_COLUMN 32

/* Returns false if another flag of the verb has taken its name. */
static bool spell_flag(const struct flag *const *tables, const struct flag *flag, struct buf *out)
{
    buf_clear(out);
    if (flag->letter && args_find_flag(tables, PATH("-%c", flag->letter)) == flag)
        buf_printf(out, "-%c, ", flag->letter);
    buf_printf(out, "--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    return args_find_flag(tables, PATH("--%s", flag->name)) == flag;
}

static void spell_usage(const struct verb *verb, const char *title, struct buf *out)
{
    buf_printf(out, "%s%s [FLAGS]%s%s", title, verb->verbs ? " VERB" : "", verb->words ? " " : "",
               verb->words ? verb->words : "");
}

static void spell_description(const struct verb *verb, struct buf *out)
{
    buf_printf(out, "%s.\n%s", verb->summary, verb->details ? verb->details : "");
    if (verb->aliases[0])
        buf_printf(out, "Also called %s%s.\n", verb->aliases[0],
                   verb->aliases[1] ? PATH(" or %s", verb->aliases[1]) : "");
}

static void print_verbs(FILE *out, const struct verb *group, const char *title)
{
    int width = 0;
    for (const struct verb *const *verb = group->verbs; *verb; verb++)
        width = MAX(width, (int)strlen((*verb)->name));
    for (const struct verb *const *verb = group->verbs; *verb; verb++)
        fprintf(out, "  %-*s  %s\n", width, (*verb)->name, (*verb)->summary);
    fprintf(out, "\n`%s VERB --help` explains a verb.\n", title);
}

void help_print(FILE *out, const struct verb *verb, const char *title)
{
    auto_buf text = {0};
    spell_usage(verb, title, &text);
    buf_add_text(&text, "\n\n");
    spell_description(verb, &text);
    fprintf(out, "Usage: %s\n", text.data);
    if (verb->verbs) {
        print_verbs(out, verb, title);
        return;
    }
    struct flag_tables tables = verb_flags(verb);
    for (const struct flag *const *table = tables.items; *table; table++) {
        for (const struct flag *flag = *table; flag->name; flag++) {
            if (!spell_flag(tables.items, flag, &text))
                continue;
            int width = fprintf(out, "%*s%s", text.data[1] == '-' ? 6 : 2, "", text.data);
            fprintf(out, "%*s%s\n", MAX(HELP_COLUMN - width, 2), "", flag->help);
        }
    }
}

/* Prints `request` as it is, and then `text` so that roff takes none of it for markup. */
static void roff(const char *request, const char *text)
{
    fputs(request, stdout);
    char last = '\n';
    for (; *text; last = *text++) {
        if (last == '\n' && *text == '.')
            fputs("\\&", stdout);
        const char *special = strchr("\\-'`\"", *text);
        if (!special)
            putchar(*text);
        else if (*text == '\\' || *text == '-')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else
            printf("\\(%s", *text == '\'' ? "aq" : (*text == '`' ? "ga" : "dq"));
    }
    if (last != '\n')
        putchar('\n');
}

static void roff_flags(const struct flag *const *tables, const struct flag *table)
{
    auto_buf spelling = {0};
    for (const struct flag *flag = table; flag->name; flag++) {
        if (spell_flag(tables, flag, &spelling)) {
            roff(".TP\n.B ", spelling.data);
            roff("", flag->help);
        }
    }
}

static void roff_verbs(const struct verb *group, const char *group_title)
{
    for (const struct verb *const *it = group->verbs; *it; it++) {
        const struct verb *verb = *it;
        const char *title = PATH("%s %s", group_title, verb->name);
        auto_buf usage = {0};
        auto_buf description = {0};
        spell_usage(verb, title, &usage);
        spell_description(verb, &description);
        roff(".SS ", usage.data);
        roff("", description.data);
        struct flag_tables tables = verb_flags(verb);
        for (size_t i = 0; i < VERB_TABLES_MAX && verb->flags[i]; i++)
            roff_flags(tables.items, verb->flags[i]);
        if (verb->verbs)
            roff_verbs(verb, title);
    }
}

static void roff_section(const char *title, const char *const (*entries)[2])
{
    roff(".SH ", title);
    for (; **entries; entries++) {
        roff(".TP\n.B ", (*entries)[0]);
        roff("", (*entries)[1]);
    }
}

static void print_settings_page(void)
{
    puts(".TH SANDLOT.CONF 5 \"\" \"sandlot " SANDLOT_VERSION "\"\n.nh\n.ad l");
    roff(".SH NAME\n", "sandlot.conf - the settings of Sandlot's daemon");
    roff(".SH SYNOPSIS\n", SERVICE_CONFIG);
    roff(".br\n", "$SANDLOT_HOME/sandlot.conf");
    roff(
        ".SH DESCRIPTION\n",
        "Each line is KEY = VALUE, or a comment that begins with #. Only the host's service reads\n"
        "the first file. The second wins over it, a variable such as SANDLOT_POOL_SIZE over both,\n"
        "and a flag of `sandlot serve` over all. A change takes a restart of the daemon, which\n"
        "leaves sandboxes running. Sizes and times need a unit, as in 64G and 10m.");
    puts(".SH SETTINGS");
    for (const struct flag *flag = setting_flags; flag->name; flag++) {
        roff(".TP\n.B ", PATH("%s = %s", flag->name, flag->value));
        roff("", flag->help);
    }
    roff(".SH SEE ALSO\n", "sandlot(1), sandlot.service(8)");
}

static void print_program_page(void)
{
    static const char *const exit_codes[][2] = {
        {"1", "A verb that runs no command failed."},
        {"2", "There is a mistake on the command line."},
        {"125", "Sandlot could not run the command, or lost its output."},
        {"126", "The command cannot be executed."},
        {"127", "The command was not found."},
        {"others", "The command's own, or 128 + n if signal n ended it."},
        {0},
    };
    static const char *const variables[][2] = {
        {"SANDLOT_HOME",
         "Holds sandboxes, tokens, the login and sandlot.conf "
         "($XDG_DATA_HOME/sandlot; for root, " SERVICE_HOME " where the service is set up)."},
        {"SANDLOT_CACHE", "Holds what can be rebuilt ($XDG_CACHE_HOME/sandlot)."},
        {"NO_COLOR", "Turns colour off."},
        {0},
    };
    puts(".TH SANDLOT 1 \"\" \"sandlot " SANDLOT_VERSION "\"\n.nh\n.ad l");
    roff(".SH NAME\n", "sandlot - run untrusted code in microVMs");
    roff(".SH SYNOPSIS\n.B sandlot\n", "VERB [FLAGS] [ARG...]");
    roff(
        ".SH DESCRIPTION\n",
        "Sandlot is a self-hosted Vercel Sandbox. Verbs talk to the server of `sandlot login`, or\n"
        "else to the local daemon, which they start if need be. Those that do take these flags:");
    const struct flag *shared[] = {token_flags, scope_flags, NULL};
    for (size_t i = 0; shared[i]; i++)
        roff_flags(shared, shared[i]);
    puts(".SH VERBS");
    roff_verbs(&verb_root, verb_root.name);
    roff_section("EXIT STATUS", exit_codes);
    roff_section("ENVIRONMENT", variables);
    roff(".SH SEE ALSO\n", "sandlot.conf(5), sandlot.service(8)");
}

static int print_manual(const struct home *home, const struct args *args, struct error *err)
{
    const char *page = args->word_count ? args->words[0] : "sandlot";
    if (text_equal(page, "sandlot"))
        print_program_page();
    else if (text_equal(page, "sandlot.conf"))
        print_settings_page();
    else
        return fail_usage(err, "the page must be sandlot or sandlot.conf, not \"%s\"", page);
    return 0;
}

const struct verb verb_man = {
    .name = "man",
    .words = "[sandlot.conf]",
    .summary = "Print the manual page, or that of the settings",
    .details = "Read it with: sandlot man | man -l -\n",
    .max_words = 1,
    .local = true,
    .run = print_manual,
};
