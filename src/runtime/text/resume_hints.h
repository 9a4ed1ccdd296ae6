#pragma once

#include <span>
#include <vector>

#include "text/chat/message.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

// The positions in a chat's prompt at which later prompts are likely to leave it: before the first user's message, for
// another chat with the same instructions; before the last, for an edit of it; and after it, where templates drop the
// reasoning of the turn once the user has spoken again.
std::vector<int> resume_hints_of(std::span<const text::Message> messages, std::span<const Token> prompt,
                                 const text::Tokenizer& tokenizer);

}  // namespace quire::runtime
