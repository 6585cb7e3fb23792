/* The memory manager and the heap on their own. */
#include "support/test.h"

#include <pthread.h>

enum { PAGE = 4096, R = JITNEY_PROTECTION_READ, RW = R | JITNEY_PROTECTION_WRITE, RX = R | JITNEY_PROTECTION_EXECUTE };

/* `push $42; pop %rax; ret`, or `mov x0, 42; ret`. */
#define RETURN_42 BY_CPU("\x6a\x2a\x58\xc3", "\x40\x05\x80\xd2\xc0\x03\x5f\xd6")
enum { CODE_SIZE = sizeof RETURN_42 - 1 };

static jitney_memory_manager *manager;
static uint64_t base, key;

static uint64_t reserve(int pages) {
  if (!manager) OK(jitney_memory_manager_new(0, &manager));
  OK(jitney_memory_manager_reserve(manager, pages * PAGE, &base));
  return base;
}

static jitney_segment segment(uint64_t address, uint64_t size, int protection, const char *content) {
  return (jitney_segment){address, size, content, strlen(content), protection};
}

/* An action named "x" notes "+x" and "-x". A name with F fails to finalize, and one with D to deallocate. */
static jitney_error *finalize(void *name) {
  note(format("+%s", (char *)name));
  return strchr(name, 'F') ? jitney_error_new(format("finalize %s", (char *)name)) : NULL;
}

static jitney_error *dealloc(void *name) {
  note(format("-%s", (char *)name));
  return strchr(name, 'D') ? jitney_error_new(format("dealloc %s", (char *)name)) : NULL;
}

#define ACTION(name) {finalize, dealloc, name, NULL}

static jitney_error *initialize(jitney_segment only, char *action) {
  return jitney_memory_manager_initialize(manager, &only, 1, &(jitney_action_pair)ACTION(action), 1, &key);
}

static jitney_error *initialize_two(jitney_segment first, jitney_segment second) {
  return jitney_memory_manager_initialize(manager, (jitney_segment[]){first, second}, 2, NULL, 0, &key);
}

static jitney_error *deinitialize(uint64_t which) { return jitney_memory_manager_deinitialize(manager, &which, 1); }
static jitney_error *release(uint64_t which) { return jitney_memory_manager_release(manager, &which, 1); }

TEST(a_region_is_written_protected_and_runs) {
  memset((void *)reserve(300), 0xff, 300 * PAGE);
  OK(initialize_two(segment(base + PAGE, 200 * PAGE + 5, R, "text"), segment(base, 3, RX, "\x6a\x2a\x58")));
  EQUAL(key, base);
  CHECK(!strcmp(permissions((void *)base), "r-xp") && !strcmp(permissions((void *)(base + PAGE)), "r--p"));
  for (size_t i = 4; i < 200 * PAGE + 5; i++) EQUAL(((char *)base)[PAGE + i], 0);
  OK(deinitialize(key));
  OK(initialize(segment(base, PAGE, RX, RETURN_42), "a"));
  EQUAL(((int (*)(void))base)(), 42);
  jitney_memory_manager_free(manager);
  SAME_TEXT(take_notes(), "+a -a");
  SAME_TEXT(permissions((void *)base), "");
}

TEST(a_segment_outside_its_reservation_changes_nothing) {
  char writable[8] = "intact";
  uint64_t unmapped = reserve(1);
  reserve(1);
  OK(release(unmapped));
  FAILS(initialize(segment((uint64_t)writable, 4, RW, "lost"), "a"), INVALID_ARGUMENT, "outside every reservation");
  FAILS(initialize(segment(unmapped, 4, RW, "lost"), "a"), INVALID_ARGUMENT, "outside every reservation");
  FAILS(initialize(segment(base, PAGE + 1, RW, "lost"), "a"), INVALID_ARGUMENT, "ends outside");
  FAILS(initialize(segment(base, -base + 8, RW, "lost"), "a"), INVALID_ARGUMENT, "address space");
  CHECK(!strcmp(writable, "intact") && !*(char *)base && !*take_notes());
}

TEST(a_live_region_cannot_be_overlapped) {
  int protections[] = {RW, RX, R};
  for (size_t i = 0; i < COUNT(protections); i++) {
    OK(initialize(segment(reserve(2) + 16, 5, protections[i], "live"), "live"));
    FAILS(initialize(segment(base + 16, 5, RW, "lost"), "a"), IN_USE, "overlaps");
    FAILS(initialize(segment(base + 100, 5, RW, "lost"), "same page"), IN_USE, "overlaps");
    FAILS(initialize(segment(base + 16, 0, RW, ""), "empty at its key"), IN_USE, "overlaps");
    SAME_TEXT((char *)base + 16, "live");
    OK(deinitialize(base + 16));
    FAILS(deinitialize(base + 16), INVALID_ARGUMENT, "no region");
    OK(initialize(segment(base + 16, 5, RW, "next"), "next"));
    SAME_TEXT((char *)base + 16, "next");
    SAME_TEXT(take_notes(), "+live -live +next");
  }
}

