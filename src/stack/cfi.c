#include "stack/cfi.h"

#include "arch/arch.h"
#include "arch/calls.h"
#include "base/search.h"
#include "stack/memory.h"

// The numbers below are those of the DWARF standard and of the LSB's description of .eh_frame.
enum { ENCODING_UDATA4 = 0x03, ENCODING_PCREL = 0x10, ENCODING_TABLE = 0x3b };
enum { OP_DEREF = 0x06, OP_AND = 0x1a, OP_PLUS_UCONST = 0x23, OP_LIT0 = 0x30, OP_BREG0 = 0x70, OP_BREG31 = 0x8f };
enum { PLT_EXPRESSION_BYTES = 11, PLT_THRESHOLD_AT = 6 };
enum {
    CFA_NOP,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE,
    CFA_GNU_ARGS_SIZE,
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
};

enum { WORD = sizeof(uintptr_t), MAX_REMEMBERED = 8 };

struct common_entry {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t address_encoding;
    bool has_augmentation, is_signal_frame;
    const uint8_t *instructions, *end;
};

struct machine {
    const struct common_entry *common;
    uintptr_t location, target;
    struct ht_cfi_state state, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
    int32_t *saved; // For ht_cfi_saved_registers, or NULL.
};

static uint8_t read_byte(const uint8_t **next) {
    return ht_peek(uint8_t, (*next)++);
}

static uint64_t read_fixed(const uint8_t **next, size_t size) {
    uint64_t value = 0;
    ht_peek_bytes(&value, *next, size);
    *next += size;
    return value;
}

static uint64_t read_leb(const uint8_t **next, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = read_byte(next);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return is_signed && shift < 64 && byte & 0x40 ? value | ~(uint64_t)0 << shift : value;
}

static uint64_t read_unsigned(const uint8_t **next) {
    return read_leb(next, false);
}

static int64_t read_signed(const uint8_t **next) {
    return (int64_t)read_leb(next, true);
}

static uintptr_t read_encoded(const uint8_t **next, uint8_t encoding) {
    uintptr_t base = (encoding & 0x70) == ENCODING_PCREL ? (uintptr_t)*next : 0;
    bool is_signed = encoding & 8;
    switch (encoding & 7) {
    case 1:
        return base + read_leb(next, is_signed);
    case 2:
        return base + (is_signed ? (uintptr_t)(int16_t)read_fixed(next, 2) : read_fixed(next, 2));
    case 3:
        return base + (is_signed ? (uintptr_t)(int32_t)read_fixed(next, 4) : read_fixed(next, 4));
    default:
        return base + read_fixed(next, 8);
    }
}

// The last entry that starts at or before `address`, by the sorted table that every linker writes.
const uint8_t *ht_cfi_description(const uint8_t *header, uintptr_t address) {
    uint8_t start[4] = {0};
    if (header)
        ht_peek_bytes(start, header, sizeof start);
    if (start[0] != 1 || start[2] != ENCODING_UDATA4 || start[3] != ENCODING_TABLE)
        return NULL;
    const uint8_t *next = header + sizeof start;
    read_encoded(&next, start[1]);
    size_t count = read_fixed(&next, 4);
    const struct {
        int32_t start, description;
    } *table = (const void *)next;
    intptr_t offset = (intptr_t)(address - (uintptr_t)header);
    size_t later = ht_first_where(at, 0, count, ht_peek(int32_t, &table[at].start) > offset);
    return later ? header + ht_peek(int32_t, &table[later - 1].description) : NULL;
}

static bool read_common_entry(const uint8_t *next, struct common_entry *common) {
    size_t length = read_fixed(&next, 4);
    *common = (struct common_entry){.end = next + length};
    next += 4;
    uint8_t version = read_byte(&next);
    const uint8_t *augmentation = next;
    while (read_byte(&next))
        continue;
    common->code_alignment = read_unsigned(&next);
    common->data_alignment = read_signed(&next);
    if ((version == 1 ? read_fixed(&next, 1) : read_unsigned(&next)) != HT_DWARF_RETURN_ADDRESS)
        return false;
    common->instructions = next;
    uint8_t letter = read_byte(&augmentation);
    if (letter != 'z')
        return !letter;
    common->has_augmentation = true;
    size_t data_length = read_unsigned(&next);
    common->instructions = next + data_length;
    while ((letter = read_byte(&augmentation))) {
        if (letter == 'R') {
            common->address_encoding = read_byte(&next);
        } else if (letter == 'P') {
            uint8_t encoding = read_byte(&next);
            read_encoded(&next, encoding);
        } else if (letter == 'L') {
            next++;
        } else if (letter == 'S') {
            common->is_signal_frame = true;
        }
    }
    return true;
}

