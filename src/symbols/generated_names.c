#include "symbols/generated_names.h"

#include <ctype.h>

#include "base/text.h"
#include "symbols/demangle.h"

static char *copy_of(const char *start, const char *end) {
    return ht_format("%.*s", (int)(end - start), start);
}

// The end of `text` without its last ":digits".
static const char *before_number(const char *text, const char *end) {
    const char *digits = end;
    while (digits > text && isdigit((unsigned char)digits[-1]))
        digits--;
    return digits > text && digits < end && digits[-1] == ':' ? digits - 1 : end;
}

// "JS:*render /srv/app.js:12:16". The sign tells which of V8's compilers made the code.
static bool is_from_v8(const char *symbol, struct ht_generated_name *name) {
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "Script:", "Eval:", "InterpretedFunction:"};
    const char *function = NULL;
    for (size_t i = 0; i < HT_COUNT(kinds); i++)
        function = ht_starts_with(symbol, kinds[i]) ? symbol + strlen(kinds[i]) : function;
    if (!function)
        return false;
    function += strspn(function, "*~^+'");
    // Both a getter's name and a path may hold spaces.
    const char *space = strstr(function, " file://"), *end = function + strlen(function);
    space = space ? space : strstr(function, " /");
    space = space ? space : strrchr(function, ' ');
    const char *file = space ? space + strlen(ht_starts_with(space, " file://") ? " file://" : " ") : end;
    name->function = space == function ? ht_copy_text("<anonymous>") : copy_of(function, space ? space : end);
    name->file = copy_of(file, before_number(file, before_number(file, end)));
    return true;
}

// "long shop.Orders.total(int, java.lang.String)"
static bool is_from_jvm(const char *symbol, struct ht_generated_name *name) {
    const char *function = strchr(symbol, ' '), *end = strchr(symbol, '(');
    if (!function || end < function || !ht_ends_with(symbol, ")") ||
        strcspn(function + 1, " (") != (size_t)(end - function - 1) || !memchr(function, '.', (size_t)(end - function)))
        return false;
    *name = (struct ht_generated_name){copy_of(function + 1, end), ht_copy_text("")};
    return true;
}

// numba spells a byte that C++ does not allow as an underscore and two hexadecimal digits. Only < and > are undone,
// since a name such as load_10 was never encoded.
static void put_numba_part(ht_buffer *text, const char *part, size_t length) {
    for (size_t i = 0; i < length; i++) {
        bool is_bracket =
            i + 3 <= length && ((!i && ht_starts_with(part, "_3c")) ||
                                (i + 3 == length && ht_starts_with(part, "_3c") && ht_starts_with(part + i, "_3e")));
        ht_vector_push(text, (uint8_t)(!is_bracket ? part[i] : i ? '>' : '<'));
        i += is_bracket ? 2 : 0;
    }
}

// _ZN4shop7kernels4wideB2v3B38c8tJ...: the module's parts and the qualified name's, then tags, the first a version.
// The function's name starts at the first class, at the function before <locals>, or else at the last part.
static bool is_from_numba(const char *symbol, struct ht_generated_name *name) {
    // The loop of a ufunc usually has the function inlined.
    symbol +=
        ht_starts_with(symbol, "__ufunc__.") || ht_starts_with(symbol, "__gufunc__.") ? strcspn(symbol, ".") + 1 : 0;
    if (!ht_starts_with(symbol, "_ZN") || ht_starts_with(symbol, "_ZN7cpython"))
        return false;
    ht_auto_vector ht_buffer text = {0};
    size_t function = 0;
    bool has_begun = false;
    char *next = (char *)symbol + strlen("_ZN");
    while (isdigit((unsigned char)*next)) {
        size_t length = strtoul(next, &next, 10);
        if (strnlen(next, length) < length)
            return false;
        has_begun |= ht_starts_with(next, "_3clocals");
        ht_put_bytes(&text, ".", text.count != 0);
        function = has_begun ? function : text.count;
        has_begun |= text.count && isupper((unsigned char)*next);
        put_numba_part(&text, next, length);
        next += length;
    }
    if (!function || *next != 'B' || !isdigit((unsigned char)next[1]) || next[2] != 'v')
        return false;
    const char *whole = (const char *)text.items;
    *name =
        (struct ht_generated_name){copy_of(whole + function, whole + text.count), copy_of(whole, whole + function - 1)};
    return true;
}

struct ht_generated_name ht_generated_name_of(const char *symbol) {
    struct ht_generated_name name;
    if (is_from_v8(symbol, &name) || is_from_numba(symbol, &name) || is_from_jvm(symbol, &name))
        return name;
    if (*symbol != '_')
        return (struct ht_generated_name){ht_copy_text(symbol), ht_copy_text("")};
    ht_buffer text = {0};
    ht_put_demangled(&text, symbol);
    ht_vector_push(&text, 0);
    return (struct ht_generated_name){(char *)text.items, ht_copy_text("")};
}

void ht_generated_name_free(struct ht_generated_name *name) {
    free(name->function);
    free(name->file);
}
