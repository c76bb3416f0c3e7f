/* The scripts only ask this program, so they hold for every later version of it. */
#include "cli/completion.h"

#include <stdio.h>

#include "base/text.h"
#include "cli/connection.h"
#include "cli/sandboxes.h"

#define PATIENCE_SECONDS 2

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash",
     "_sandlot() {\n"
     "    local word\n"
     "    COMPREPLY=()\n"
     "    while IFS=$'\\t' read -r word _; do\n"
     "        COMPREPLY+=(\"$word\")\n"
     "    done < <(sandlot " COMPLETE_VERB " \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
     "}\n"
     "complete -o default -F _sandlot sandlot\n"},
    {"zsh",
     "#compdef sandlot\n"
     "_sandlot() {\n"
     "    local -a found\n"
     "    found=(${(f)\"$(sandlot " COMPLETE_VERB " \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
     "    found=(\"${(@)found/$'\\t'/:}\")\n"
     "    _describe sandlot found || { compset -P 1 '-*='; _files }\n"
     "}\n"
     "if [[ $funcstack[1] == _sandlot ]]; then _sandlot; else compdef _sandlot sandlot; fi\n"},
    {"fish", "function __sandlot_complete\n"
             "    set -l words (commandline -opc)\n"
             "    set -l current (commandline -ct)\n"
             "    set -l found (sandlot " COMPLETE_VERB " $words[2..] \"$current\" 2>/dev/null)\n"
             "    string join \\n -- $found\n"
             "    set -q found[1]; and return\n"
             "    set -l parts (string match -r -- '^(-[^=]*=|)(.*)' \"$current\")\n"
             "    string join \\n -- \"$parts[2]\"(__fish_complete_path \"$parts[3]\")\n"
             "end\n"
             "complete -c sandlot -f -a '(__sandlot_complete)'\n"},
};

static void offer(const char *typed, const char *word, const char *description)
{
    if (text_after(word, typed))
        printf("%s\t%s\n", word, description);
}

/* Pressing Tab must neither start a daemon nor hang. */
static void offer_sandboxes(const struct args *args, const char *typed)
{
    struct home home;
    struct error ignored;
    auto_client client = {0};
    if (home_locate(&home, &ignored) < 0 || (open_login(&home, &client, &ignored) <= 0 &&
                                             client_open_local(&home, &client, &ignored) < 0))
        return;
    alarm(PATIENCE_SECONDS);
    if (connect_server(&home, args, &client, &ignored) < 0)
        return;
    auto_buf path = {0};
    buf_add_text(&path, "/v2/sandboxes?limit=1000&sortBy=name");
    if (*typed)
        client_add_query(&path, "namePrefix", typed);
    auto_json *page = client_call(&client, "GET", path.data, NULL, &ignored);
    size_t i;
    json_t *sandbox;
    json_array_foreach (json_object_get(page, "sandboxes"), i, sandbox) {
        const char *name = json_text_at(sandbox, "name");
        if (strlen(name) == strspn(name, SANDBOX_NAME_CHARACTERS))
            offer(typed, name, json_int_at(sandbox, "expiresAt") ? "running" : "stopped");
    }
}

int completion_main(char **words)
{
    if (!words[0])
        return 0;
    char **last = words;
    while (last[1])
        last++;
    const char *typed = TAKE(*last);
    auto_buf title = {0};
    const struct verb *verb = verb_descend(&words, &title);
    struct flag_tables tables = verb_flags(verb);
    CLEANUP(args_free) struct args args = {0};
    struct error ignored;
    /* This fails where a flag's value is due, and the shell then offers files. */
    if (args_parse(words, tables.items, verb->command_word, &args, &ignored) < 0 ||
        (verb->command_word && args.word_count >= verb->command_word))
        return 0;
    if (*typed == '-') {
        for (const struct flag *const *table = tables.items; *table; table++)
            for (const struct flag *flag = *table; flag->name; flag++)
                if (args_find_flag(tables.items, PATH("--%s", flag->name)) == flag)
                    offer(typed, PATH("--%s", flag->name), flag->help);
    } else if (verb->verbs) {
        for (const struct verb *const *it = verb->verbs; *it && args.word_count == 0; it++)
            offer(typed, (*it)->name, (*it)->summary);
    } else if (verb->words && text_after(verb->words, args.word_count ? "NAME..." : "NAME")) {
        offer_sandboxes(&args, typed);
    } else if (verb == &verb_completion) {
        for (size_t i = 0; i < ARRAY_LEN(scripts); i++)
            offer(typed, scripts[i].shell, "shell");
    }
    return 0;
}

static int print_script(const struct home *home, const struct args *args, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
        if (text_equal(scripts[i].shell, args->words[0])) {
            fputs(scripts[i].script, stdout);
            return 0;
        }
    }
    return fail_usage(err, "the shell must be bash, zsh or fish, not \"%s\"", args->words[0]);
}

const struct verb verb_completion = {
    .name = "completion",
    .words = "bash|zsh|fish",
    .summary = "Print a shell's script that completes verbs, flags and sandboxes' names",
    .details = "To try it: source <(sandlot completion bash)\n",
    .min_words = 1,
    .max_words = 1,
    .local = true,
    .run = print_script,
};