TEST(malformed_requests_are_refused) {
  reserve(2);
  FAILS(jitney_memory_manager_initialize(manager, NULL, 0, NULL, 0, &key), INVALID_ARGUMENT, "no segments");
  FAILS(initialize(segment(base, 3, RW, "long"), "a"), INVALID_ARGUMENT, "more content");
  FAILS(initialize_two(segment(base, 9, RW, "a"), segment(base + 8, 1, RW, "")), INVALID_ARGUMENT, "overlaps another");
  FAILS(initialize_two(segment(base, 8, R, "a"), segment(base + 8, 1, RW, "")), INVALID_ARGUMENT, "shares a page");
  for (int bits = 0; bits < 7; bits += 2) FAILS(initialize(segment(base, 1, bits, "a"), "a"), INVALID_ARGUMENT, "segment");
  FAILS(initialize(segment(base, 1, RW | 8, "a"), "a"), INVALID_ARGUMENT, "unknown bits");
  FAILS(initialize(segment(base, 1, RW | RX, "a"), "a"), INVALID_ARGUMENT, "writable and executable");
  FAILS(jitney_memory_manager_initialize(manager, NULL, 1, NULL, 0, &key), INVALID_ARGUMENT, "'segments' is NULL");
  FAILS(jitney_memory_manager_new(2, &manager), INVALID_ARGUMENT, "unknown bits");
  CHECK(!*(char *)base && !*take_notes());
  /* lli's requests are unrounded, and may have an empty segment at the very end. */
  OK(initialize_two(segment(base, 8, R, "a"), segment(base + 2 * PAGE, 0, RW, "")));
}

TEST(writable_code_needs_the_option) {
  OK(jitney_memory_manager_new(JITNEY_MEMORY_ALLOW_WRITABLE_CODE, &manager));
  OK(initialize(segment(reserve(1), 1, RW | RX, "a"), "a"));
  SAME_TEXT(permissions((void *)base), "rwxp");
}

static void note_freed(void *name) { note(format("free:%s", (char *)name)); }

TEST(a_failed_finalize_action_rolls_back) {
  jitney_segment code = segment(reserve(1), 8, RX, "kept");
  jitney_action_pair actions[] = {ACTION("a"), ACTION("D"), {NULL, dealloc, "b", NULL}, ACTION("F"), {finalize, NULL, "c", note_freed}};
  FAILS(jitney_memory_manager_initialize(manager, &code, 1, actions, COUNT(actions), &key), HOST, "finalize F\ndealloc D");
  SAME_TEXT(take_notes(), "+a +D +F -b -D -a free:c");
  CHECK(!strcmp(permissions((void *)base), "rw-p") && !strcmp((char *)base, "kept"));
  OK(initialize(code, "again"));
}

TEST(batches_go_backwards_and_join_their_errors) {
  uint64_t first = reserve(4), second = reserve(1);
  char *names[] = {"D0", "1", "D2", "3"};
  for (int i = 0; i < 4; i++) OK(initialize(segment(first + (3 - i) * PAGE, 1, RW, ""), names[i]));
  OK(initialize(segment(second, 1, RW, ""), "second"));
  take_notes();
  FAILS(jitney_memory_manager_deinitialize(manager, (uint64_t[]){first + 3 * PAGE, 1, first + PAGE}, 3), HOST,
        "dealloc D2\nno region was initialized at 0x1\ndealloc D0");
  /* Regions go newest first, whatever their addresses. */
  FAILS(jitney_memory_manager_release(manager, (uint64_t[]){first, 1, second}, 3), INVALID_ARGUMENT, "nothing is reserved at 0x1");
  SAME_TEXT(take_notes(), "-D2 -D0 -second -3 -1");
  FAILS(release(first), INVALID_ARGUMENT, "nothing is reserved");
}

TEST(empty_and_impossible_reservations) {
  EQUAL(reserve(0), 0);
  OK(release(0));
  FAILS(release(0), INVALID_ARGUMENT, "nothing is reserved");
  FAILS(jitney_memory_manager_reserve(manager, 1ull << 63, &base), OUT_OF_MEMORY, "9223372036854775808 bytes");
  FAILS(jitney_memory_manager_reserve(manager, UINT64_MAX, &base), OUT_OF_MEMORY, "bytes");
}

static jitney_error *reenter(void *unused) {
  uint64_t own = base;
  FAILS(release(own), IN_USE, "being initialized");
  OK(release(reserve(1)));
  base = own;
  return unused;
}

TEST(actions_may_call_back_and_shutdown_ends_everything) {
  OK(initialize(segment(reserve(1), 1, RW, ""), "D"));
  jitney_segment data = segment(reserve(1), 1, RW, "");
  OK(jitney_memory_manager_initialize(manager, &data, 1, (jitney_action_pair[]){{reenter, NULL, NULL, NULL}, ACTION("b")}, 2, &key));
  FAILS(jitney_memory_manager_shutdown(manager), HOST, "dealloc D");
  SAME_TEXT(take_notes(), "+D +b -b -D");
  SAME_TEXT(permissions((void *)base), "");
  CHECK(reserve(1));
}

