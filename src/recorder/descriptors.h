// The descriptors that a recorder is born with.
#pragma once

// Opens /dev/null, for the recorder alone, on those of the three standard descriptors that are closed.
void ht_reserve_standard_fds(void);

// Closes what was inherited but for standard error, so that others see the end of a pipe when the program closes it.
void ht_drop_inherited_fds(void);
