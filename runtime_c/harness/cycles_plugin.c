/* A QEMU plugin that models the cycles of a Cortex-M. aot/harness/cycles.py prices each instruction, and defines the
   macros. This adds what depends on the path taken and on addresses: branches, busy units, alignment and flash. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The part of QEMU's interface that is used. Distributions ship no header for it. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };
typedef void on_translation(uint64_t plugin, struct qemu_plugin_tb *block);
typedef void on_instruction(unsigned cpu, void *context);
typedef void on_access(unsigned cpu, uint32_t access, uint64_t address, void *context);
typedef void on_shutdown(uint64_t plugin, void *context);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, on_translation *);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *, on_instruction *, int registers, void *context);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *, on_access *, int registers, int kinds, void *context);
void qemu_plugin_register_atexit_cb(uint64_t plugin, on_shutdown *, void *context);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
unsigned qemu_plugin_mem_size_shift(uint32_t access);
const int qemu_plugin_version = PLUGIN_VERSION;

/* One for each halfword of code, as in _Price. The size is 0 where nothing is to be counted. */
static struct price {
    uint8_t size, duration, interlock, interlock_after_branch, refill, unit, occupancy, needs_alignment;
} prices[CODE_HALFWORDS];

static struct tally {
    uint64_t working, waiting; /* the core's own cycles, and those spent waiting for flash */
} clock_now, clock_at_mark, tallies[MARK_COUNT];

static uint64_t now(void) { return clock_now.working + clock_now.waiting; }

/* ---- Flash ---- */

#define FIRST_LINE (FLASH_START / LINE_BYTES)
#define FLASH_LINES (FLASH_END / LINE_BYTES - FIRST_LINE + 1)
#define READ_CYCLES (WAIT_STATES + 1)

/* Fully associative. It drops the line that was used least recently. */
static struct cache {
    uint32_t capacity, count, lines[FLASH_LINES];
    uint64_t uses, last_use[FLASH_LINES]; /* 0 for a line that it does not hold */
} code_cache, data_cache;

static uint32_t prefetched_line = UINT32_MAX;
static uint64_t prefetched_at;

static bool in_flash(uint64_t address) { return address - FLASH_START < FLASH_END - FLASH_START; }
static uint32_t line_of(uint64_t address) { return (uint32_t)(address / LINE_BYTES - FIRST_LINE); }

static uint32_t *free_slot(struct cache *cache) {
    if (cache->count < cache->capacity) return &cache->lines[cache->count++];
    uint32_t *oldest = cache->lines;
    for (uint32_t *slot = cache->lines; slot < cache->lines + cache->count; slot++)
        if (cache->last_use[*slot] < cache->last_use[*oldest]) oldest = slot;
    cache->last_use[*oldest] = 0;
    return oldest;
}

static bool misses(struct cache *cache, uint32_t line) {
    bool missed = !cache->last_use[line];
    if (missed) *free_slot(cache) = line;
    cache->last_use[line] = ++cache->uses;
    return missed;
}

static void read_code(uint32_t line) {
    if (!misses(&code_cache, line)) return;
    if (line != prefetched_line) clock_now.waiting += WAIT_STATES;
    else if (prefetched_at > now()) clock_now.waiting += prefetched_at - now();
    prefetched_line = line + 1;
    prefetched_at = now() + READ_CYCLES;
}

static void read_data(uint32_t line) {
    if (!misses(&data_cache, line)) return;
    if (prefetched_at > now()) prefetched_at += READ_CYCLES; /* data goes first */
    clock_now.waiting += WAIT_STATES;
}

static void read_flash(void (*read_line)(uint32_t), uint64_t address, unsigned size) {
    if (!WAIT_STATES || !in_flash(address)) return;
    for (uint32_t line = line_of(address); line <= line_of(address + size - 1); line++) read_line(line);
}

/* ---- The core ---- */

static const struct price *previous = prices;
static uint64_t unit_free_at[UNIT_COUNT];

static uint32_t address_of(const struct price *price) { return CODE_START + 2 * (uint32_t)(price - prices); }

static void execute(unsigned cpu, void *context) {
    const struct price *price = context;
    uint32_t address = address_of(price);
    bool branched = price != previous + previous->size / 2;
    if (branched && previous->refill) {
        clock_now.working += previous->refill;
        if (price->size == 4 && address % 4) clock_now.working += UNALIGNED_TARGET;
    }
    clock_now.working += branched ? price->interlock_after_branch : price->interlock;
    if (clock_now.working < unit_free_at[price->unit]) clock_now.working = unit_free_at[price->unit];
    read_flash(read_code, address, price->size);
    unit_free_at[price->unit] = clock_now.working + price->occupancy;
    clock_now.working += price->duration;
    previous = price;
}

/* The first access that a real core would fault on, and QEMU lets pass. Its size is 0 if there is none. */
static struct misaligned {
    uint64_t instruction, address, size;
} misaligned;

static void transfer(unsigned cpu, uint32_t access, uint64_t address, void *context) {
    const struct price *price = context;
    unsigned size = 1u << qemu_plugin_mem_size_shift(access);
    if (price->needs_alignment && address % size && !misaligned.size)
        misaligned = (struct misaligned){address_of(price), address, size};
    /* A word at an odd address is a byte, a halfword and a byte. */
    if (size <= 4 && address % size) clock_now.working += UNALIGNED_TRANSFER * (size == 4 && address % 2 ? 2 : 1);
    read_flash(read_data, address, size);
}

/* ---- The driver's marks, and QEMU's calls ---- */

static void mark(unsigned cpu, uint32_t access, uint64_t address, void *context) {
    if (address - MARKS >= MARK_COUNT) return;
    tallies[address - MARKS].working += clock_now.working - clock_at_mark.working;
    tallies[address - MARKS].waiting += clock_now.waiting - clock_at_mark.waiting;
    clock_at_mark = clock_now;
}

static void instrument(uint64_t plugin, struct qemu_plugin_tb *block) {
    for (size_t k = 0; k < qemu_plugin_tb_n_insns(block); k++) {
        struct qemu_plugin_insn *instruction = qemu_plugin_tb_get_insn(block, k);
        uint64_t halfword = (qemu_plugin_insn_vaddr(instruction) - CODE_START) / 2;
        if (halfword < CODE_HALFWORDS && prices[halfword].size) {
            qemu_plugin_register_vcpu_insn_exec_cb(instruction, execute, NO_REGISTERS, &prices[halfword]);
            qemu_plugin_register_vcpu_mem_cb(instruction, transfer, NO_REGISTERS, READS_AND_WRITES, &prices[halfword]);
        } else {
            qemu_plugin_register_vcpu_mem_cb(instruction, mark, NO_REGISTERS, READS_AND_WRITES, NULL);
        }
    }
}

static void write_file(const char *name, const void *from, size_t size) {
    FILE *file = fopen(name, "wb");
    if (!file || fwrite(from, size, 1, file) != 1 || fclose(file) != 0) abort();
}

static void write_results(uint64_t plugin, void *context) {
    write_file("tallies.bin", tallies, sizeof tallies);
    write_file("misaligned.bin", &misaligned, sizeof misaligned);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int argc, char **argv) {
    FILE *file = fopen("prices.bin", "rb");
    if (!file || fread(prices, sizeof prices, 1, file) != 1 || fclose(file) != 0) return 1;
    code_cache.capacity = CODE_CACHE_LINES;
    data_cache.capacity = DATA_CACHE_LINES;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, instrument);
    qemu_plugin_register_atexit_cb(plugin, write_results, NULL);
    return 0;
}
