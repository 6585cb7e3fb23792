// A definition of the default version answers to the plain name.
__asm__(".symver second_edition, own_versioned@@SECOND");
int second_edition(void) { return 2; }
