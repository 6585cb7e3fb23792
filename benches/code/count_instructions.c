/* A plugin for QEMU, which prints how many instructions a program has executed.
   No package has QEMU's header for plugins, so the few functions that this needs are declared here. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

struct block;
struct scoreboard;
struct counter {
  struct scoreboard *scoreboard;
  size_t offset;
};
enum operation { ADD };

struct scoreboard *qemu_plugin_scoreboard_new(size_t size);
uint64_t qemu_plugin_u64_sum(struct counter counter);
size_t qemu_plugin_tb_n_insns(const struct block *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*callback)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct block *, enum operation, struct counter, uint64_t operand);
void qemu_plugin_register_atexit_cb(uint64_t plugin, void (*callback)(uint64_t, void *), void *context);

const int qemu_plugin_version = 4;

static struct counter executed;

static void instrument(uint64_t, struct block *block) {
  qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, ADD, executed, qemu_plugin_tb_n_insns(block));
}

static void report(uint64_t, void *) { dprintf(1, "instructions %" PRIu64 "\n", qemu_plugin_u64_sum(executed)); }

int qemu_plugin_install(uint64_t plugin, const void *, int, char **) {
  executed.scoreboard = qemu_plugin_scoreboard_new(sizeof(uint64_t));
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
  qemu_plugin_register_atexit_cb(plugin, report, NULL);
  return 0;
}
