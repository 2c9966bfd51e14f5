#include "capture/redaction.h"

void ht_redaction_deinit(struct ht_redaction *redaction) {
    ht_vector_free(&redaction->is_masked);
    ht_scripts_free(&redaction->scripts);
}

struct pass {
    struct ht_redaction *redaction;
    struct ht_capture *capture;
    bool keeps_code;
};

// Returns the string, if this is the first time that it is asked for.
static const char *take_up(const struct pass *pass, uint32_t id) {
    uint8_t *is_masked = &pass->redaction->is_masked.items[id];
    if (!id || *is_masked)
        return NULL;
    *is_masked = true;
    return ht_capture_string(pass->capture, id);
}

// Takes over `masked`. Later chunks count on the ids, so the string itself changes.
static void replace(struct ht_capture *capture, uint32_t id, char *masked) {
    if (strcmp(ht_capture_string(capture, id), masked) != 0) {
        capture->strings.items[id] = capture->text.count;
        ht_put_bytes(&capture->text, masked, strlen(masked) + 1);
    }
    free(masked);
}

static void mask_command(const struct pass *pass, uint32_t id) {
    const char *command = take_up(pass, id);
    if (!command)
        return;
    ht_scripts_note_command(&pass->redaction->scripts, command);
    replace(pass->capture, id, ht_mask_command(command, pass->keeps_code));
}

// A warning quotes a command as "process 7 (COMMAND) was ...", and may cut it inside a quoted word.
static void mask_warning(const struct pass *pass, uint32_t id) {
    const char *text = take_up(pass, id), *process = text ? strstr(text, "process ") : NULL;
    const char *start = process ? strchr(process, '(') : NULL, *end = NULL;
    if (!start)
        return;
    start++;
    for (const char *next = start; (next = strstr(next, ") was ")); next++)
        end = next;
    end = end ? end : start + strlen(start);
    ht_auto_free char *command = ht_copy_part(start, (size_t)(end - start));
    ht_auto_free char *masked = ht_mask_command(command, pass->keeps_code);
    replace(pass->capture, id, ht_format("%.*s%s%s", (int)(start - text), text, masked, end));
}

static void mask_commands(const struct pass *pass) {
    struct ht_capture *capture = pass->capture;
    ht_vector_resize(&pass->redaction->is_masked, capture->strings.count);
    mask_command(pass, ht_capture_run(capture)->command);
    ht_vector_each (process, &capture->processes)
        mask_command(pass, process->command);
    ht_vector_each (image, &capture->images)
        mask_command(pass, image->command);
    ht_vector_each (warning, &capture->warnings)
        mask_warning(pass, warning->text);
}

void ht_redact(struct ht_redaction *redaction, struct ht_capture *capture) {
    struct pass pass = {redaction, capture, .keeps_code = true};
    mask_commands(&pass);
    ht_vector_each (frame, &capture->frames) {
        struct ht_symbol *symbol = &capture->symbols.items[frame->symbol];
        if (frame->kind == HT_FRAME_PYTHON && symbol->source &&
            !ht_is_python_source(&redaction->scripts, ht_capture_string(capture, symbol->file),
                                 ht_capture_string(capture, symbol->function)))
            symbol->source = 0;
    }
    ht_vector_each (symbol, &capture->symbols) {
        const char *line = take_up(&pass, symbol->source);
        if (line)
            replace(capture, symbol->source,
                    ht_mask_code(line, ht_syntax_of(ht_capture_string(capture, symbol->file))));
    }
}

void ht_omit_source(struct ht_capture *capture) {
    struct ht_redaction redaction = {0};
    mask_commands(&(struct pass){&redaction, capture, .keeps_code = false});
    ht_redaction_deinit(&redaction);
    ht_vector_each (symbol, &capture->symbols)
        symbol->source = 0;
}
