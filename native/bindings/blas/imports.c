#define _GNU_SOURCE
#include "bindings/blas/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, DATA = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, DATA = R_X86_64_64 };
#endif

typedef struct dl_phdr_info Binary;

typedef struct {
    unsigned long long loaded, unloaded; /* the loader's counts */
} Changes;

/* What has been visited. dl_iterate_phdr() holds a lock, which guards these. */
static Changes visited;
static int visited_binaries;

typedef struct {
    void *(*replace)(const Import *);
    bool all, is_due;
    Changes changes;
    int position;
} Visit;

static bool is_in(const Binary *binary, ElfW(Word) type, ElfW(Word) flags, uintptr_t address) {
    for (int index = 0; index < binary->dlpi_phnum; index++) {
        const ElfW(Phdr) *part = &binary->dlpi_phdr[index];
        if (part->p_type == type && (part->p_flags & flags) == flags &&
            address - binary->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    }
    return false;
}

static uintptr_t dynamic_value(const Binary *binary, ElfW(Sxword) tag) {
    for (int index = 0; index < binary->dlpi_phnum; index++) {
        if (binary->dlpi_phdr[index].p_type != PT_DYNAMIC)
            continue;
        const ElfW(Dyn) *entry = (void *)(binary->dlpi_addr + binary->dlpi_phdr[index].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* The loader adds the base to some of these entries, and not to others. */
static const void *dynamic_table(const Binary *binary, ElfW(Sxword) tag) {
    uintptr_t value = dynamic_value(binary, tag);
    return (void *)(value && value < binary->dlpi_addr ? binary->dlpi_addr + value : value);
}

typedef struct {
    const ElfW(Sym) * symbols;
    const char *strings;
    const ElfW(Half) * versions;
    const ElfW(Verneed) * needs;
} Tables;

static const char *version_of(const Tables *tables, size_t symbol) {
    const ElfW(Verneed) *need = tables->versions ? tables->needs : NULL;
    for (; need; need = need->vn_next ? (void *)((char *)need + need->vn_next) : NULL) {
        const ElfW(Vernaux) *each = (void *)((char *)need + need->vn_aux);
        for (; each; each = each->vna_next ? (void *)((char *)each + each->vna_next) : NULL)
            if (each->vna_other == (tables->versions[symbol] & 0x7fff))
                return tables->strings + each->vna_name;
    }
    return NULL;
}

/* The loader makes only the whole pages of PT_GNU_RELRO read-only. */
static void write_slot(const Binary *binary, void **slot, void *value) {
    uintptr_t size = getpagesize(), page = (uintptr_t)slot & -size;
    bool is_protected = is_in(binary, PT_GNU_RELRO, 0, page + size - 1);
    if (is_protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect((void *)page, size, PROT_READ);
}

static void visit_relocation(const Visit *visit, const Binary *binary, const Tables *tables,
                             const ElfW(Rela) * relocation) {
    unsigned type = ELF64_R_TYPE(relocation->r_info), number = ELF64_R_SYM(relocation->r_info);
    if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != DATA) || relocation->r_addend)
        return;
    const ElfW(Sym) *symbol = &tables->symbols[number];
    uintptr_t address = binary->dlpi_addr + relocation->r_offset;
    const char *name = tables->strings + symbol->st_name;
    int kind = ELF64_ST_TYPE(symbol->st_info);
    if ((kind != STT_FUNC && kind != STT_NOTYPE && kind != STT_GNU_IFUNC) || *name == '_' ||
        address % sizeof(void *) || !is_in(binary, PT_LOAD, PF_W, address))
        return;
    uintptr_t value = *(uintptr_t *)address;
    bool is_own = symbol->st_shndx != SHN_UNDEF && value == binary->dlpi_addr + symbol->st_value;
    Import import = {(void **)address, name, .binary = binary->dlpi_name, .base = binary->dlpi_addr,
                     .is_data = type == DATA};
    if ((import.is_lazy = type == CALL_SLOT && !is_own && is_in(binary, PT_LOAD, 0, value)))
        import.version = version_of(tables, number);
    void *replacement = value ? visit->replace(&import) : NULL;
    if (replacement)
        write_slot(binary, import.slot, replacement);
}

static void visit_relocations(const Visit *visit, const Binary *binary, ElfW(Sxword) table,
                              ElfW(Sxword) size) {
    Tables tables = {dynamic_table(binary, DT_SYMTAB), dynamic_table(binary, DT_STRTAB),
                     dynamic_table(binary, DT_VERSYM), dynamic_table(binary, DT_VERNEED)};
    const ElfW(Rela) *relocations = dynamic_table(binary, table);
    size_t count = relocations ? dynamic_value(binary, size) / sizeof *relocations : 0;
    size_t without_symbols = table == DT_RELA ? dynamic_value(binary, DT_RELACOUNT) : 0;
    for (size_t index = without_symbols; index < count; index++)
        visit_relocation(visit, binary, &tables, &relocations[index]);
}

static bool is_same(Changes changes, const Binary *binary) {
    return changes.loaded == binary->dlpi_adds && changes.unloaded == binary->dlpi_subs;
}

static int read_changes(Binary *binary, size_t size, void *argument) {
    Visit *visit = argument;
    visit->changes = (Changes){binary->dlpi_adds, binary->dlpi_subs};
    visit->is_due = visit->all || !is_same(visited, binary);
    return 1;
}

/* New binaries are at the end of the list. */
static int visit_binary(Binary *binary, size_t size, void *argument) {
    Visit *visit = argument;
    if (!is_same(visit->changes, binary))
        return 1;
    if (visit->position == 0 && (visit->all || visited.unloaded != binary->dlpi_subs))
        visited_binaries = 0;
    visited = visit->changes;
    if (visit->position++ < visited_binaries)
        return 0;
    visited_binaries = visit->position;
    if (!is_in(binary, PT_LOAD, 0, (uintptr_t)&visited)) {
        visit_relocations(visit, binary, DT_RELA, DT_RELASZ);
        visit_relocations(visit, binary, DT_JMPREL, DT_PLTRELSZ);
    }
    return 0;
}

/* The list also has binaries that another thread is still loading. dladdr() waits for that thread.
 * If the list is the same afterwards, all of it has been relocated. */
bool imports_visit(void *(*replace)(const Import *import), bool all) {
    Visit visit = {replace, all};
    do
        dl_iterate_phdr(read_changes, &visit);
    while (visit.is_due && dladdr(&visited, &(Dl_info){0}) &&
           dl_iterate_phdr(visit_binary, &visit));
    return visit.is_due;
}
