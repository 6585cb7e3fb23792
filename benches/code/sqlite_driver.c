/* Fills and indexes a table, then joins, groups, sorts, searches and changes it. */
#include <stddef.h>

#include "sqlite3.h"
#include "timer.h"

enum { ROWS = 10000, GROUPS = 100 };

static sqlite3 *db;

static void execute(const char *sql) { require(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, sql); }

static void expect(long expected, const char *sql) {
  sqlite3_stmt *query;
  require(sqlite3_prepare_v2(db, sql, -1, &query, NULL) == SQLITE_OK, sql);
  require(sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int64(query, 0) == expected, sql);
  sqlite3_finalize(query);
}

/* The column `other` holds the keys in another order. */
static void fill(void) {
  sqlite3_stmt *insert;
  const char *sql = "INSERT INTO t VALUES (?1, ?2, ?3, printf('word %d', ?2))";
  require(sqlite3_prepare_v2(db, sql, -1, &insert, NULL) == SQLITE_OK, sql);
  for (int n = 0; n < ROWS; n++) {
    sqlite3_bind_int(insert, 1, n);
    sqlite3_bind_int(insert, 2, n * 7919 % ROWS);
    sqlite3_bind_int(insert, 3, n % GROUPS);
    require(sqlite3_step(insert) == SQLITE_DONE && sqlite3_reset(insert) == SQLITE_OK, sql);
  }
  sqlite3_finalize(insert);
}

void prepare(const char *name) { require(sqlite3_initialize() == SQLITE_OK, name); }

void step(void) {
  require(sqlite3_open(":memory:", &db) == SQLITE_OK, "opening");
  execute("CREATE TABLE t(key INTEGER PRIMARY KEY, other INTEGER, kind INTEGER, word TEXT); BEGIN");
  fill();
  execute("COMMIT; CREATE INDEX by_word ON t(word)");
  expect(ROWS * (ROWS - 1L) / 2, "SELECT sum(b.other) FROM t a JOIN t b ON b.key = a.other");
  expect(ROWS / GROUPS, "SELECT max(size) FROM (SELECT count(*) size, avg(other) FROM t GROUP BY kind)");
  expect(ROWS - 1 - 5000, "SELECT other FROM t ORDER BY other DESC LIMIT 1 OFFSET 5000");
  expect(ROWS / 10, "SELECT count(*) FROM t WHERE word LIKE 'w%7'");
  for (int n = 0; n < 200; n++) expect(42, "SELECT other FROM t WHERE word = 'word ' || (6 * 7)");
  execute("UPDATE t SET word = upper(word) WHERE kind < 20; DELETE FROM t WHERE kind >= 80");
  expect(ROWS / 5, "SELECT count(*) FROM t WHERE word < 'a'");
  expect(ROWS * 4 / 5, "SELECT count(*) FROM t");
  require(sqlite3_close(db) == SQLITE_OK, "closing");
}

void check(void) { require(sqlite3_memory_used() == 0, "all memory is freed"); }