static void save_at(struct ht_cfi_state *state, uint64_t number, int64_t offset) {
    if (number == HT_DWARF_FRAME_POINTER) {
        state->fp_offset = (int32_t)offset;
    } else if (number == HT_DWARF_BASE_POINTER) {
        state->base_offset = (int32_t)offset;
    } else if (number == HT_DWARF_RETURN_ADDRESS) {
        state->return_offset = (int32_t)offset;
        state->return_register = HT_NO_REGISTER;
    }
}

static void note_save(struct machine *machine, uint64_t number, int64_t offset) {
    save_at(&machine->state, number, offset);
    if (machine->saved && number < HT_CFI_REGISTERS && number != HT_DWARF_RETURN_ADDRESS)
        machine->saved[number] = (int32_t)offset;
}

static void restore(struct machine *machine, uint64_t number) {
    const struct ht_cfi_state *initial = &machine->initial;
    int32_t offset = number == HT_DWARF_BASE_POINTER ? initial->base_offset : initial->return_offset;
    save_at(&machine->state, number, number == HT_DWARF_FRAME_POINTER ? initial->fp_offset : offset);
    if (number == HT_DWARF_RETURN_ADDRESS)
        machine->state.return_register = initial->return_register;
}

// Linkers describe a whole PLT as "sp + 8, and 8 more from byte N of each 16-byte entry on", where it has pushed.
static bool is_plt_expression(const uint8_t *operation, size_t length) {
    static const uint8_t start[] = {
        OP_BREG0 + HT_DWARF_STACK_POINTER, WORD, OP_BREG0 + HT_DWARF_RETURN_ADDRESS, 0, OP_LIT0 + 15, OP_AND,
    };
    uint8_t found[sizeof start];
    return length == PLT_EXPRESSION_BYTES &&
           memcmp(ht_peek_bytes(found, operation, sizeof found), start, sizeof start) == 0;
}

// The other expression in use is "the word at a register plus a constant": GCC's for a realigned frame, and, with
// a constant added, that of OpenSSL's assembly.
static void define_cfa_by_expression(struct ht_cfi_state *state, const uint8_t **next, uintptr_t address) {
    size_t length = read_unsigned(next);
    const uint8_t *operation = *next;
    *next += length;
    state->is_cfa_indirect = !is_plt_expression(operation, length);
    if (!state->is_cfa_indirect) {
        state->cfa_register = HT_DWARF_STACK_POINTER;
        state->cfa_offset = OP_LIT0 + address % 16 >= ht_peek(uint8_t, operation + PLT_THRESHOLD_AT) ? 2 * WORD : WORD;
        return;
    }
    state->cfa_register = HT_NO_REGISTER;
    uint8_t first = read_byte(&operation);
    if (first < OP_BREG0 || first > OP_BREG31)
        return;
    state->cfa_offset = (int32_t)read_signed(&operation);
    if (operation >= *next || read_byte(&operation) != OP_DEREF)
        return;
    if (operation < *next && read_byte(&operation) != OP_PLUS_UCONST)
        return;
    uint64_t addend = operation < *next ? read_unsigned(&operation) : 0;
    state->cfa_addend = (uint8_t)addend;
    if (operation == *next && addend <= UINT8_MAX)
        state->cfa_register = (uint8_t)(first - OP_BREG0);
}

