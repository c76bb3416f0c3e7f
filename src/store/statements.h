/* The statements that a connection has prepared, by their text, which never holds a value. */
#pragma once

struct statements {
    void *tree;
};

/* Returns what was added for that text, or NULL. */
void *statements_find(const struct statements *statements, const char *text);
void statements_add(struct statements *statements, const char *text, void *prepared,
                    void (*drop)(void *prepared));
void statements_clear(struct statements *statements);
