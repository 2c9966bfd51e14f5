#include "profile/roles.h"

#include "base/memory.h"
#include "base/tally.h"
#include "base/text.h"

// Each list ends with NULL. In a list of patterns, a final * stands for any ending.
static const char *const allocator_modules[] = {"libheaptide*", "libjemalloc*", "libtcmalloc*", "libmimalloc*", NULL};

static const char *const allocator_functions[] = {
    "malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign", "aligned_alloc", "valloc", "pvalloc",
    "mmap", "mmap64", "mremap", "mprotect", "operator new*", "rtld_malloc",
    // C++
    "std::allocator<*", "std::allocator_traits<*", "std::__new_allocator<*", "__gnu_cxx::new_allocator<*",
    "std::__1::allocator<*", "std::__1::allocator_traits<*", "std::__1::__libcpp_allocate*",
    "std::__1::__libcpp_operator_new*",
    // Rust
    "__rust_alloc*", "__rust_realloc", "__rdl_*", "__rustc::*", "alloc::alloc::*", "<alloc::alloc::Global*",
    "std::sys::alloc::*", "<mimalloc::MiMalloc*", "<tikv_jemallocator::Jemalloc*", "<jemallocator::Jemalloc*", NULL};

// Allocators that are linked in under names of their own.
static const char *const built_in_allocator_functions[] = {
    // jemalloc
    "je_*", "_rjem_*", "do_rallocx", "pac_alloc_*", "extent_alloc_core", "extent_alloc_retained",
    "extent_grow_retained", "os_pages_map",
    // mimalloc. MySQL and gdb have names with mi_ too.
    "mi_page_*", "mi_os_*", "unix_mmap*", "mi_malloc*", "mi_calloc*", "mi_zalloc*", "mi_realloc*", "mi_new*",
    "mi_heap_*", "mi_theap_*", "mi_arenas_*", "mi_reserve_os_*", "_mi_malloc_*", "_mi_heap_*", "_mi_theap_*",
    "_mi_arena*", "_mi_os_*", "_mi_prim_*", "tcmalloc::*", "snmalloc::*", NULL};

static const char *const allocator_folders[] = {"jemalloc/src/",     "jemalloc/include/", "mimalloc/src/",
                                                "mimalloc/include/", "jemalloc-sys-",     NULL};

// Wrappers of malloc that are compiled into the program.
static const char *const wrapper_functions[] = {
    // gnulib and its like
    "xmalloc", "xcalloc", "xzalloc", "xrealloc", "xreallocarray", "xstrdup", "xstrndup", "xmemdup",
    // Redis
    "zmalloc*", "zcalloc*", "zrealloc*", "ztrymalloc*", "ztrycalloc*", "ztryrealloc*", "zstrdup*",
    // PostgreSQL
    "palloc", "palloc0", "repalloc", "MemoryContextAlloc*", "AllocSetAlloc*", "AllocSetRealloc",
    // nginx
    "ngx_alloc", "ngx_calloc", "ngx_memalign", "ngx_palloc*", "ngx_pcalloc", "ngx_pnalloc",
    // Node and LLVM
    "v8::base::OS::SetPermissions", "v8::base::OS::RecommitPages", "v8::internal::VirtualMemory::*",
    "node::NodeArrayBufferAllocator::*", "llvm::SmallVectorBase<*", NULL};

static const char *const start_functions[] = {
    "_start", "__libc_start_*", "_dl_start*", "_dl_init",      "call_init", "_dl_sysdep_start", "start_thread", "clone",
    "clone3", "__clone",        "__clone3",   "__GI___clone*", NULL};

// Where CPython is linked into a program of another name, its module does not give it away.
static const char *const interpreter_functions[] = {"_Py*", "PyEval_*", "PyObject_*", "PyMem_*", NULL};

// The helpers that Cython adds to a module. The user's functions have their own names back, except in old captures.
static const char *const cython_functions[] = {"__Pyx_*", "__pyx_*", NULL};
static const char *const cython_users_functions[] = {"__pyx_f_*", "__pyx_pf_*", "__pyx_gb_*", NULL};

// Templates and generics are compiled into the user's binary.
static const char *const standard_functions[] = {
    "std::*",  "__gnu_cxx::*", "core::*",   "alloc::*",      "hashbrown::*",
    "<std::*", "<core::*",     "<alloc::*", "<hashbrown::*", NULL};

static const char *const system_paths[] = {"/usr/*",       "/lib/*", "/lib64/*",    "/bin/*", "/sbin/*", "/rustc/*",
                                           "/rust/deps/*", "/nix/*", "linux-vdso*", "[vdso]", NULL};

