#include "server/anthropic/message_writer.h"

#include <algorithm>

#include "server/anthropic/signature.h"
#include "server/chat/block_writer.h"
#include "server/chat/tools.h"
#include "server/http/random_id.h"

namespace quire::server::anthropic {
namespace {

// While pieces are held back, a ping stands for this many, so that the client does not take the stream for dead.
constexpr int kPiecesPerPing = 16;

// The API counts cached tokens beside the input's, and not among them.
Json describe_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.generated_tokens}};
}

// A call is held back until it is whole: its input has to be an object, and the SDK's stream fails on any other text.
class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(ExchangePtr exchange, MessageForm form, const tasks::GenerationRequest& request)
      : BlockWriter(std::move(exchange), form.streams),
        form_(std::move(form)),
        prompt_tokens_(std::ssize(request.prompts.front())) {}

 private:
  using Kind = ReplyBlock::Kind;

  void begin_reply() override { write_event("message_start", members_of({{"message", describe_message()}})); }

  void begin_block(const ReplyBlock& block) override {
    if (block.kind == Kind::text) {
      send_start({{"type", "text"}, {"text", ""}});
    } else if (block.kind == Kind::reasoning && form_.thinking != ThinkingDisplay::dropped) {
      send_start({{"type", "thinking"}, {"thinking", ""}, {"signature", ""}});
    }
  }

  void extend_block(const ReplyBlock& block, const std::string& piece) override {
    if (block.kind == Kind::text) return send_delta("text_delta", "text", piece);
    if (block.kind == Kind::reasoning && form_.thinking == ThinkingDisplay::shown) {
      return send_delta("thinking_delta", "thinking", piece);
    }
    ++held_pieces_;
    if (held_pieces_ % kPiecesPerPing == 0) write_event("ping", {});
  }

  void end_block(ReplyBlock block, bool is_whole) override {
    if (block.kind == Kind::text) {
      add_content({{"type", "text"}, {"text", std::move(block.text)}});
    } else if (block.kind == Kind::call) {
      end_call(block, is_whole);
    } else if (form_.thinking != ThinkingDisplay::dropped) {
      const bool is_shown = form_.thinking == ThinkingDisplay::shown;
      const std::string signature = signature_of(is_shown ? "" : block.text);
      send_delta("signature_delta", "signature", signature);
      add_content({{"type", "thinking"}, {"thinking", is_shown ? block.text : ""}, {"signature", signature}});
    }
  }

  void end_call(const ReplyBlock& call, bool is_whole) {
    Json input = parse_arguments(call.text);
    if (!input.is_object() || (!is_whole && call.text.empty())) return write_call_as_text(call, is_whole);
    Json block{{"type", "tool_use"}, {"id", random_id("toolu_")}, {"name", call.name}, {"input", Json::object()}};
    send_start(block);
    send_delta("input_json_delta", "partial_json", to_text(input));
    block["input"] = std::move(input);
    add_content(std::move(block));
    uses_tools_ = true;
  }

  // With an empty input in its place, the client would run the tool with arguments that the model never meant.
  void write_call_as_text(const ReplyBlock& call, bool is_whole) {
    const ReplyBlock words{.kind = Kind::text,
                           .text = fmt::format(R"({{"name": {}, "arguments": {}{})", json_string(call.name), call.text,
                                               is_whole ? "}" : "")};
    begin_block(words);
    extend_block(words, words.text);
    end_block(words, is_whole);
  }

  void end_reply(const ReplyEnd& end) override {
    const char* reason = stop_reason(end);
    const bool names_sequence = std::string_view(reason) == "stop_sequence";
    const Json stop{{"stop_reason", reason}, {"stop_sequence", names_sequence ? Json(*end.stop_string) : Json()}};
    Json usage = describe_usage(end.usage);
    usage["output_tokens_details"]["thinking_tokens"] = end.reasoning_tokens;
    if (streams()) {
      write_event("message_delta", members_of({{"delta", stop}, {"usage", usage}}));
      write_event("message_stop", {});
      return;
    }
    Json message = describe_message();
    message.update(stop);
    message["content"] = std::move(content_);
    message["usage"] = std::move(usage);
    exchange().reply_json(message);
  }

  const char* stop_reason(const ReplyEnd& end) const {
    if (!end.is_whole) {
      const bool is_full = end.usage.prompt_tokens + end.usage.generated_tokens >= form_.longest_sequence;
      return is_full ? "model_context_window_exceeded" : "max_tokens";
    }
    if (uses_tools_) return "tool_use";
    // A template may have stop strings of its own, which end a turn.
    const bool is_clients = end.stop_string && std::ranges::count(form_.stop_sequences, *end.stop_string) > 0;
    return is_clients ? "stop_sequence" : "end_turn";
  }

  // As it is before the first token.
  Json describe_message() const {
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", form_.model},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage", describe_usage({.prompt_tokens = prompt_tokens_})}};
  }

  void send_start(const Json& block) const {
    write_event("content_block_start", members_of({{"index", content_.size()}, {"content_block", block}}));
  }

  void send_delta(const char* type, const char* key, const std::string& piece) const {
    write_event("content_block_delta", fmt::format(R"("index":{},"delta":{{"type":"{}","{}":{}}})", content_.size(),
                                                   type, key, json_string(piece)));
  }

  void add_content(Json block) {
    write_event("content_block_stop", fmt::format(R"("index":{})", content_.size()));
    content_.push_back(std::move(block));
  }

  const MessageForm form_;
  const std::int64_t prompt_tokens_;
  const std::string id_ = random_id("msg_");
  Json content_ = Json::array();  // the blocks that have ended
  int held_pieces_ = 0;
  bool uses_tools_ = false;
};

}  // namespace

GenerationReply message_reply(MessageForm form) {
  auto make_writer = [form = std::move(form)](const ExchangePtr& exchange, const tasks::GenerationRequest& request) {
    return std::make_shared<MessageWriter>(exchange, form, request);
  };
  return {.make_writer = std::move(make_writer), .other_bytes_per_token = BlockWriter::kBytesPerToken};
}

}  // namespace quire::server::anthropic
