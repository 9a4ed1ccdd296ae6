#pragma once

#include "cli/transcribe/live_input.h"
#include "tasks/asr/live/live_transcriber.h"

namespace quire::cli {

// Prints the words of the input as they are committed, with a line for each phrase, until it ends and all is heard.
void print_live_text(runtime::Service& service, LiveInput& input, const tasks::LiveOptions& options);

}  // namespace quire::cli
