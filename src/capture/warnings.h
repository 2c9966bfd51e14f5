// The words by which a gate knows that a capture lacks some work. Released captures have them, so they must not change.
#pragma once

// A merged capture has "NAME: " before each warning of a source. These follow "process PID " or "process PID (COMMAND)
// ".
#define HT_WAS_NOT_RECORDED "was not recorded"
#define HT_RAN_ON_UNRECORDED "ran on unrecorded"
#define HT_STARTED_ANOTHER_PROGRAM "started another program, which ended the recording"

// This follows the command, and a number of MiB follows it.
#define HT_WAS_NOT_RECORDED_AND_HAD HT_WAS_NOT_RECORDED ", and had "

// The last warning has these words if others were dropped.
#define HT_MORE_WARNINGS " more warnings"
