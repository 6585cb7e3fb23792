#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

extern char **environ;
const void *const taken_in_c[] = {puts, strlen, cbrtf, &stdout, &environ, &tzname[1]};
