__thread int shared = 100, shared_table[4] = {1, 2, 3, 4};

int *address_of_shared(void) { return &shared; }
