// Puts a bundle's files into the user's folder, so that a reader sees the old bundle or the new.
//
// A folder that exists cannot be swapped: it may hold the user's files, or be a shell's working
// folder. So each file that changes first becomes a link through `.dnnc-update/current`, and one
// rename turns that from the old files to the new. Then the files take their links' places. If a
// kill stops this half-way, the links still give a whole bundle, and the next run tidies up.
#include "targets/bundle/bundle.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MANIFEST ".dnnc-files"
#define UPDATE ".dnnc-update"

typedef struct {
    const char *folder;
    BundleFiles files;
    bool has_manifest;
    Strings old_names, new_names;
} Update;

static Strings read_manifest(const char *folder) {
    const char *path = path_join(folder, MANIFEST);
    Bytes contents = path_exists(path) ? read_file(path) : bytes_of("");
    return split(format("%.*s", (int)contents.count, (const char *)contents.at), "\r\n");
}

static void write_manifest(const char *folder, Strings names) {
    write_bytes(path_join(folder, MANIFEST), bytes_of(format("%s\n", join(names, "\n"))));
}

static void write_files(const Update *update, const char *folder) {
    make_folders(folder);
    FOR_EACH (file, update->files)
        write_file(path_join(folder, file.name), file.contents);
    if (update->has_manifest)
        write_manifest(folder, update->new_names);
}

// Returns false if another run has made the folder meanwhile.
static bool write_new_folder(const Update *update) {
    const char *parent = path_folder(update->folder);
    make_folders(parent);
    const char *staged = path_join(make_temporary_folder(path_join(parent, ".dnnc-")), "bundle");
    write_files(update, staged);
    return !rename(staged, update->folder);
}

// The kind of the entry itself, not of what it links to; 0 if there is none.
static mode_t entry_kind(const char *folder, const char *name) {
    struct stat status;
    return lstat(path_join(folder, name), &status) ? 0 : status.st_mode & S_IFMT;
}

static const char *update_path(const char *folder, const char *name) {
    return path_join(path_join(folder, UPDATE), name);
}

static const char *through_switch(const char *name) {
    return path_join(UPDATE "/current", name);
}

static bool is_switched(const char *folder, const char *name) {
    const char *expected = through_switch(name);
    char *target = allocate(strlen(expected) + 2, 1);
    return readlink(path_join(folder, name), target, strlen(expected) + 1) > 0 &&
           same_text(target, expected);
}

// Ends an update at whatever point it has reached, with no change to what a reader sees.
static void settle(const char *folder) {
    if (!entry_kind(folder, UPDATE))
        return;
    Strings names = list_folder(folder);
    FOR_EACH (name, names)
        if (is_switched(folder, name))
            rename_path(path_join(folder, through_switch(name)), path_join(folder, name));
    remove_tree(path_join(folder, UPDATE));
}

static bool replace_with_link(const char *folder, const char *path, const char *target) {
    const char *link_path = update_path(folder, "link");
    return !symlink(target, link_path) && !rename(link_path, path);
}

// Returns false on a file system that lacks links.
static bool switch_files(const char *folder, Strings names) {
    const char *current = update_path(folder, "current");
    if (symlink("old", current))
        return false;
    FOR_EACH (name, names)
        if (link(path_join(folder, name), path_join(current, name)) ||
            !replace_with_link(folder, path_join(folder, name), through_switch(name)))
            return false;
    return replace_with_link(folder, current, "new");
}

static void move_files(const char *from, const char *to, Strings names) {
    FOR_EACH (name, names)
        rename_path(path_join(from, name), path_join(to, name));
}

static void stage(void *context) {
    const Update *update = context;
    write_files(update, update_path(update->folder, "new"));
    make_folders(update_path(update->folder, "old"));
    // Until the end, the manifest lists the files of both bundles.
    Strings both = {0};
    FOR_EACH (name, update->old_names)
        PUSH(both, name);
    FOR_EACH (name, update->new_names)
        if (!holds_text(both, name))
            PUSH(both, name);
    write_manifest(path_join(update->folder, UPDATE), both);
}

static void publish(void *context) {
    const Update *update = context;
    const char *folder = update->folder;
    const char *staged = update_path(folder, "new");
    Strings added = {0};
    Strings replaced = {0};
    FOR_EACH (name, update->new_names) {
        Strings *kind = entry_kind(folder, name) ? &replaced : &added;
        PUSH(*kind, name);
    }
    if (update->has_manifest)
        rename_path(update_path(folder, MANIFEST), path_join(folder, MANIFEST));
    move_files(staged, folder, added);
    if (!switch_files(folder, replaced))
        move_files(staged, folder, replaced);
    Strings present = list_folder(folder);
    FOR_EACH (name, present)
        if (holds_text(update->old_names, name) && !holds_text(update->new_names, name) &&
            entry_kind(folder, name) == S_IFREG)
            unlink(path_join(folder, name));
    if (update->has_manifest)
        rename_path(path_join(staged, MANIFEST), path_join(folder, MANIFEST));
}

// Leaves out the files that give way to the user's, and fails if any other is in the way.
static void check_names(Update *update) {
    BundleFiles files = update->files;
    update->files = (BundleFiles){0};
    update->new_names = (Strings){0};
    FOR_EACH (file, files) {
        mode_t kind = entry_kind(update->folder, file.name);
        if (!kind || (kind == S_IFREG && holds_text(update->old_names, file.name))) {
            PUSH(update->files, file);
            PUSH(update->new_names, file.name);
        } else if (!file.gives_way) {
            fail("'%s' exists and dnnc did not write it; move it away, or choose another folder "
                 "with -o",
                 path_join(update->folder, file.name));
        }
    }
}

static void update_folder(void *context) {
    Update *update = context;
    const char *folder = update->folder;
    settle(folder);
    update->old_names = update->has_manifest ? read_manifest(folder) : update->new_names;
    check_names(update);
    const Failure *failure = attempt(stage, update);
    // The rest takes a moment, and an interrupt can wait for it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    failure = failure ? failure : attempt(publish, update);
    settle(folder);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (failure)
        fail_as(failure->kind, "%s", failure->message);
}

static void write_update(Update update) {
    while (ends_with(update.folder, "/") && update.folder[1])
        update.folder = path_folder(update.folder);
    FOR_EACH (file, update.files)
        PUSH(update.new_names, file.name);
    if (!path_exists(update.folder) && write_new_folder(&update))
        return;
    make_folders(update.folder);
    with_folder_locked(update.folder, update_folder, &update);
}

void write_bundle(const Bundle *bundle, const char *folder) {
    write_update((Update){folder, bundle->files, .has_manifest = true});
}

void replace_together(BundleFiles files, const char *folder) {
    write_update((Update){folder, files});
}
