inline thread_local int first, second;
extern __attribute__((visibility("hidden"))) __thread int defined;
void count_up();
