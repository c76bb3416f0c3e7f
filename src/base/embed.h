/* Files that are built into the program. meson.build gives the assembler its search path. */
#pragma once

#include "base/bytes.h"
/* Empty, but rewritten when one of the files changes, so that its includers are built again. */
#include "embedded-files.h"

/* Defines `static struct bytes name(void)`. */
#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name "_begin: .incbin \"" file "\"\n" #name                  \
            "_end:\n.popsection");                                                                 \
    extern const uint8_t name##_begin[] __attribute__((visibility("hidden")));                     \
    extern const uint8_t name##_end[] __attribute__((visibility("hidden")));                       \
    static struct bytes name(void)                                                                 \
    {                                                                                              \
        return bytes_of(name##_begin, (uintptr_t)name##_end - (uintptr_t)name##_begin);            \
    }