static bool execute(struct machine *machine, const uint8_t **next) {
    struct ht_cfi_state *state = &machine->state;
    int64_t scale = machine->common->data_alignment;
    uint8_t byte = read_byte(next), opcode = byte & 0xc0 ? byte & 0xc0 : byte;
    uint64_t operand = byte & 0x3f;
    switch (opcode) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE_WITH_PC: // Every return address loses its signature, whether it has one or not.
    case CFA_NEGATE_RA_STATE:
        return true;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        operand = read_fixed(next, (size_t)1 << (opcode - CFA_ADVANCE_LOC1));
        __attribute__((fallthrough));
    case CFA_ADVANCE_LOC:
        machine->location += operand * machine->common->code_alignment;
        return true;
    case CFA_SET_LOC:
        machine->location = read_encoded(next, machine->common->address_encoding);
        return true;
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        operand = read_unsigned(next);
        __attribute__((fallthrough));
    case CFA_OFFSET:
        note_save(machine, operand, (int64_t)read_leb(next, opcode == CFA_OFFSET_EXTENDED_SF) * scale);
        return true;
    case CFA_RESTORE_EXTENDED:
        operand = read_unsigned(next);
        __attribute__((fallthrough));
    case CFA_RESTORE:
        restore(machine, operand);
        return true;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        operand = read_unsigned(next);
        save_at(state, operand, 0);
        if (opcode == CFA_SAME_VALUE && operand == HT_DWARF_RETURN_ADDRESS)
            state->return_register = HT_DWARF_LINK_REGISTER;
        return true;
    case CFA_REGISTER:
        operand = read_unsigned(next);
        save_at(state, operand, 0);
        byte = (uint8_t)read_unsigned(next);
        state->return_register = operand == HT_DWARF_RETURN_ADDRESS ? byte : state->return_register;
        return true;
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        save_at(state, read_unsigned(next), 0);
        read_unsigned(next);
        return true;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION:
        save_at(state, read_unsigned(next), 0);
        operand = read_unsigned(next);
        *next += operand;
        return true;
    case CFA_REMEMBER_STATE:
        if (machine->remembered_count == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = *state;
        return true;
    case CFA_RESTORE_STATE:
        if (!machine->remembered_count)
            return false;
        *state = machine->remembered[--machine->remembered_count];
        return true;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
        state->cfa_register = (uint8_t)read_unsigned(next);
        state->is_cfa_indirect = false;
        __attribute__((fallthrough));
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        state->cfa_offset = opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET
                                ? (int32_t)read_unsigned(next)
                                : (int32_t)(read_signed(next) * scale);
        return true;
    case CFA_DEF_CFA_REGISTER:
        state->cfa_register = (uint8_t)read_unsigned(next);
        state->is_cfa_indirect = false;
        return true;
    case CFA_DEF_CFA_EXPRESSION:
        define_cfa_by_expression(state, next, machine->target);
        return true;
    case CFA_GNU_ARGS_SIZE:
        read_unsigned(next);
        return true;
    default:
        return false;
    }
}

static bool run(struct machine *machine, const uint8_t *next, const uint8_t *end) {
    while (next < end && machine->location <= machine->target)
        if (!execute(machine, &next))
            return false;
    return true;
}

static union ht_rule rule_of_state(const struct ht_cfi_state *state) {
    int64_t cfa_offset = state->is_cfa_indirect ? -(int64_t)state->cfa_offset : state->cfa_offset;
    union ht_rule rule = ht_rule_near((uint64_t)cfa_offset / WORD, -(uint32_t)state->return_offset / WORD,
                                      -(uint32_t)state->fp_offset / WORD);
    rule.kind = HT_RULE_UNUSUAL;
    bool has_size = (int64_t)rule.cfa_words * WORD == cfa_offset;
    bool fits = has_size && state->return_offset && (intptr_t)ht_rule_return_slot(rule, 0) == state->return_offset &&
                (rule.fp_words ? (intptr_t)ht_rule_fp_slot(rule, 0) : 0) == state->fp_offset;
    bool is_leaf = !state->return_offset && !state->fp_offset && state->return_register == HT_DWARF_LINK_REGISTER;
    if (!state->return_offset && state->return_register == HT_NO_REGISTER)
        rule.kind = HT_RULE_OUTERMOST;
    else if (is_leaf && has_size && state->cfa_register == HT_DWARF_STACK_POINTER && !state->is_cfa_indirect)
        rule.kind = HT_RULE_LEAF;
    else if (fits && state->cfa_register == HT_DWARF_STACK_POINTER && !state->is_cfa_indirect)
        rule.kind = HT_RULE_FROM_SP;
    else if (fits && state->cfa_register == HT_DWARF_FRAME_POINTER && !state->is_cfa_indirect)
        rule.kind = HT_RULE_FROM_FP;
    else if (fits && state->cfa_register == HT_DWARF_FRAME_POINTER && !state->cfa_addend)
        rule.kind = HT_RULE_REALIGNED;
    return rule;
}

// Leaves `next` to `end` at the rest of the description.
static struct ht_cfi_extent read_description(const uint8_t **next, const uint8_t **end, struct common_entry *common) {
    if (!*next)
        return (struct ht_cfi_extent){0};
    size_t length = read_fixed(next, 4);
    const uint8_t *link = *next;
    *end = link + length;
    if (length == UINT32_MAX || !read_common_entry(link - read_fixed(next, 4), common))
        return (struct ht_cfi_extent){0};
    uintptr_t start = read_encoded(next, common->address_encoding);
    return (struct ht_cfi_extent){start, start + read_encoded(next, common->address_encoding & 0x0f)};
}

struct ht_cfi_extent ht_cfi_extent(const uint8_t *description) {
    struct common_entry common;
    const uint8_t *end;
    return read_description(&description, &end, &common);
}

static uintptr_t start_if_within(struct ht_cfi_extent extent, uintptr_t address) {
    return address - extent.start < extent.end - extent.start ? extent.start : 0;
}