static jitney_error *count_up(void *counter) { return ++*(int *)counter, NULL; }
static jitney_error *count_down(void *counter) { return --*(int *)counter, NULL; }
static jitney_error *refuse(void *unused) { return (void)unused, jitney_error_new("refused"); }

/* The model is the key and first byte of the region that owns each page. */
static void *follow_model(void *seed_value) {
  enum { PAGES = 24 };
  unsigned seed = (uintptr_t)seed_value;
  uint64_t start = 0, owner[PAGES] = {0}, made;
  char first_byte[PAGES];
  int live = 0, expected_live = 0;
  for (int step = 0; step < 4000; step++) {
    int choice = rand_r(&seed) % 100, page = rand_r(&seed) % PAGES, pages = 1 + rand_r(&seed) % 4;
    uint64_t address = start + page * PAGE;
    jitney_error *error = NULL;
    jitney_code expected = 0;
    if (!start || choice == 0) {
      if (start) OK(release(start));
      OK(jitney_memory_manager_reserve(manager, PAGES * PAGE, &start));
      memset(owner, 0, sizeof owner), expected_live = 0;
    } else if (choice < 55) {
      char content[] = {'a' + step % 26, 0};
      jitney_segment request = segment(address, pages * PAGE - step % PAGE / 2, (int[]){R, RW, RX}[step % 3], content);
      jitney_action_pair actions[] = {{count_up, count_down, &live, NULL}, {choice < 10 ? refuse : NULL, NULL, NULL, NULL}};
      if (choice < 10) expected = JITNEY_ERROR_HOST;
      for (int i = page; i < page + pages && i < PAGES; i++) expected = owner[i] ? JITNEY_ERROR_IN_USE : expected;
      if (page + pages > PAGES) expected = JITNEY_ERROR_INVALID_ARGUMENT;
      error = jitney_memory_manager_initialize(manager, &request, 1, actions, 2, &made);
      for (int i = page; !expected && i < page + pages; i++) owner[i] = address, first_byte[i] = i == page ? *content : 0;
      expected_live += !expected;
    } else {
      expected = owner[page] == address ? 0 : JITNEY_ERROR_INVALID_ARGUMENT;
      error = deinitialize(address);
      for (int i = 0; !expected && i < PAGES; i++) owner[i] = owner[i] == address ? 0 : owner[i];
      expected_live -= !expected;
    }
    EQUAL(jitney_error_code(error), expected);
    jitney_error_free(error);
    EQUAL(live, expected_live);
    for (int i = 0; i < PAGES; i++) {
      if (owner[i]) EQUAL(((char *)start)[i * PAGE], first_byte[i]);
      else ((volatile char *)start)[i * PAGE] = '?';
    }
  }
  OK(release(start));
  EQUAL(live, 0);
  return NULL;
}

TEST(random_operations_on_four_threads_agree_with_a_model) {
  pthread_t threads[4];
  OK(jitney_memory_manager_new(0, &manager));
  for (uintptr_t i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(&threads[i], NULL, follow_model, (void *)i));
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(!pthread_join(threads[i], NULL));
}

TEST(a_heap_packs_blocks) {
  jitney_heap *heap;
  jitney_block *blocks[2];
  uint64_t sizes[] = {2, CODE_SIZE, 8}, alignments[] = {1, 16, 64};
  const void *contents[] = {"c", RETURN_42, NULL};
  OK(jitney_heap_new(&heap));
  FAILS(jitney_heap_allocate(heap, sizes, (uint64_t[]){1, 3, 1}, blocks), INVALID_ARGUMENT, "alignment 3");
  for (int i = 0; i < 2; i++) OK(jitney_heap_allocate(heap, sizes, alignments, &blocks[i]));
  jitney_heap_free(heap);
  FAILS(jitney_block_initialize(blocks[1], contents, (size_t[]){3, CODE_SIZE, 0}), INVALID_ARGUMENT, "more content");
  OK(jitney_block_initialize(blocks[1], contents, (size_t[]){1, CODE_SIZE, 0}));
  FAILS(jitney_block_initialize(blocks[1], contents, (size_t[]){1, CODE_SIZE, 0}), IN_USE, "already");
  uint64_t code = jitney_block_address(blocks[1], JITNEY_PART_CODE);
  EQUAL(((int (*)(void))code)(), 42);
  EQUAL(code - jitney_block_address(blocks[0], JITNEY_PART_CODE), 16);
  SAME_TEXT((char *)jitney_block_address(blocks[1], JITNEY_PART_READ_ONLY), "c");
  jitney_block_free(blocks[0]), jitney_block_free(blocks[1]);
  SAME_TEXT(permissions((void *)code), "");
}
