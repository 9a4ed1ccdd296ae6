#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/generation.h"

namespace quire::server {

// A run of a reply that is all of one kind.
struct ReplyBlock {
  enum class Kind { reasoning, text, call };

  Kind kind;
  std::string name;  // of the tool that is called
  std::string text;  // or a call's arguments
};

struct ReplyEnd {
  bool is_whole;  // the model stopped by itself, or at a stop string
  std::optional<std::string> stop_string;
  Usage usage;
  std::int64_t reasoning_tokens;
};

// For the dialects whose reply is a list of blocks, with one choice. One block is open at a time. All the functions
// that a dialect supplies run on the I/O thread, so they write to the exchange directly.
class BlockWriter : public GenerationWriter, public std::enable_shared_from_this<BlockWriter> {
 public:
  // A token's text is in its block, in the finished list, and in the last body or event, where it may be escaped.
  static constexpr Bytes kBytesPerToken = 128;

  void open() final;
  void take(tasks::GenerationEvent event) final;
  void close(const Usage& usage) final;
  void fail(const Error& error) final;

 protected:
  BlockWriter(ExchangePtr exchange, bool streams) : exchange_(std::move(exchange)), streams_(streams) {}

  virtual void begin_reply() = 0;
  virtual void begin_block(const ReplyBlock& block) = 0;
  // `block` already ends with `piece`.
  virtual void extend_block(const ReplyBlock& block, const std::string& piece) = 0;
  virtual void end_block(ReplyBlock block, bool is_whole) = 0;
  // The exchange is ended afterwards.
  virtual void end_reply(const ReplyEnd& end) = 0;
  // In a stream that has begun, before the dialect's error event.
  virtual void break_off(const Error& /*error*/) {}

  Exchange& exchange() const { return *exchange_; }
  bool streams() const { return streams_; }
  // A server-sent event with this name, whose data has it as `type`, and then `members`, which is JSON without braces.
  void write_event(std::string_view type, std::string_view members) const;

 private:
  void add(const tasks::GenerationEvent& event);
  void add_words(ReplyBlock::Kind kind, const std::string& piece);
  void start_block(ReplyBlock block);
  void add_to_block(const std::string& piece);
  bool has_stopped_within_call() const;
  void finish_block(bool is_whole);

  const ExchangePtr exchange_;
  const bool streams_;
  bool has_begun_ = false;
  std::optional<ReplyBlock> block_;
  ReplyEnd end_{};
};

// The members of a JSON object, as text without the braces.
std::string members_of(const Json& object);

}  // namespace quire::server
