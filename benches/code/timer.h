/* What a driver gives to a benchmark, and what support.c gives to it. A driver calls the code that is measured. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sets up the workload of that name. */
void prepare(const char *name);
/* Does the same work each time, in a few milliseconds. Only this is timed. */
void step(void);
/* Checks what the last step left. */
void check(void);

/* Ends the program with a message unless the condition holds. */
void require(int condition, const char *what);
/* The same sequence in every run. */
uint32_t next_random(void);

#ifdef __cplusplus
}
#endif
