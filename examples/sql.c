/* Runs each argument as SQL on an in-memory database, and prints the rows. */
#include <sqlite3.h>
#include <stdio.h>

static int print_row(void *unused, int count, char **values, char **names) {
  (void)unused, (void)names;
  for (int i = 0; i < count; i++) printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < count ? '|' : '\n');
  return 0;
}

int main(int argc, char **argv) {
  sqlite3 *database;
  int status = sqlite3_open(":memory:", &database);
  for (int i = 1; i < argc && status == SQLITE_OK; i++) status = sqlite3_exec(database, argv[i], print_row, NULL, NULL);
  if (status != SQLITE_OK) fprintf(stderr, "%s\n", sqlite3_errmsg(database));
  sqlite3_close(database);
  return status;
}
