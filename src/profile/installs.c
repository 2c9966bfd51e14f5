#include "profile/installs.h"

#include "base/text.h"

// The top-level modules of CPython 3.10 to 3.15 that are written in Python, each between spaces.
static const char standard_modules[] =
    " __future__ _ast_unparse _collections_abc _colorize _compat_pickle _compression _markupbase _opcode_metadata "
    "_py_abc _py_warnings _pydatetime _pydecimal _pyio _pylong _pyrepl _sitebuiltins _strptime _threading_local "
    "_weakrefset abc aifc annotationlib argparse ast asynchat asyncio asyncore base64 bdb bisect bz2 cProfile calendar "
    "cgi cgitb chunk cmd code codecs codeop collections colorsys compileall compression concurrent configparser "
    "contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses datetime dbm decimal difflib dis "
    "distutils "
    "doctest email encodings enum filecmp fileinput fnmatch fractions ftplib functools genericpath getopt getpass "
    "gettext glob graphlib gzip hashlib heapq hmac html http imaplib imghdr imp importlib inspect io ipaddress json "
    "keyword linecache locale logging lzma mailbox mimetypes modulefinder multiprocessing netrc ntpath nturl2path "
    "numbers opcode operator optparse os pathlib pdb pickle pickletools pkgutil platform plistlib poplib posixpath "
    "pprint profile profiling pstats pty py_compile pyclbr pydoc pydoc_data queue quopri random re reprlib rlcompleter "
    "runpy sched secrets selectors shelve shlex shutil signal site smtplib socket socketserver sqlite3 sre_compile "
    "sre_constants sre_parse ssl stat statistics string stringprep struct subprocess symtable sysconfig tarfile "
    "telnetlib tempfile textwrap threading timeit tkinter token tokenize tomllib trace traceback tracemalloc tty "
    "turtle "
    "types typing unittest urllib uu uuid venv warnings wave weakref webbrowser wsgiref xml xmlrpc zipapp zipfile "
    "zipimport zoneinfo ";

static char *top_package(const char *path) {
    return ht_format("%.*s", (int)strcspn(path, "/."), path);
}

static bool is_standard_module(const char *name) {
    ht_auto_free char *word = ht_format(" %s ", name);
    return strstr(standard_modules, word) || ht_starts_with(name, "_sysconfigdata_");
}

// PyInstaller's importer and start-up scripts.
static bool is_freezers_file(const char *path) {
    return (ht_starts_with(path, "pyimod0") || ht_starts_with(path, "pyiboot0") || ht_starts_with(path, "pyi_rth_")) &&
           ht_ends_with(path, ".py");
}

// The path within the folder where a frozen program has its binaries, or NULL.
static const char *path_within_bundle(const char *path) {
    const char *folder = strstr(path, "/_MEI");
    folder = folder ? folder : strstr(path, "/_internal/");
    const char *end = folder && *path == '/' && strstr(folder, ".so") ? strchr(folder + 1, '/') : NULL;
    return end ? end + 1 : NULL;
}

static void add_package(struct ht_installs *installs, const char *within) {
    ht_auto_free char *package = within ? top_package(within) : NULL;
    if (package)
        ht_dictionary_add(&installs->packages, package);
}

// A bootloader is at the root of the stacks that run the freezer's files.
static void find_bootloaders(struct ht_installs *installs) {
    const struct ht_capture *capture = installs->capture;
    ht_auto_free uint32_t *root_modules = ht_new(uint32_t, capture->nodes.count);
    for (size_t id = 1; id < capture->nodes.count; id++) {
        struct ht_node node = capture->nodes.items[id];
        const struct ht_frame *frame = &capture->frames.items[node.frame];
        root_modules[id] = node.parent ? root_modules[node.parent] : frame->module;
        if (is_freezers_file(ht_capture_string(capture, capture->symbols.items[frame->symbol].file)))
            ht_dictionary_add(&installs->bootloaders, ht_capture_string(capture, root_modules[id]));
    }
    installs->bootloader_count = installs->bootloaders.texts.count;
}

