#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It allocates nothing, so an allocator may use it. */
#define CHECK(condition) \
  ((condition) ? (void)0 : (void)(write(2, "failed: " #condition "\n", sizeof #condition + 8), _exit(1)))