static const char *const installed_folders[] = {"/site-packages/", "/dist-packages/", NULL};
static const char *const standard_library_folders[] = {"/lib/python3", "/lib64/python3", NULL};
static const char *const crate_folders[] = {"/registry/src/", "cargo/git/checkouts/", NULL};
static const char *const toolchain_folders[] = {// Headers
                                                "/include/c++/", "/lib/gcc/", "/lib/clang/", "/sysroot/usr/",
                                                "/lib/rustlib/", "/include/python3", "Cython/Includes/",
                                                // The sources of runtimes, which may be linked in statically
                                                "/libstdc++-v3/", "/libgcc/", "/libgomp/", "/libgfortran/", "/libcxx/",
                                                "/libcxxabi/", "/openmp/runtime/src/",
                                                // Where conda builds packages
                                                "/feedstock_root/build_artifacts/", "/conda-bld/", NULL};

// A toolchain's runtime may lie in any folder, and have lines. Wheels add a hash to the name, after a dash.
static const char *const toolchain_modules[] = {
    "libstdc++*", "libc++*",      "libgcc_s*",      "libgomp*",    "libomp.*",    "libomp-*",
    "libiomp5*",  "libgfortran*", "libquadmath*",   "libatomic.*", "libunwind.*", "libstd-*",
    "libc.so*",   "libm.so*",     "libpthread.so*", "ld-linux*",   NULL};

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++) {
        const char *next = text, *pattern = *patterns;
        for (; *next && *next == *pattern; next++)
            pattern++;
        if (*pattern == '*' || *pattern == *next)
            return true;
    }
    return false;
}

// What follows the first of `folders` that is in the path, or NULL.
static const char *after_any(const char *path, const char *const *folders) {
    for (; *folders; folders++) {
        const char *found = strstr(path, *folders);
        if (found)
            return found + strlen(*folders);
    }
    return NULL;
}

static const char *after_slash(const char *path) {
    const char *slash = path ? strchr(path, '/') : NULL;
    return slash ? slash + 1 : NULL;
}

const char *ht_path_within_python(const char *path) {
    const char *rest = after_any(path, installed_folders);
    return rest ? rest : after_slash(after_any(path, standard_library_folders));
}

// The last part of the folder that ends at `end`, or NULL.
static char *folder_name(const char *path, const char *end) {
    const char *slash = memrchr(path, '/', (size_t)(end - path)), *start = slash ? slash + 1 : path;
    return start < end ? ht_format("%.*s", (int)(end - start), start) : NULL;
}

char *ht_environment_of_package(const char *path) {
    const char *library = after_any(path, installed_folders) ? strstr(path, "/lib/python3") : NULL;
    return library ? folder_name(path, library) : NULL;
}

char *ht_environment_of_command(const char *path) {
    const char *name = ht_base_name(path), *folder = name - ht_min((size_t)(name - path), strlen("/bin/"));
    return ht_starts_with(folder, "/bin/") && !strchr(name, '.') ? folder_name(path, folder) : NULL;
}

static bool is_installed(const char *path) {
    // Container images keep the application in /usr/src.
    bool is_system = matches_any(path, system_paths) && !ht_starts_with(path, "/usr/src/");
    return is_system || ht_path_within_python(path) || after_any(path, crate_folders) ||
           after_any(path, toolchain_folders);
}

bool ht_is_python_program(const char *path) {
    const char *name = ht_base_name(path);
    if (!ht_starts_with(name, "python"))
        return false;
    name += strlen("python");
    name += strspn(name, "0123456789.");
    return !name[strspn(name, "td")];
}

enum ht_role ht_role_of_python_file(const char *path) {
    static const char *const frozen_importers[] = {"<frozen importlib*", "<frozen runpy>", "<frozen zipimport>", NULL};
    static const char *const importers[] = {"runpy.py", "importlib/__init__.py", "importlib/_bootstrap*", NULL};
    const char *within = ht_path_within_python(path);
    if (matches_any(path, frozen_importers) || (within && matches_any(within, importers)))
        return HT_ROLE_INTERPRETER;
    if (ht_starts_with(path, "<frozen ") || is_installed(path))
        return HT_ROLE_LIBRARY;
    return *path == '<' && !ht_starts_with(path, "<ipython-input") ? HT_ROLE_OWN_STRING : HT_ROLE_OWN;
}

enum ht_role ht_role_of_native_file(const char *path) {
    if (!*path)
        return HT_ROLE_OWN_BINARY;
    if (after_any(path, allocator_folders))
        return HT_ROLE_PLUMBING;
    return is_installed(path) ? HT_ROLE_LIBRARY : HT_ROLE_OWN;
}

enum ht_role ht_role_of_module(const char *path) {
    const char *name = ht_base_name(path);
    if (matches_any(name, allocator_modules))
        return HT_ROLE_PLUMBING;
    if (ht_is_python_program(name) || ht_starts_with(name, "libpython3"))
        return HT_ROLE_INTERPRETER;
    return !*path || is_installed(path) || matches_any(name, toolchain_modules) ? HT_ROLE_LIBRARY : HT_ROLE_OWN;
}

