#include "dashboard/files.h"

#include "base/text.h"
#include "dashboard/table.h"

/* The one Trusted Types policy lets xterm.js empty an element, and nothing more. */
const char web_file_headers[] =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types default\r\n"
    "Cross-Origin-Opener-Policy: same-origin\r\n"
    "Cross-Origin-Resource-Policy: same-origin\r\n"
    "Referrer-Policy: same-origin\r\n"
    "X-Frame-Options: DENY\r\n";

bool web_file_find(const char *name, struct web_file *ret)
{
    for (const struct named_web_file *row = web_files; row->name; row++) {
        if (text_equal(row->name, name)) {
            *ret = row->file;
            return true;
        }
    }
    return false;
}
