#include "core/tree.h"

#include <stdlib.h>

#include "base/pages.h"
#include "base/places.h"
#include "generated/thresholds.h"

static size_t bucket_of(const Path *path, Text text) {
    return ((uintptr_t)path / sizeof *path + text.hash) % TREE_BUCKETS;
}

static bool has_label(const Path *path, const Site *site) {
    return text_equals(path->name, site->name) && text_equals(path->module, site->module);
}

static const Path *find_path(const Tree *tree, const Path *parent, const Site *site) {
    for (const Path *path = tree->paths[bucket_of(parent, site->name)]; path; path = path->next)
        if (path->parent == parent && has_label(path, site))
            return path;
    while (parent && !has_label(parent, site))
        parent = parent->parent;
    return parent;
}

static Node *find_node(const Tree *tree, const Path *path, Text key) {
    Node *node = path ? tree->nodes[bucket_of(path, key)] : NULL;
    while (node && !(node->path == path && text_equals(node->key, key)))
        node = node->next;
    return node;
}

static int depth_inside(const Path *parent) {
    return parent ? parent->depth + 1 : 1;
}

static Path *add_path(Tree *tree, const Path *parent, const Site *site) {
    Path *path = malloc(sizeof *path + site->name.size + site->module.size);
    if (!path)
        return NULL;
    Path **bucket = &tree->paths[bucket_of(parent, site->name)];
    char *space = (char *)(path + 1);
    *path = (Path){.parent = parent, .depth = depth_inside(parent), .next = *bucket};
    path->name = text_copy(site->name, &space);
    path->module = text_copy(site->module, &space);
    return *bucket = path;
}

static void write_path(FILE *file, const Path *path) {
    if (path->parent) {
        write_path(file, path->parent);
        fputc(',', file);
    }
    fputc('[', file);
    text_write_json(file, path->name);
    fputc(',', file);
    text_write_json(file, path->module);
    fputc(']', file);
}

static void write_definition(FILE *file, const Site *site) {
    Place place = {.file = site->file, .line = site->line};
    if (!place.file.bytes && !place_find(&place, site->is_native ? PLACE_OF_USER : PLACE_OF_CALLER))
        return;
    if (place.file.bytes) {
        fputs(",\"defined\":[", file);
        text_write_json(file, place.file);
        fprintf(file, ",%d]", place.line);
    }
    if (place.frames.count) {
        fputs(",\"frames\":", file);
        frames_write_json(file, &place.frames);
    }
}

/* {"path":[[name,module],...],"key":key,"defined":[file,line],"frames":[...]}. `site` is NULL for a
 * region that has no one definition. */
static void describe(FILE *file, const Path *path, Text key, const Site *site) {
    fputs("{\"path\":[", file);
    write_path(file, path);
    fputs("],\"key\":", file);
    text_write_json(file, key);
    if (site)
        write_definition(file, site);
    fputc('}', file);
}

static bool describe_next_region(Tree *tree, const Path *path, Text key, const Site *site) {
    char *json = WRITTEN_TO(file, describe(file, path, key, site));
    if (!json)
        return false;
    store_add_text(tree->store, tree->regions + 1, json, strlen(json));
    free(json);
    return true;
}

static Node *add_node(Tree *tree, const Path *path, Text key, const Site *site) {
    Node *node = calloc_apart(sizeof *node + key.size);
    if (!node || !describe_next_region(tree, path, key, site)) {
        free(node);
        return NULL;
    }
    Node **bucket = &tree->nodes[bucket_of(path, key)];
    char *space = (char *)(node + 1);
    node->path = path;
    node->key = text_copy(key, &space);
    node->next = *bucket;
    node->stats.store = tree->store;
    node->stats.latest = tree->latest;
    node->stats.owner = ++tree->regions;
    return *bucket = node;
}

static Limit exceeded_limit(const Tree *tree, int depth, Text name, Text key) {
    if (tree->regions >= tree->most_regions)
        return TOO_MANY_REGIONS;
    if (depth > GREATEST_DEPTH)
        return TOO_DEEP;
    if (text_is_longer_than(name, LONGEST_NAME) || text_is_longer_than(key, LONGEST_NAME))
        return NAME_TOO_LONG;
    return WITHIN_LIMITS;
}

static Node *overflow_node(Tree *tree) {
    Site site = {.name = text_of_string(OVERFLOW_NAME), .module = text_of("", 0)};
    const Path *path = find_path(tree, NULL, &site) ?: add_path(tree, NULL, &site);
    return path ? find_node(tree, path, (Text){0}) ?: add_node(tree, path, (Text){0}, NULL) : NULL;
}

Node *tree_find(Tree *tree, const Path *parent, const CallOptions *options, Limit *limit) {
    const Site *site = options->site;
    const Path *path = find_path(tree, parent, site);
    Node *node = find_node(tree, path, options->key);
    *limit = WITHIN_LIMITS;
    if (node)
        return node;
    int depth = path ? path->depth : depth_inside(parent);
    if ((*limit = exceeded_limit(tree, depth, site->name, options->key)))
        return overflow_node(tree);
    path = path ?: add_path(tree, parent, site);
    return path ? add_node(tree, path, options->key, site) : NULL;
}

void tree_free(Tree *tree) {
    for (int bucket = 0; bucket < TREE_BUCKETS; bucket++) {
        for (Node *node = tree->nodes[bucket], *next; node; node = next) {
            next = node->next;
            stats_free(&node->stats);
            free(node);
        }
        for (Path *path = tree->paths[bucket], *next; path; path = next) {
            next = path->next;
            free(path);
        }
    }
}
