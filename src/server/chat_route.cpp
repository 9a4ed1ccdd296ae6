#include "server/routes.h"
#include "server/text_reply.h"

namespace quire::server {
namespace {

class ChatFormat final : public ChoiceFormat {
 public:
  ChatFormat(const text::Tokenizer& tokenizer, const tasks::GenerationRequest& request, bool stream,
             const std::optional<text::ToolCallParser>& calls)
      : tokenizer_(tokenizer),
        stream_(stream),
        logprobs_(request.top_logprobs.has_value()),
        calls_(request.samples, calls) {}

  Names names() const override { return {"chatcmpl-", "chat.completion", "chat.completion.chunk"}; }

  std::string_view opening_members() const override {
    return calls_.front() ? R"("delta":{"role":"assistant","content":null},"logprobs":null)"
                          : R"("delta":{"role":"assistant","content":""},"logprobs":null)";
  }

  void write(const tasks::GenerationEvent& event, ReplyText& out) override {
    const text::ReplyDelta delta = split_calls(calls_.at(event.choice), event);
    if (stream_) {
      write_delta(delta, out);
    } else {
      write_message(delta, out);
    }
    out << R"(,"logprobs":)";
    if (!logprobs_) {
      out << "null";
      return;
    }
    out << R"({"content":)";
    out.array(event.tokens, [&](const tasks::TokenReport& report) { write_report(report, out); });
    out << R"(,"refusal":null})";
  }

  bool called_tools(int choice) const override {
    const auto& calls = calls_.at(choice);
    return calls && calls->call_count() > 0;
  }

 private:
  // The pieces of one call are joined.
  static text::ReplyDelta split_calls(std::optional<text::ToolCallParser>& calls, const tasks::GenerationEvent& event) {
    if (!calls) return {event.text, {}};
    text::ReplyDelta joined;
    const auto add = [&](const text::ReplyDelta& delta) {
      joined.content += delta.content;
      for (const text::CallDelta& piece : delta.calls) {
        if (!joined.calls.empty() && joined.calls.back().index == piece.index) {
          joined.calls.back().arguments += piece.arguments;
        } else {
          joined.calls.push_back(piece);
        }
      }
    };
    add(calls->push(event.text));
    if (event.finish) add(calls->finish());
    return joined;
  }

  void write_message(const text::ReplyDelta& reply, ReplyText& out) const {
    out << R"("message":{"role":"assistant","refusal":null,"content":)";
    out << (reply.content.empty() && !reply.calls.empty() ? "null" : json_string(reply.content));
    write_calls(reply.calls, out);
    out << "}";
  }

  // The SDK joins every string that it gets, so a call's id and its name are each sent once.
  void write_delta(const text::ReplyDelta& delta, ReplyText& out) const {
    out << R"("delta":{"content":)" << (delta.content.empty() ? "null" : json_string(delta.content));
    write_calls(delta.calls, out);
    out << "}";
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

  void write_report(const tasks::TokenReport& report, ReplyText& out) const {
    write_chance(report.token, report.logprob, out);
    out << R"(,"top_logprobs":)";
    out.array(report.alternatives, [&](const tasks::TokenChance& chance) {
      write_chance(chance.token, chance.logprob, out);
      out << "}";
    });
    out << "}";
  }

  const text::Tokenizer& tokenizer_;
  const bool stream_;
  const bool logprobs_;
  std::vector<std::optional<text::ToolCallParser>> calls_;  // [choice]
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
  return tools == nullptr ? 0 : tools->size() * 128 * (samples + 1);
}

}  // namespace

void post_chat_completion(const ExchangePtr& exchange) {
  const Json body = exchange->json();
  const Fields fields(body);
  const tasks::ServedModel& model = read_text_model(*exchange, fields);
  tasks::GenerationRequest request = read_generation(*exchange, fields, model);
  request.max_tokens = read_token_limit(fields, 1);
  request.top_logprobs = read_chat_logprobs(fields);
  request.starts_text = true;
  if (fields.boolean("echo").value_or(false)) fields.refuse("echo", "belongs to /v1/completions");
  if (!fields.text("suffix").value_or("").empty()) fields.refuse("suffix", "belongs to /v1/completions");
  const ReplyOptions options = read_reply_options(fields);

  tasks::ChatPrompt prompt = read_chat_prompt(*exchange, fields, model);
  if (prompt.grammar) request.grammar = prompt.grammar;
  // Stop strings end a text. A call that one of them cut would look finished.
  if (prompt.rules_out_text) request.stop.clear();
  request.prompts.push_back(std::move(prompt.tokens));
  request.stop.insert(request.stop.end(), prompt.stop.begin(), prompt.stop.end());
  auto format = std::make_unique<ChatFormat>(model.tokenizer, request, options.stream, prompt.calls);
  const Bytes format_bytes = tool_parser_bytes(fields, request.samples);
  answer_with_generation(exchange, model, std::move(request), options, std::move(format), format_bytes);
}

}  // namespace quire::server
