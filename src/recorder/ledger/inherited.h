// Reads the list of its parent's memory that a forked image was born with.
#pragma once

#include "recorder/ledger/reader.h"

// Does nothing until the list is whole, or after that. Its stacks are in the parent's ledger, so it is of no use once
// the parent has left `readers`.
void ht_inherited_read(struct ht_ledger_reader *reader, const ht_ledger_readers *readers);
