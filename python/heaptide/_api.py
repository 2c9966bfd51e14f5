"""Every public name, for the package to load at first use."""

from heaptide._capture import Capture as Capture
from heaptide._capture import open as open
from heaptide._files import get_include as get_include
from heaptide._live import drain_samples as drain_samples
from heaptide._live import origin as origin
from heaptide._live import snapshot as snapshot
from heaptide._live import stats as stats
from heaptide._measure import Measure as Measure
from heaptide._measure import measure as measure
from heaptide._profile import Profile as Profile
from heaptide._recording import flush as flush
from heaptide._recording import is_recording as is_recording
from heaptide._recording import record as record
from heaptide._recording import reset as reset
from heaptide._recording import set_stacks as set_stacks
from heaptide._recording import stacks_enabled as stacks_enabled
from heaptide._recording import start as start
from heaptide._recording import stop as stop
from heaptide._results import Allocation as Allocation
from heaptide._results import Event as Event
from heaptide._results import Frame as Frame
from heaptide._results import Process as Process
from heaptide._results import Row as Row
from heaptide._results import Stack as Stack
from heaptide._results import Stats as Stats
from heaptide._results import Usage as Usage
