/*
 * C tests. A test program lists its tests with --list, and runs the one that it is given the name
 * of, so each starts with a fresh driver. tests/run drives them.
 */
#ifndef TESTS_TEST_H
#define TESTS_TEST_H

#include <stdio.h>
#include <stdlib.h>

#include "core/driver/driver.h"

void test_register(const char *name, void (*function)(void));

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_register(#name, name);                                                                \
    }                                                                                              \
    static void name(void)

_Noreturn void test_fail(const char *file, int line, const char *format, ...) HWS_PRINTF(3);
_Noreturn void test_skip(const char *reason);
void test_equal(const char *file, int line, const char *text, int64_t value, int64_t expected);

#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))
#define EQUAL(value, expected) test_equal(__FILE__, __LINE__, #value, value, expected)
#define OK(call) EQUAL(call, 0)

/* Collects messages. SAID() checks that one since the last SAID() had this text in it. */
extern const HwsLog test_log;
bool test_said(const char *text);
#define SAID(text) CHECK(test_said(text))

/* Seeded, so every run sees the same numbers. */
uint32_t test_random(uint32_t *state);

bool on_simulator(void);
void need_simulator(void);

/* Any function of libcuda, for a cast to its type. */
void *test_driver_function(const char *name);

/* The simulator's hwsim_count() and hwsim_fail(). */
int64_t sim_count(const char *what);
void sim_fail(const char *what);

/*
 * Run scenario once for each driver call that it makes, in a child, with that call failing. It
 * returns 0, having checked its results, or an error. Either way nothing may be left behind.
 */
void fail_each_call(int (*scenario)(void));

#endif