uintptr_t ht_cfi_function_start(const uint8_t *eh_frame_hdr, uintptr_t address) {
    return start_if_within(ht_cfi_extent(ht_cfi_description(eh_frame_hdr, address)), address);
}

// Some of aarch64's assembly puts the CFA below the pair that has its return address, where the caller's sp cannot be.
// In libffi the other of the pair is the frame pointer; in glibc's lazy binding it is not.
static void move_cfa_past_return_address(struct ht_cfi_state *state) {
    if (state->return_offset != WORD)
        return;
    state->cfa_offset += 2 * WORD;
    state->return_offset = -WORD;
    state->fp_offset = state->cfa_register == HT_DWARF_FRAME_POINTER ? -2 * WORD : 0;
}

enum finding { FOUND_NOTHING, FOUND_SIGNAL_FRAME, FOUND_STATE };

// A state that is not understood has no register for its CFA.
static enum finding find_state(const uint8_t *description, uintptr_t address, struct ht_cfi_state *state,
                               int32_t *saved) {
    struct common_entry common;
    const uint8_t *next = description, *end;
    uintptr_t start = start_if_within(read_description(&next, &end, &common), address);
    if (!start || common.is_signal_frame)
        return start ? FOUND_SIGNAL_FRAME : FOUND_NOTHING;
    if (common.has_augmentation) {
        size_t data_length = read_unsigned(&next);
        next += data_length;
    }

    struct machine machine = {&common, start, address, .state.return_register = HT_DWARF_LINK_REGISTER};
    machine.saved = saved;
    bool understood = run(&machine, common.instructions, common.end);
    machine.initial = machine.state;
    if (!understood || !run(&machine, next, end))
        machine.state.cfa_register = HT_NO_REGISTER;
    *state = machine.state;
    move_cfa_past_return_address(state);
    return FOUND_STATE;
}

bool ht_cfi_state(const uint8_t *description, uintptr_t address, struct ht_cfi_state *state) {
    return find_state(description, address, state, NULL) == FOUND_STATE;
}

void ht_cfi_saved_registers(const uint8_t *description, uintptr_t address, int32_t offsets[HT_CFI_REGISTERS]) {
    memset(offsets, 0, HT_CFI_REGISTERS * sizeof *offsets);
    find_state(description, address, &(struct ht_cfi_state){0}, offsets);
}

union ht_rule ht_cfi_rule_by(const uint8_t *description, uintptr_t address) {
    struct ht_cfi_state state;
    enum finding finding = find_state(description, address, &state, NULL);
    if (finding == FOUND_STATE)
        return rule_of_state(&state);
    return finding == FOUND_NOTHING ? HT_RULE_FRAME_POINTER : (union ht_rule){.kind = HT_RULE_SIGNAL};
}

// False unless the code is in the page of `known`, with which the module may begin or end.
static bool is_code_near(uintptr_t known, uintptr_t start, size_t size, bool matches(const uint8_t *code)) {
    uint8_t code[HT_SIGNAL_RETURN_BYTES + HT_PLT_JUMP_BYTES + HT_ENTRY_POINT_BYTES];
    return (start ^ known) < HT_LEAST_PAGE_BYTES && ((start + size - 1) ^ known) < HT_LEAST_PAGE_BYTES &&
           matches(ht_peek_bytes(code, (const void *)start, size));
}

union ht_rule ht_module_rule(const uint8_t *eh_frame_hdr, uintptr_t address) {
    const uint8_t *description = ht_cfi_description(eh_frame_hdr, address);
    if (HT_STUBS_HAVE_TABLES || start_if_within(ht_cfi_extent(description), address))
        return ht_cfi_rule_by(description, address);
    if (is_code_near(address, address + 1, HT_SIGNAL_RETURN_BYTES, ht_is_signal_return))
        return (union ht_rule){.kind = HT_RULE_SIGNAL};
    if (is_code_near(address, address + 1 - HT_ENTRY_POINT_BYTES, HT_ENTRY_POINT_BYTES, ht_is_entry_point))
        return (union ht_rule){.kind = HT_RULE_OUTERMOST};
    // Nothing returns into an entry of the PLT, so only an interrupted instruction can be in one.
    bool is_interrupted = address % HT_INSTRUCTION_ALIGNMENT == 0;
    for (uintptr_t back = 0; is_interrupted && back <= HT_PLT_JUMP_BYTES; back += HT_INSTRUCTION_ALIGNMENT)
        if (is_code_near(address, address - back, HT_PLT_JUMP_BYTES, ht_is_plt_jump))
            return (union ht_rule){.kind = HT_RULE_LEAF};
    return HT_RULE_FRAME_POINTER;
}
