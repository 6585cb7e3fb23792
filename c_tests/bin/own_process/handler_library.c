__thread int shared_count;
static __thread int own_count;
/* So that the block is too large for `malloc` to have one put by. */
__thread char padding[8000];

int library_count(void) { return ++own_count; }
