#pragma once

#include "tasks/asr/whisper/beam_search.h"

namespace quire::tasks {

// Where sound ends abruptly, a decode with timestamps may miss the end and run on, often by repeating itself. One
// without timestamps seldom does. If `plain` has the words of `timed` but stops sooner, `timed` is made to end as it
// does.
void cut_run_on(const runtime::WhisperModel& model, const Hypothesis& plain, Hypothesis& timed);

}  // namespace quire::tasks
