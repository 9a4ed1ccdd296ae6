#include "server/http/random_id.h"
#include "server/openai/routes.h"
#include "server/openai/text_reply.h"

namespace quire::server {
namespace {

class ChatFormat final : public ChoiceFormat {
 public:
  ChatFormat(const text::Tokenizer& tokenizer, const tasks::GenerationRequest& request, bool stream)
      : tokenizer_(tokenizer),
        stream_(stream),
        logprobs_(request.top_logprobs.has_value()),
        may_call_(request.reply.may_call) {}

  Names names() const override { return {"chatcmpl-", "chat.completion", "chat.completion.chunk"}; }

  std::string_view opening_members() const override {
    return may_call_ ? R"("delta":{"role":"assistant","content":null},"logprobs":null)"
                     : R"("delta":{"role":"assistant","content":""},"logprobs":null)";
  }

  void write(const tasks::GenerationEvent& event, ReplyText& out) override {
    if (stream_) {
      write_delta(event, out);
    } else {
      write_message(event, out);
    }
    out << R"(,"logprobs":)";
    if (!logprobs_) {
      out << "null";
      return;
    }
    out << R"({"content":)";
    out.array(event.tokens, [&](const sampling::TokenReport& report) { write_report(report, out); });
    out << R"(,"refusal":null})";
  }

 private:
  void write_message(const text::ReplyParts& reply, ReplyText& out) const {
    out << R"("message":{"role":"assistant","refusal":null,"content":)";
    out << (reply.text.empty() && !reply.calls.empty() ? "null" : json_string(reply.text));
    write_reasoning(reply.reasoning, out);
    write_calls(reply.calls, out);
    out << "}";
  }

  // The SDK joins every string that it gets, so a call's id and its name are each sent once.
  void write_delta(const text::ReplyParts& delta, ReplyText& out) const {
    out << R"("delta":{"content":)" << (delta.text.empty() ? "null" : json_string(delta.text));
    write_reasoning(delta.reasoning, out);
    write_calls(delta.calls, out);
    out << "}";
  }

  static void write_reasoning(const std::string& reasoning, ReplyText& out) {
    if (!reasoning.empty()) out << R"(,"reasoning_content":)" << json_string(reasoning);
  }

  void write_calls(const std::vector<text::CallDelta>& calls, ReplyText& out) const {
    if (calls.empty()) return;
    out << R"(,"tool_calls":)";
    out.array(calls, [&](const text::CallDelta& call) {
      out << "{";
      if (stream_) out << R"("index":)" << call.index << ",";
      if (!call.name.empty()) out << R"("id":")" << random_id("call_") << R"(","type":"function",)";
      out << R"("function":{)";
      if (!call.name.empty()) out << R"("name":)" << json_string(call.name) << ",";
      out << R"("arguments":)" << json_string(call.arguments) << "}}";
    });
  }

  // Leaves the object open. A special token adds no bytes to the content.
  void write_chance(Token token, std::optional<float> logprob, ReplyText& out) const {
    out << R"({"token":)" << json_string(token_name(tokenizer_, token)) << R"(,"logprob":)";
    out.logprob(logprob) << R"(,"bytes":)";
    out.array(tokenizer_.is_special(token) ? std::string_view() : tokenizer_.bytes_of(token),
              [&](unsigned char byte) { out << byte; });
  }

  void write_report(const sampling::TokenReport& report, ReplyText& out) const {
    write_chance(report.token, report.logprob, out);
    out << R"(,"top_logprobs":)";
    out.array(report.alternatives, [&](const sampling::TokenLogprob& chance) {
      write_chance(chance.token, chance.logprob, out);
      out << "}";
    });
    out << "}";
  }

  const text::Tokenizer& tokenizer_;
  const bool stream_;
  const bool logprobs_;
  const bool may_call_;
};

std::optional<int> read_chat_logprobs(const Fields& fields) {
  const int alternatives = fields.integer("top_logprobs", 0, 20).value_or(0);
  if (fields.boolean("logprobs").value_or(false)) return alternatives;
  if (alternatives > 0) fields.refuse("top_logprobs", "needs 'logprobs' to be true");
  return std::nullopt;
}

// Each choice copies the tool-call parser, with the tools' names.
Bytes tool_parser_bytes(const Fields& fields, int samples) {
  const Json* tools = fields.find("tools");
  return tools == nullptr ? 0 : call_parser_bytes(tools->size()) * (samples + 1);
}

}  // namespace

Prepared prepare_chat_completion(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const runtime::TextModel& model = read_text_model(call, fields);
  tasks::GenerationRequest request = read_generation(fields, model);
  request.max_tokens = read_token_limit(fields, /*takes_zero=*/false);
  request.top_logprobs = read_chat_logprobs(fields);
  if (fields.boolean("echo").value_or(false)) fields.refuse("echo", "belongs to /v1/completions");
  if (!fields.text("suffix").value_or("").empty()) fields.refuse("suffix", "belongs to /v1/completions");
  const ReplyOptions options = read_reply_options(fields);

  use_chat_prompt(read_chat_prompt(call, fields, model), fields, model, request);
  auto format = std::make_unique<ChatFormat>(model.tokenizer, request, options.stream);
  const Bytes format_bytes = tool_parser_bytes(fields, request.samples);
  GenerationReply reply = completion_reply(model, request, options, std::move(format), format_bytes);
  return prepare_generation(call, model, std::move(request), std::move(reply));
}

}  // namespace quire::server
