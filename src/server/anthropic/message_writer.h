#pragma once

#include <string>
#include <vector>

#include "server/generation.h"

namespace quire::server::anthropic {

// How a model's reasoning reaches the client.
enum class ThinkingDisplay {
  dropped,  // thinking is off, and clients then take the first block for the answer
  omitted,  // a block that has it only in its signature
  shown,
};

struct MessageForm {
  std::string model;
  bool streams;
  ThinkingDisplay thinking;
  int longest_sequence;  // in tokens, the prompt included
  std::vector<std::string> stop_sequences;
};

// Writes a message, or its stream of events.
GenerationReply message_reply(MessageForm form);

}  // namespace quire::server::anthropic
