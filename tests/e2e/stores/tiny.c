/*
 * The one program in a stored home's image. It has no C library, so the fixture holds no one
 * else's code.
 *
 *   tiny rm PATH   removes a file
 *   tiny env       prints its variables, and exits with 3
 */
#include <asm/unistd.h>

static long call(long number, long a, const void *b, long c)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

__attribute__((used)) static void run(char **stack)
{
    char **argv = stack + 1;
    if (argv[1][0] == 'r')
        call(__NR_exit, call(__NR_unlink, (long)argv[2], 0, 0) < 0, 0, 0);
    for (char **variable = argv + 3; *variable; variable++) {
        long len = 0;
        while ((*variable)[len])
            len++;
        (*variable)[len] = '\n';
        call(__NR_write, 1, *variable, len + 1);
    }
    call(__NR_exit, 3, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall run");