static void search(struct ht_installs *installs) {
    const struct ht_capture *capture = installs->capture;
    if (installs->is_searched)
        return;
    installs->is_searched = true;
    for (uint32_t string = 1; string < capture->strings.count; string++) {
        const char *path = ht_capture_string(capture, string), *bundled = path_within_bundle(path);
        ht_auto_free char *environment = ht_environment_of_package(path);
        if (environment)
            ht_dictionary_add(&installs->environments, environment);
        add_package(installs, ht_path_within_python(path));
        installs->is_frozen |= is_freezers_file(path) || (bundled && ht_starts_with(bundled, "libpython3"));
    }
    // A bundle does not say which packages were installed, but those with binaries nearly always were.
    for (uint32_t string = 1; installs->is_frozen && string < capture->strings.count; string++)
        add_package(installs, path_within_bundle(ht_capture_string(capture, string)));
    if (installs->is_frozen)
        find_bootloaders(installs);
    installs->environment_count = installs->environments.texts.count;
    installs->package_count = installs->packages.texts.count;
}

// As pip writes for gunicorn or pytest.
static bool is_installed_command(struct ht_installs *installs, const char *path) {
    ht_auto_free char *environment = ht_environment_of_command(path);
    if (environment)
        search(installs);
    return environment && ht_dictionary_add(&installs->environments, environment) <= installs->environment_count;
}

static bool is_of_installed_package(struct ht_installs *installs, const char *relative_path) {
    search(installs);
    ht_auto_free char *package = top_package(relative_path);
    return *package && ht_dictionary_add(&installs->packages, package) <= installs->package_count;
}

static enum ht_role role_of_frozen_file(struct ht_installs *installs, const char *path) {
    if (is_freezers_file(path))
        return HT_ROLE_INTERPRETER;
    ht_auto_free char *package = top_package(path);
    if (!is_standard_module(package))
        return is_of_installed_package(installs, path) ? HT_ROLE_LIBRARY : HT_ROLE_OWN;
    ht_auto_free char *unfrozen = ht_format("/lib/python3/%s", path);
    return ht_role_of_python_file(unfrozen);
}

enum ht_role ht_installs_role_of_python_file(struct ht_installs *installs, const char *path) {
    enum ht_role role = ht_role_of_python_file(path);
    if (role == HT_ROLE_OWN && is_installed_command(installs, path))
        return HT_ROLE_LIBRARY;
    if (role != HT_ROLE_OWN || *path == '/')
        return role;
    search(installs);
    return installs->is_frozen ? role_of_frozen_file(installs, path) : role;
}

enum ht_role ht_installs_role_of_module(struct ht_installs *installs, const char *path) {
    enum ht_role role = ht_role_of_module(path);
    if (role != HT_ROLE_OWN)
        return role;
    search(installs);
    if (!installs->is_frozen)
        return role;
    if (path_within_bundle(path))
        return HT_ROLE_LIBRARY;
    return ht_dictionary_add(&installs->bootloaders, path) <= installs->bootloader_count ? HT_ROLE_INTERPRETER : role;
}

// Of the JVM's names only a method's has dots, and its package tells the platform's from the program's.
static enum ht_role role_without_file(const char *function) {
    static const char *const platforms[] = {"java.",    "javax.",  "jdk.",   "sun.",
                                            "com.sun.", "kotlin.", "scala.", "cfunc."};
    if (ht_starts_with(function, "py::") || ht_starts_with(function, "cpython::"))
        return HT_ROLE_INTERPRETER;
    for (size_t i = 0; i < HT_COUNT(platforms); i++)
        if (ht_starts_with(function, platforms[i]))
            return HT_ROLE_LIBRARY;
    return function[strcspn(function, ".: ")] == '.' ? HT_ROLE_OWN_BINARY : HT_ROLE_LIBRARY;
}

enum ht_role ht_installs_role_of_generated_code(struct ht_installs *installs, const char *function, const char *file) {
    if (!*file)
        return role_without_file(function);
    if (*file == '<' || ht_starts_with(file, "node:") || strstr(file, "/node_modules/"))
        return HT_ROLE_LIBRARY;
    if (*file == '/')
        return ht_role_of_native_file(file);
    return is_of_installed_package(installs, file) ? HT_ROLE_LIBRARY : HT_ROLE_OWN;
}

void ht_installs_deinit(struct ht_installs *installs) {
    ht_dictionary_free(&installs->environments);
    ht_dictionary_free(&installs->packages);
    ht_dictionary_free(&installs->bootloaders);
}
