#include "hooks/imports.h"

#include <fnmatch.h>
#include <stddef.h>

#include "hooks/binaries.h"

#if defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, DATA = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, DATA = R_X86_64_64 };
#endif

typedef void *(*Replace)(const Import *);

typedef struct {
    Replace replace;
    const char *pattern;
} Visit;

typedef struct {
    const ElfW(Sym) * symbols;
    const char *strings;
    const ElfW(Half) * versions;
    const ElfW(Verneed) * needs;
    Replace replace;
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

static void visit_relocation(const Binary *binary, const Tables *tables,
                             const ElfW(Rela) * relocation) {
    unsigned type = ELF64_R_TYPE(relocation->r_info), number = ELF64_R_SYM(relocation->r_info);
    /* A call slot's addend is no offset: `-z mark-plt` keeps the place of its PLT entry there. */
    if (type != CALL_SLOT && ((type != ADDRESS_SLOT && type != DATA) || relocation->r_addend))
        return;
    const ElfW(Sym) *symbol = &tables->symbols[number];
    uintptr_t address = binary->base + relocation->r_offset;
    const char *name = tables->strings + symbol->st_name;
    int kind = ELF64_ST_TYPE(symbol->st_info);
    if ((kind != STT_FUNC && kind != STT_NOTYPE && kind != STT_GNU_IFUNC) || *name == '_' ||
        address % sizeof(void *) || !binary_holds(binary, PF_W, address))
        return;
    uintptr_t value = *(uintptr_t *)address;
    bool is_own = symbol->st_shndx != SHN_UNDEF && value == binary->base + symbol->st_value;
    Import import = {(void **)address, name, .binary = binary->map->l_name, .base = binary->base,
                     .is_data = type == DATA};
    if ((import.is_lazy = type == CALL_SLOT && !is_own && binary_holds(binary, 0, value)))
        import.version = version_of(tables, number);
    void *replacement = value ? tables->replace(&import) : NULL;
    if (replacement)
        binary_replace(binary, import.slot, value, (uintptr_t)replacement);
}

static void visit_relocations(const Binary *binary, ElfW(Sxword) table, ElfW(Sxword) size,
                              Replace replace) {
    Tables tables = {binary_table(binary, DT_SYMTAB), binary_table(binary, DT_STRTAB),
                     binary_table(binary, DT_VERSYM), binary_table(binary, DT_VERNEED), replace};
    const ElfW(Rela) *relocations = binary_table(binary, table);
    size_t count = relocations ? binary_value(binary, size) / sizeof *relocations : 0;
    size_t without_symbols = table == DT_RELA ? binary_value(binary, DT_RELACOUNT) : 0;
    for (size_t index = without_symbols; index < count; index++)
        visit_relocation(binary, &tables, &relocations[index]);
}

static void visit_imports(const Binary *binary, Replace replace) {
    visit_relocations(binary, DT_RELA, DT_RELASZ, replace);
    visit_relocations(binary, DT_JMPREL, DT_PLTRELSZ, replace);
}

/* A visited binary has a mark in its last dynamic entry. One that is loaded again has none. */
static uintptr_t *mark_of(const struct link_map *map) {
    return &binary_entry(map, DT_NULL)->d_un.d_ptr;
}

static void visit_binary(const struct link_map *map, const struct link_map *own, Replace replace) {
    Binary binary = binary_of(map);
    if (map != own)
        visit_imports(&binary, replace);
    if (binary_holds(&binary, PF_W, (uintptr_t)mark_of(map)))
        binary_replace(&binary, mark_of(map), *mark_of(map), (uintptr_t)own);
}

/* New binaries are at the end of the list. */
static bool visit_new_binaries(const struct link_map *own, void *visit) {
    const struct link_map *map = own, *first = NULL;
    while (map->l_next)
        map = map->l_next;
    for (; map && *mark_of(map) != (uintptr_t)own; map = map->l_prev)
        first = map;
    for (map = first; map; map = map->l_next)
        visit_binary(map, own, ((Visit *)visit)->replace);
    return first;
}

bool imports_visit(Replace replace) {
    return binaries_hold(visit_new_binaries, &(Visit){replace});
}

static bool visit_matching_binaries(const struct link_map *map, void *argument) {
    const Visit *visit = argument;
    while (map->l_prev)
        map = map->l_prev;
    for (; map; map = map->l_next)
        if (!fnmatch(visit->pattern, map->l_name, 0)) {
            Binary binary = binary_of(map);
            visit_imports(&binary, visit->replace);
        }
    return true;
}

void imports_visit_some(const char *pattern, Replace replace) {
    binaries_hold(visit_matching_binaries, &(Visit){replace, pattern});
}
