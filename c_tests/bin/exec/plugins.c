// Takes pairs of an API and a plug-in made from host.c. It opens all the plug-ins, and then has each use its API.
#include <dlfcn.h>

int main(int argc, char **argv) {
  void *plugins[argc];
  for (int i = 2; i < argc; i += 2)
    if (!(plugins[i] = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL))) return 1;
  for (int i = 2; i < argc; i += 2) ((void (*)(const char *))dlsym(plugins[i], "compile_and_call"))(argv[i - 1]);
}
