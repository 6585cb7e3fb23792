#include <stdio.h>

static void early(void) { puts("other preinit"); }
static void start(void) { puts("other ctor"); }
static void end(void) { puts("other dtor"); }
__attribute__((used, section(".preinit_array"))) static void (*preinit)(void) = early;
__attribute__((used, section(".ctors"))) static void (*ctor)(void) = start;
__attribute__((used, section(".dtors"))) static void (*dtor)(void) = end;
