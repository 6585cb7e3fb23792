// Nothing refers to this file.
#include <stdio.h>

__attribute__((constructor)) static void start(void) { puts("other start"); }
__attribute__((constructor(200))) static void start_200(void) { puts("start 200"); }
__attribute__((destructor(200))) static void end_200(void) { puts("end 200"); }
__attribute__((destructor)) static void end(void) { puts("other end"); }