// <usize as core::fmt::Display>::fmt or <str>::trim. Only the standard library can write these for a type without a
// path.
static bool is_of_rust_primitive(const char *name) {
    if (*name != '<')
        return false;
    const char *trait = strstr(name, " as "), *colons = strstr(name, "::");
    if (trait && colons > trait)
        return matches_any(trait + strlen(" as "), standard_functions);
    return colons && colons[-1] == '>';
}

static bool is_standard(const char *name) {
    return matches_any(name, standard_functions) || is_of_rust_primitive(name);
}

// Template arguments may name any allocator, so they are passed over.
static bool sounds_like_allocator(const char *name) {
    static const char *const parts[] = {
        "malloc",         "Malloc",     "calloc",     "realloc",      "Realloc",      "zalloc", "Allocator::",
        "::operator new", "::allocate", "::Allocate", "MemoryPool::", "PoolBuffer::", NULL};
    static const char *const starts[] = {"alloc_*", "allocate*", NULL};
    if (!strstr(name, "lloc") && !strstr(name, " new") && !strstr(name, "Pool"))
        return false;
    ht_auto_free char *plain = ht_copy_text(name);
    char *end = plain;
    size_t depth = 0;
    for (const char *next = name + (*name == '<'); *next; next++) {
        depth += *next == '<';
        if (!depth && *next != '>')
            *end++ = *next;
        depth -= depth && *next == '>';
    }
    *end = '\0';
    return after_any(plain, parts) || matches_any(plain, starts) || ht_ends_with(plain, "_alloc");
}

enum ht_purpose ht_purpose_of_native_function(const char *name) {
    if (matches_any(name, built_in_allocator_functions))
        return HT_PURPOSE_ALLOCATOR;
    if (is_standard(name))
        return HT_PURPOSE_STANDARD;
    if (matches_any(name, wrapper_functions))
        return HT_PURPOSE_WRAPPER;
    if (!sounds_like_allocator(name))
        return HT_PURPOSE_OTHER;
    return ht_starts_with(name, "v8::") ? HT_PURPOSE_WRAPPER : HT_PURPOSE_LIKELY_WRAPPER;
}

const char *ht_advice_on_pool(const char *marker) {
    static const struct {
        const char *part, *advice;
    } pools[] = {{"[Go's heap", "for its lines, use Go's runtime/pprof"},
                 {"[the JVM's heap", "for its objects, use jcmd PID GC.class_histogram"},
                 {"[Arrow's pool", "for its lines, set ARROW_DEFAULT_MEMORY_POOL=system"},
                 {"[DuckDB's pool", "for its uses, query duckdb_memory()"},
                 {"pool in _polars", "for its lines, install polars with pip"},
                 {"'s pool", "for its lines, build it with malloc or, in Rust, with symbols"}};
    for (size_t i = 0; i < HT_COUNT(pools); i++)
        if (strstr(marker, pools[i].part))
            return pools[i].advice;
    return NULL;
}

enum ht_role ht_role_of_native_function(const char *name) {
    enum ht_purpose purpose = ht_purpose_of_native_function(name);
    if (purpose == HT_PURPOSE_ALLOCATOR || matches_any(name, allocator_functions) || matches_any(name, start_functions))
        return HT_ROLE_PLUMBING;
    if (matches_any(name, interpreter_functions) ||
        (matches_any(name, cython_functions) && !matches_any(name, cython_users_functions)))
        return HT_ROLE_INTERPRETER;
    return purpose == HT_PURPOSE_STANDARD || purpose == HT_PURPOSE_WRAPPER ? HT_ROLE_LIBRARY : HT_ROLE_OWN;
}

static char *copy_until(const char *text, const char *stops) {
    return ht_format("%.*s", (int)strcspn(text, stops), text);
}

static char *python_package(const char *file, const char *run_folder) {
    const char *within = ht_path_within_python(file);
    if (within)
        return copy_until(within, "/.");
    if (ht_starts_with(file, "<frozen "))
        return copy_until(file + strlen("<frozen "), ".>");
    within = ht_path_within(file, run_folder);
    if (within)
        return copy_until(within, "/.");
    return copy_until(*file == '/' || *file == '.' ? ht_base_name(file) : file, "/.");
}

static char *native_package(const char *file, const char *module) {
    const char *within = ht_path_within_python(module), *crate = after_slash(after_any(file, crate_folders));
    if (within && !ht_starts_with(within, "lib-dynload/"))
        return copy_until(within, "/.");
    if (crate)
        return copy_until(crate, "/");
    if (ht_starts_with(file, "/rustc/") || strstr(file, "/include/c++/"))
        return ht_copy_text("std");
    return copy_until(ht_base_name(module), strstr(ht_base_name(module), ".so") ? "." : "");
}

char *ht_package_of(const char *file, const char *module, const char *run_folder) {
    bool is_script = *file && strcmp(module, HT_GENERATED_MODULE) == 0;
    return *module && !is_script ? native_package(file, module) : python_package(file, run_folder);
}
