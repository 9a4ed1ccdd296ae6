#include "server/chat/block_writer.h"

#include <nlohmann/json.hpp>

namespace quire::server {

void BlockWriter::open() {
  exchange_->post([self = shared_from_this()] {
    self->has_begun_ = true;
    if (self->streams_) self->exchange_->begin_events();
    self->begin_reply();
  });
}

void BlockWriter::take(tasks::GenerationEvent event) {
  exchange_->post([self = shared_from_this(), event = std::move(event)] { self->add(event); });
}

void BlockWriter::close(const Usage& usage) {
  exchange_->post([self = shared_from_this(), usage] {
    self->finish_block(self->end_.is_whole && !self->has_stopped_within_call());
    self->end_.usage = usage;
    self->end_reply(self->end_);
    self->exchange_->end();
  });
}

void BlockWriter::fail(const Error& error) {
  exchange_->post([self = shared_from_this(), error] {
    if (self->streams_ && self->has_begun_) self->break_off(error);
  });
}

void BlockWriter::write_event(std::string_view type, std::string_view members) const {
  if (!streams_) return;
  exchange_->write(
      fmt::format("event: {0}\ndata: {{\"type\":\"{0}\"{1}{2}}}\n\n", type, members.empty() ? "" : ",", members));
}

void BlockWriter::add(const tasks::GenerationEvent& event) {
  end_.reasoning_tokens += event.reasoning_tokens;
  // One token may end the call that is open and go on in words.
  for (const text::CallDelta& call : event.calls) {
    if (call.name.empty()) add_to_block(call.arguments);
  }
  add_words(ReplyBlock::Kind::reasoning, event.reasoning);
  add_words(ReplyBlock::Kind::text, event.text);
  for (const text::CallDelta& call : event.calls) {
    if (call.name.empty()) continue;
    start_block({ReplyBlock::Kind::call, call.name});
    add_to_block(call.arguments);
  }
  end_.is_whole = event.finish == tasks::FinishReason::stop;
  end_.stop_string = event.stop_string;
}

void BlockWriter::add_words(ReplyBlock::Kind kind, const std::string& piece) {
  if (piece.empty()) return;
  if (!block_ || block_->kind != kind) start_block({kind});
  add_to_block(piece);
}

void BlockWriter::start_block(ReplyBlock block) {
  finish_block(/*is_whole=*/true);
  block_ = std::move(block);
  begin_block(*block_);
}

void BlockWriter::add_to_block(const std::string& piece) {
  if (piece.empty()) return;
  block_.value().text += piece;
  extend_block(*block_, piece);
}

bool BlockWriter::has_stopped_within_call() const {
  return end_.stop_string && block_ && block_->kind == ReplyBlock::Kind::call && !Json::accept(block_->text);
}

void BlockWriter::finish_block(bool is_whole) {
  if (std::optional<ReplyBlock> block = std::exchange(block_, std::nullopt)) end_block(std::move(*block), is_whole);
}

std::string members_of(const Json& object) {
  const std::string text = to_text(object);
  return text.substr(1, text.size() - 2);
}

}  // namespace quire::server
