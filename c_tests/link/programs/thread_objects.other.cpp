inline thread_local int shared = 5;

int bump_shared() { return ++shared; }
