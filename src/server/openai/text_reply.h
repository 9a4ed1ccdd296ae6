#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/http/exchange.h"
#include "server/openai/text_request.h"

namespace quire::server {

// JSON written as text, since a tree of log-probabilities is many times their size. With an exchange, it is passed on
// piece by piece.
class ReplyText {
 public:
  explicit ReplyText(Exchange* destination = nullptr) : destination_(destination) {}

  ReplyText& operator<<(std::string_view json);
  ReplyText& operator<<(std::int64_t number) { return *this << std::to_string(number); }
  ReplyText& string(std::string_view text) { return *this << json_string(text); }
  ReplyText& logprob(std::optional<float> value);

  template <typename Items, typename Write>
  ReplyText& array(const Items& items, const Write& write) {
    const char* separator = "";
    *this << "[";
    for (const auto& item : items) {
      *this << std::exchange(separator, ",");
      write(item);
    }
    return *this << "]";
  }

  // What has not been passed on.
  std::string take() { return std::exchange(text_, {}); }

 private:
  Exchange* destination_;
  std::string text_;
};

// A token as log-probabilities name it: its text, a special token's spelling, or "bytes:\xe3\x81" for part of a
// character.
std::string token_name(const text::Tokenizer& tokenizer, Token token);

// What differs between a chat completion and a text completion. Its calls never overlap.
class ChoiceFormat {
 public:
  struct Names {
    std::string_view id_prefix;
    std::string_view object;
    std::string_view chunk_object;
  };

  virtual ~ChoiceFormat() = default;
  virtual Names names() const = 0;
  // The members, as write() gives them, of the chunk that opens each choice of a stream. Empty: there is none.
  virtual std::string_view opening_members() const { return {}; }
  // Writes a choice's members, other than its index, token ids and finish reason. In a plain reply, `event` is the
  // whole choice.
  virtual void write(const tasks::GenerationEvent& event, ReplyText& out) = 0;
};

// The reply of either route. `format_bytes` is what `format` holds.
GenerationReply completion_reply(const runtime::TextModel& model, const tasks::GenerationRequest& request,
                                 ReplyOptions options, std::shared_ptr<ChoiceFormat> format, Bytes format_bytes);

}  // namespace quire::server
